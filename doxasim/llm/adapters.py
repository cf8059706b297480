"""A folder of LoRA adapters, one for each of the five opinion levels, as peft saves them."""

import json
from pathlib import Path
from typing import NamedTuple

from doxasim.errors import InputError
from doxasim.llm.options import LLM
from doxasim.records import files

NAMES = tuple(f"level{level}" for level in range(1, 6))
"""From strongly disagree to strongly agree: the subfolders, and the models' names on a server."""


class Adapter(NamedTuple):
    path: Path
    rank: int
    fingerprint: str


def find(llm: LLM) -> dict[str, Adapter]:
    """Read the model's adapters by name, if it has any."""
    return {} if llm.adapters is None else {name: _read(Path(llm.adapters) / name, llm) for name in NAMES}


def _read(path: Path, llm: LLM) -> Adapter:
    """Read one adapter, and refuse it if it is incomplete or was made for another model."""
    try:
        config = json.loads((path / "adapter_config.json").read_bytes())
        base, rank = config["base_model_name_or_path"], config["r"]
        fingerprint = files.file_fingerprint(path / "adapter_model.safetensors")
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} holds no whole LoRA adapter; --adapters needs {', '.join(NAMES)}.") from error
    # The same model may be named by its hub name in one place and by its folder in another.
    if Path(str(base)).name != Path(llm.model).name:
        raise InputError(f"The adapter {path} was made for {base}, not for {llm.model}.")
    return Adapter(path, rank, fingerprint)
