"""Whether a model's weights fit the GPUs for training, told from their shapes before any is loaded."""

from importlib.util import find_spec
from typing import Any

import torch

from doxasim.errors import InputError

_GB = 1e9


def free_on_gpus() -> float:
    return sum(torch.cuda.mem_get_info(device)[0] for device in range(torch.cuda.device_count()))


def require_room(model: Any, name: str, four_bit: bool, precision: str, free: float) -> None:
    """Refuse a model whose weights exceed the `free` bytes of the GPUs, which are 0 without any."""
    plain = sum(weights.numel() for weights in model.parameters()) * getattr(torch, precision).itemsize
    needed = _in_four_bits(model) if four_bit else plain
    estimate = f"The weights of {name} take about {needed / _GB:,.1f} GB"
    if four_bit and needed > (in_halves := 2 * sum(weights.numel() for weights in model.parameters())):
        estimate += (
            " with --four-bit, which leaves a mixture's experts in 32 bits. Without that flag they take "
            f"{in_halves / _GB:,.1f} GB"
        )
    if four_bit and not (free and find_spec("bitsandbytes")):
        raise InputError(f"--four-bit needs a GPU and bitsandbytes (pip install bitsandbytes). {estimate}.")
    if free and needed > free:
        raise InputError(f"{estimate}. The GPUs have {free / _GB:,.1f} GB free.")


def _in_four_bits(model: Any) -> float:
    """Count the bytes of a model whose linear layers, but the last, have 4 bits. peft casts all else to 32."""
    linear = [one for one in model.modules() if isinstance(one, torch.nn.Linear)]
    shrunk = sum(one.weight.numel() for one in linear if one is not model.get_output_embeddings())
    return shrunk / 2 + 4 * (sum(weights.numel() for weights in model.parameters()) - shrunk)
