"""A local model through vLLM's offline engine, which caches shared prefixes by itself."""

import atexit
import math
import weakref
from collections.abc import Sequence
from typing import Any

import vllm
from vllm.lora.request import LoRARequest

from doxasim.errors import InputError
from doxasim.llm import adapters
from doxasim.llm.backends.local import LocalBackend, Prompts, Replies
from doxasim.llm.calls import Call, Reply
from doxasim.llm.options import LLM

# The ranks that vLLM can reserve room for.
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 512)


def _shut_down(reference: weakref.ref) -> None:
    core = reference()
    if core is not None:
        core.shutdown()


class Backend(LocalBackend):
    """A local model that runs in vLLM's offline engine."""

    def __init__(self, llm: LLM) -> None:
        super().__init__(llm)
        found = adapters.find(llm)
        self._adapters = {
            name: LoRARequest(name, number, str(one.path)) for number, (name, one) in enumerate(found.items(), start=1)
        }
        rank = max((one.rank for one in found.values()), default=0)
        lora = {"enable_lora": True, "max_loras": len(found), "max_lora_rank": min(r for r in _LORA_RANKS if r >= rank)}
        try:
            self._engine = vllm.LLM(
                llm.model,
                revision=llm.revision,
                dtype=llm.dtype,
                tensor_parallel_size=llm.gpus,
                quantization=llm.quantization,
                max_model_len=llm.context,
                enforce_eager=llm.eager,
                enable_prefix_caching=True,
                # Otherwise the model's own top_p and top_k would apply.
                generation_config="vllm",
                **(lora if found else {}),
                **({"gpu_memory_utilization": llm.gpu_share} if llm.gpu_share else {}),
            )
        # vLLM's errors, such as EngineDeadError, share no narrower class.
        except Exception as error:
            raise InputError(f"vLLM could not start: {error}") from error
        self._context = self._engine.model_config.max_model_len
        # An engine that is still referred to at exit, as by a traceback, would be waited for forever.
        core = weakref.ref(self._engine.llm_engine.engine_core)
        atexit.register(_shut_down, core)

    def _generate(self, calls: Sequence[Call], prompts: Prompts) -> Replies:
        settings = [{"max_tokens": call.max_tokens, "temperature": self._temperature} for call in calls]
        for call, output in zip(calls, self._run(calls, prompts, settings), strict=True):
            yield call, self._reply(call, list(output.token_ids), cut_off=output.finish_reason == "length")

    def _score(self, calls: Sequence[Call], prompts: Prompts) -> Replies:
        spelled = [[self._tokens.spellings(answer) for answer in call.answers] for call in calls]
        settings = [{"max_tokens": 1, "logprob_token_ids": [id_ for ids in one for id_ in ids]} for one in spelled]
        for call, answers, output in zip(calls, spelled, self._run(calls, prompts, settings), strict=True):
            sums = [sum(math.exp(output.logprobs[0][id_].logprob) for id_ in ids) for ids in answers]
            yield call, Reply(probabilities=sums, tokens=1)

    def _run(self, calls: Sequence[Call], prompts: Prompts, settings: Sequence[dict[str, Any]]) -> list[Any]:
        try:
            outputs = self._engine.generate(
                [{"prompt_token_ids": prompt} for prompt in prompts],
                [vllm.SamplingParams(seed=call.seed, **own) for call, own in zip(calls, settings, strict=True)],
                lora_request=[self._adapters.get(call.adapter) for call in calls] if self._adapters else None,
                use_tqdm=False,
            )
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
            raise InputError(f"vLLM failed with {cause}. Finished calls are kept; rerun to go on.") from error
        return [output.outputs[0] for output in outputs]
