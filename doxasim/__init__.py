"""Forecast how opinions spread among LLM agents. The public functions are in `doxasim.api`."""

from doxasim.errors import InputError

__version__ = "0.3.0"
__all__ = ["InputError", "__version__"]
