"""Forecast how opinions spread among LLM agents. The public functions are in `doxasim.api`."""

from doxasim.errors import InputError

__all__ = ["InputError"]
