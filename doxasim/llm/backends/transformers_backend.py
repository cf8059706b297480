"""A local model through transformers, batched, on whatever GPUs there are."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from doxasim import machine
from doxasim.llm import adapters
from doxasim.llm.backends.kv_store import Store
from doxasim.llm.backends.local import LocalBackend, Prompts, Replies, load
from doxasim.llm.calls import Call, Reply
from doxasim.llm.options import LLM

_SHARE_OF_FREE_MEMORY_FOR_CACHE = 0.25


class _Batch(NamedTuple):
    """A batch after a forward pass: its next-token logits, key-value cache and attention mask."""

    logits: torch.Tensor
    """The logits of each row's next token."""
    cache: Any
    mask: torch.Tensor


def _with_adapters(model: Any, found: dict[str, adapters.Adapter]) -> Any:
    import peft

    (first, adapter), *others = found.items()
    model = peft.PeftModel.from_pretrained(model, adapter.path, adapter_name=first)
    for name, adapter in others:
        model.load_adapter(adapter.path, adapter_name=name)
    return model.eval()


def _release(attributes: dict[str, Any]) -> None:
    """Give a backend's GPU memory back, which torch would keep from a fit that follows."""
    attributes.clear()
    gc.collect()
    torch.cuda.empty_cache()


class Backend(LocalBackend):
    """A model with a decoding loop of our own, since `generate` has one seed for a batch and no cache for each row."""

    def __init__(self, llm: LLM) -> None:
        super().__init__(llm)
        on_gpu = torch.cuda.is_available()
        dtype = "float32" if llm.dtype == "auto" and not on_gpu else llm.dtype
        self._model = load(llm, dtype=dtype, device_map="auto" if on_gpu else None)
        # transformers renamed this argument in the course of version 5.
        self._cache_name = "cache" if "cache" in signature(self._model.forward).parameters else "past_key_values"
        self._mixed = self._in_turn = False
        if llm.adapters is not None:
            self._model = _with_adapters(self._model, adapters.find(llm))
            # peft cannot mix adapters of bare parameters, such as Mixtral's experts, in one batch.
            self._in_turn = any(config.target_parameters for config in self._model.peft_config.values())
            self._mixed = not self._in_turn
        config = self._model.config.get_text_config()
        self._context = getattr(config, "max_position_embeddings", np.inf)
        ends = np.ravel(self._model.generation_config.eos_token_id).tolist()
        self._ends = {self._tokens.tokenizer.eos_token_id, *ends}
        # Reuse leaves padding between old and new tokens, which a sliding window or a recurrent layer would count.
        layers = transformers.DynamicCache(config=config).layers
        reusable = all(type(layer) is transformers.DynamicLayer for layer in layers)
        free = torch.cuda.mem_get_info()[0] if on_gpu else machine.memory()
        self._store = Store(free * _SHARE_OF_FREE_MEMORY_FOR_CACHE if reusable else 0)
        if on_gpu:
            weakref.finalize(self, _release, vars(self))

    def _batches(self, calls: Sequence[Call], prompts: Prompts) -> Iterator[tuple[Sequence[Call], Prompts]]:
        """Yield the calls that can share a batch. Where adapters cannot mix, each batch's own is switched on first."""
        if not self._in_turn:
            yield calls, prompts
            return
        for name in sorted({call.adapter for call in calls}):
            if name:
                self._model.set_adapter(name)
            rows = [row for row, call in enumerate(calls) if call.adapter == name]
            with nullcontext() if name else self._model.disable_adapter():
                yield [calls[row] for row in rows], [prompts[row] for row in rows]

    @torch.inference_mode()
    def _score(self, calls: Sequence[Call], prompts: Prompts) -> Replies:
        batch = self._read(calls, prompts)
        for row, (call, probabilities) in enumerate(zip(calls, batch.logits.softmax(-1), strict=True)):
            self._store.keep(call, prompts[row], batch.cache, row, batch.mask)
            sums = [float(probabilities[self._tokens.spellings(answer)].sum()) for answer in call.answers]
            yield call, Reply(probabilities=sums, tokens=1)

    @torch.inference_mode()
    def _generate(self, calls: Sequence[Call], prompts: Prompts) -> Replies:
        batch = self._read(calls, prompts)
        rows = [
            (call, np.random.default_rng(call.seed), prompt, list[int]())
            for call, prompt in zip(calls, prompts, strict=True)
        ]
        while True:
            tokens = self._sample(batch.logits, [rng.random() for _, rng, _, _ in rows])
            going = []
            for row, ((call, _, prompt, written), token) in enumerate(zip(rows, tokens, strict=True)):
                written.append(token)
                if token in self._ends or len(written) == call.max_tokens:
                    self._store.keep(call, prompt + written, batch.cache, row, batch.mask)
                    yield call, self._reply(call, written, cut_off=token not in self._ends)
                else:
                    going.append(row)
            if not going:
                return
            if len(going) < len(rows):
                batch.cache.reorder_cache(torch.tensor(going))
            rows = [rows[row] for row in going]
            latest = [[tokens[row]] for row in going]
            batch = self._forward([call for call, *_ in rows], latest, batch.cache, batch.mask[going])

    def _read(self, calls: Sequence[Call], prompts: Prompts) -> _Batch:
        """Run the model on the part of each prompt that no stored cache covers."""
        known, cache = self._store.recall(calls, prompts)
        mask = torch.arange(max(known)) < torch.tensor(known)[:, None]
        unread = [prompt[length:] for prompt, length in zip(prompts, known, strict=True)]
        return self._forward(calls, unread, cache, mask)

    def _forward(self, calls: Sequence[Call], new: list[list[int]], cache: Any, mask: torch.Tensor) -> _Batch:
        """Run the model on each row's new tokens, padded on the left. `mask` marks the cache's real tokens."""
        width = max(map(len, new))
        ids = torch.tensor([[0] * (width - len(row)) + row for row in new])
        mask = torch.cat([mask, torch.arange(width) >= width - torch.tensor([[len(row)] for row in new])], dim=1)
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -width:]
        inputs = {"input_ids": ids, "attention_mask": mask.long(), "position_ids": positions}
        inputs = {name: tensor.to(self._model.device) for name, tensor in inputs.items()}
        mixed = {"adapter_names": [call.adapter or "__base__" for call in calls]} if self._mixed else {}
        output = self._model(**inputs, **mixed, **{self._cache_name: cache}, use_cache=True, logits_to_keep=1)
        return _Batch(output.logits[:, -1].float(), getattr(output, self._cache_name), mask)

    def _sample(self, logits: torch.Tensor, uniforms: list[float]) -> list[int]:
        """Draw each row's next token at the temperature, by its own uniform number."""
        if not self._temperature:
            return logits.argmax(-1).tolist()
        cumulative = (logits / self._temperature).softmax(-1).cumsum(-1)
        targets = torch.tensor(uniforms, device=logits.device)[:, None] * cumulative[:, -1:]
        return torch.searchsorted(cumulative, targets)[:, 0].tolist()
