"""The backends. Each one's libraries load only when it is used."""

import importlib
import os
from typing import Any

from doxasim.errors import missing_extra
from doxasim.llm import adapters
from doxasim.llm.calls import Backend
from doxasim.llm.options import BACKENDS, LLM


def identity(llm: LLM) -> dict[str, Any]:
    """Return the settings that decide the replies to given calls. A server's address is none, and may hold a secret."""
    kept = "model", "backend", "dtype", "quantization", "temperature", "read_replies", "lead"
    weights = {"revision": _backend_class(llm).revision(llm)}
    weights |= {f"adapter {name}": adapter.fingerprint for name, adapter in adapters.find(llm).items()}
    return {key: getattr(llm, key) for key in kept} | weights | {"fields": dict(llm.fields or {})}


def connect(llm: LLM) -> Backend:
    """Load the model, or prepare the requests to its server."""
    return _backend_class(llm)(llm)


def _backend_class(llm: LLM) -> Any:
    if llm.backend == "vllm":
        # vLLM reads this on import, and would otherwise log into the output of --json.
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    try:
        return importlib.import_module(f"{__name__}.{llm.backend}_backend").Backend
    except ModuleNotFoundError as error:
        raise missing_extra(f"The {llm.backend} backend", error, BACKENDS[llm.backend]) from error
