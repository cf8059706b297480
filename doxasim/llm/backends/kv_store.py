"""Keeps each conversation's attention keys and values, so that its next call computes only the new tokens."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from transformers import DynamicCache

from doxasim.llm.calls import Call

_RECENT = 128


class _Entry(NamedTuple):
    """One conversation's key-value cache, with the token ids and the adapter that produced it."""

    adapter: str
    ids: list[int]
    layers: list[tuple[torch.Tensor, torch.Tensor]]
    """Keys and values, (head, token, feature)."""

    def shared_with(self, prompt: list[int]) -> int:
        """Return the length of the common prefix of the cached tokens and the prompt."""
        length = min(len(self.ids), len(prompt))
        return next((index for index in range(length) if self.ids[index] != prompt[index]), length)

    @property
    def bytes(self) -> int:
        return sum(tensor.nbytes for layer in self.layers for tensor in layer)


class Store:
    """The caches of conversations. Past its budget of bytes, it forgets those that were used longest ago."""

    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._bytes = 0
        self._entries: OrderedDict[str, _Entry] = OrderedDict()

    def recall(self, calls: Sequence[Call], prompts: Sequence[list[int]]) -> tuple[list[int], DynamicCache | None]:
        """Return how many of each prompt's tokens are known, and their cache, padded on the right."""
        entries = [self._nearest(call, prompt) for call, prompt in zip(calls, prompts, strict=True)]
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

    def _nearest(self, call: Call, prompt: list[int]) -> _Entry | None:
        """Find the call's own cache or else the most alike recent one, since many open with the same persona."""
        if call.thread in self._entries:
            return self._entries[call.thread]
        recent = (entry for entry in islice(reversed(self._entries.values()), _RECENT) if entry.adapter == call.adapter)
        return max(recent, key=lambda entry: entry.shared_with(prompt), default=None)

    def keep(self, call: Call, ids: list[int], cache: Any, row: int, mask: torch.Tensor) -> None:
        """Store one row of a batch's cache, without its padding, as that of the call's conversation."""
        if not self._budget:
            return
        real = mask[row].nonzero()[:, 0].cpu()
        layers = [(layer.keys[row][:, real], layer.values[row][:, real]) for layer in cache.layers]
        if call.thread in self._entries:
            self._bytes -= self._entries.pop(call.thread).bytes
        entry = self._entries[call.thread] = _Entry(call.adapter, ids[: len(real)], layers)
        self._bytes += entry.bytes
        while self._bytes > self._budget:
            self._bytes -= self._entries.popitem(last=False)[1].bytes
