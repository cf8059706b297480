"""Loads a local model with transformers, whether it is a language model alone or also has a vision tower."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from doxasim.errors import InputError
from doxasim.llm.options import LLM


def load(llm: LLM, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    with _refusing(llm):
        return _auto_class(_config(llm)).from_pretrained(llm.model, revision=llm.revision, **options)


def outline(llm: LLM) -> Any:
    """Make the model without its weights, to learn their names and sizes."""
    with _refusing(llm), torch.device("meta"):
        config = _config(llm)
        return _auto_class(config).from_config(config)


def _config(llm: LLM) -> Any:
    return transformers.AutoConfig.from_pretrained(llm.model, revision=llm.revision)


def _auto_class(config: Any) -> Any:
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForCausalLM
    return transformers.AutoModelForImageTextToText


@contextmanager
def _refusing(llm: LLM) -> Iterator[None]:
    """Turn a failure to load the model, as for lack of a package, into an error of one line."""
    try:
        yield
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f"transformers cannot load {llm.model}: {cause}. Or try --backend vllm.") from error
