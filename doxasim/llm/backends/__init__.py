"""Which model to ask, and how. A backend's libraries load only when it is used."""

import importlib
from dataclasses import dataclass
from typing import Any

from doxasim.errors import InputError, require_choice, require_count
from doxasim.llm.calls import Backend

_EXTRAS = {"transformers": "llm", "openai": "api"}
_DTYPES = ("auto", "float32", "bfloat16", "float16")


@dataclass(frozen=True)
class Model:
    name: str
    backend: str = "transformers"
    revision: str | None = None
    dtype: str = "auto"
    temperature: float = 1.0
    batch_size: int = 32
    read_replies: bool = False
    """Read answers from written replies, for servers that give no probabilities."""
    base_url: str | None = None
    lead: bool = True
    """Whether a server lets the start of the reply be written for the model."""
    timeout: float = 120.0
    retries: int = 4

    def __post_init__(self) -> None:
        require_choice("backend", self.backend, _EXTRAS)
        require_choice("dtype", self.dtype, _DTYPES)
        require_count("batch_size", self.batch_size)
        require_count("retries", self.retries, least=0, most=100)
        if not (0 <= self.temperature <= 10 and self.timeout > 0):
            raise InputError("The temperature must be from 0 to 10, and the timeout above 0.")
        if (self.backend == "openai") != (self.base_url is not None):
            raise InputError("--backend openai and --base-url go together; no server is contacted unless you name it.")

    def identity(self) -> dict[str, Any]:
        """What decides the replies. A server's address does not, and may hold a secret."""
        kept = "backend", "dtype", "temperature", "read_replies", "lead"
        revision = self.revision if self.backend == "openai" else self._module().revision(self)
        return {"model": self.name, "revision": revision, **{key: getattr(self, key) for key in kept}}

    def connect(self) -> Backend:
        return self._module().Backend(self)

    def _module(self) -> Any:
        try:
            return importlib.import_module(f"{__name__}.{self.backend}_backend")
        except ModuleNotFoundError as error:
            install = f'pip install ".[{_EXTRAS[self.backend]}]"'
            raise InputError(
                f"The {self.backend} backend needs {error.name}. In doxasim's folder, run: {install}"
            ) from error
