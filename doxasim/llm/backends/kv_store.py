"""Keeps each conversation's attention keys and values, so that its next call computes only the new tokens."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache


class _Entry(NamedTuple):
    ids: list[int]
    layers: list[tuple[torch.Tensor, torch.Tensor]]
    """Keys and values, (head, token, feature)."""

    def shared_with(self, prompt: list[int]) -> int:
        length = min(len(self.ids), len(prompt))
        return next((index for index in range(length) if self.ids[index] != prompt[index]), length)

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for layer in self.layers for tensor in layer)


class Store:
    """Past its budget, it forgets the conversations that were used longest ago."""

    def __init__(self, budget: float) -> None:
        self._budget, self._bytes = budget, 0
        self._entries: OrderedDict[str, _Entry] = OrderedDict()

    def recall(self, threads: Sequence[str], prompts: Sequence[list[int]]) -> tuple[list[int], DynamicCache | None]:
        """How many of each prompt's tokens are known, and their cache, padded on the right."""
        entries = [self._entries.get(thread) for thread in threads]
        # The last token is always computed, since its logits are what is wanted.
        known = [entry.shared_with(prompt[:-1]) if entry else 0 for entry, prompt in zip(entries, prompts, strict=True)]
        if not any(known):
            return known, None
        cache = DynamicCache()
        for index, layer in enumerate(next(filter(None, entries)).layers):
            keys, values = (like.new_zeros(len(entries), like.shape[0], max(known), like.shape[2]) for like in layer)
            for row, (entry, length) in enumerate(zip(entries, known, strict=True)):
                if entry:
                    keys[row, :, :length], values[row, :, :length] = (part[:, :length] for part in entry.layers[index])
            cache.update(keys, values, index)
        return known, cache

    def keep(self, thread: str, ids: list[int], cache: Any, row: int, mask: torch.Tensor) -> None:
        if not self._budget:
            return
        real = mask[row].nonzero()[:, 0].cpu()
        entry = _Entry(
            ids[: len(real)], [(layer.keys[row][:, real], layer.values[row][:, real]) for layer in cache.layers]
        )
        if thread in self._entries:
            self._bytes -= self._entries.pop(thread).bytes
        self._entries[thread] = entry
        self._bytes += entry.bytes
        while self._bytes > self._budget:
            self._bytes -= self._entries.popitem(last=False)[1].bytes
