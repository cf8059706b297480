"""Which model to ask, and how."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from doxasim.errors import InputError, require_choice, require_count, require_share
from doxasim.records.files import PathLike

# Each backend, with the extra that installs it.
BACKENDS = {"transformers": "llm", "vllm": "vllm", "openai": "api", "function": ""}
MAX_TOKENS = 300
"""Room for three long sentences, so that a message is rarely cut off."""
_DTYPES = ("auto", "float32", "bfloat16", "float16")


@dataclass(frozen=True)
class LLM:
    """A language model, and how to ask it. Pass it to a `collect_` function. Making one loads nothing.

    Agents write messages, and they answer *probes*: questions with a few allowed answers, such as 1 to 5, whose
    probabilities are read from the model.

    To measure agents of your own, give `function`. It gets a list of messages, each a dict with "role" and "content",
    and returns the reply's text. `model` is then only a name.

    Args:
        model: The model's name on the Hugging Face hub, its folder, or its name on the server.
        backend: What runs the model: "transformers" or "vllm" on this machine. With `base_url` it is "openai", for any
            server with OpenAI's chat interface.
        revision: The model's branch or commit.
        dtype: The number type of a local model: "float32", "bfloat16", "float16" or "auto". With transformers, "auto"
            is float32 on a CPU and the model's own type on a GPU.
        base_url: The server's address. The key is read from OPENAI_API_KEY. What it takes is found by trial.
        price: What a million tokens cost, read and written, such as 0.15,0.6. It may be in any currency.
        budget: The most money that the folder may spend in all, with its check, thoughts and retries. It needs `price`.
        function: In Python, a function from messages to a reply, which answers in the model's place.
        adapters: A folder that `finetune` wrote. Each agent speaks through the adapter nearest to its assigned opinion.
        gpus: For vllm, the number of GPUs that share the model.
        quantization: For vllm, a method that shrinks the weights, such as "fp8".
        context: For vllm, the longest conversation in tokens. By default, the model's own limit.
        eager: For vllm, skip compiling, so that it starts sooner and runs slower.
        prompts: A TOML file whose entries replace those of `doxasim/llm/prompts.toml`.
        temperature: The sampling temperature of written text. It does not affect the probabilities of a probe.
        max_tokens: The longest message, in tokens. One that is cut off there fails its meeting.
        min_mass: A probe fails if its allowed answers together hold less probability than this. Its meeting is then
            left out of fits.
        batch_size: The number of calls to make at a time.
        system_role: Whether the model takes a system message. If not, that text opens the first user message.
        lead: Whether to start the reply to a probe for the model, where the server allows that.
        read_replies: Have the model write each probe's answer, even if it gives probabilities.
        timeout: The seconds to wait for the server.
        retries: How often to repeat a request while the server is down. The default waits for a minute and a half.
        check: Before collecting, try each kind of call, and test that the model's answers can be read.
        fields: For the openai backend, fields to add to every request, or to replace in it. The value None or "null"
            removes a field, and "@NAME" moves the request's field NAME to this one.
        thinking_tokens: The most tokens for which a model may think, where its thinking cannot be turned off.
        max_failed: The run stops once more than this share of its meetings have failed.
        retry_failed: Ask again the calls that were refused, or that stayed odd, in an earlier run.
        wordings: A TOML file with a table of prompts for each of several wordings. Everything is collected in each,
            and the band of a forecast then holds their differences.
        orders: The orders in which prompts list their options: any of "listed", "reversed" and "rotated". Each counts
            as a wording.
        keep_cut_off: Let agents hear messages that were cut off at `max_tokens`, where short messages are the design.
        gpu_share: For vllm, the share of each GPU's memory that it takes (its `gpu_memory_utilization`). By default,
            vLLM's own share, but 0.75 in `loop`, which leaves room for JAX on the same GPU.

    Example:
        >>> local = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", temperature=0.7)
        >>> served = api.LLM("llama", base_url="http://127.0.0.1:8080/v1", price=[0.15, 0.6], budget=50)
        >>> own = api.LLM("contrarian", function=lambda messages: "reject")
    """

    model: str
    backend: str = "transformers"
    revision: str | None = None
    dtype: str = "auto"
    base_url: str | None = None
    adapters: PathLike | None = None
    gpus: int = 1
    quantization: str | None = None
    context: int | None = None
    eager: bool = False
    prompts: PathLike | None = None
    temperature: float = 1.0
    max_tokens: int = MAX_TOKENS
    min_mass: float = 0.5
    batch_size: int = 32
    system_role: bool = True
    lead: bool = True
    read_replies: bool = False
    timeout: float = 120.0
    retries: int = 8
    check: bool = True
    fields: Mapping[str, Any] | None = None
    thinking_tokens: int = 4096
    max_failed: float = 0.5
    retry_failed: bool = False
    wordings: PathLike | None = None
    orders: str | Sequence[str] = ()
    keep_cut_off: bool = False
    gpu_share: float | None = None
    price: Sequence[float] = ()
    budget: float | None = None
    function: Callable[[list[dict[str, str]]], str] | None = None

    def __post_init__(self) -> None:
        vars(self).update(price=tuple(self.price or ()))
        if self.function is not None:
            vars(self).update(backend="function", read_replies=True)
        elif self.base_url is not None and self.backend == LLM.backend:
            vars(self).update(backend="openai")
        if self.price and (len(self.price) != 2 or not all(0 <= one < math.inf for one in self.price)):
            raise InputError("--price takes two numbers: what a million tokens cost to read, and to write.")
        if self.budget is not None and not (self.price and self.budget > 0):
            raise InputError("--budget needs --price, and must be above 0.")
        if self.price and self.backend in ("transformers", "vllm"):
            raise InputError("--price is for a server, so it needs --base-url.")
        if self.backend == "function" and not callable(self.function):
            raise InputError("A function as the backend is given in Python, as in api.LLM(NAME, function=reply).")
        require_choice("backend", self.backend, BACKENDS)
        require_choice("dtype", self.dtype, _DTYPES)
        require_count("max_tokens", self.max_tokens, most=10_000)
        require_count("batch_size", self.batch_size, most=4096)
        require_count("retries", self.retries, least=0, most=100)
        require_count("gpus", self.gpus, most=1024)
        require_count("thinking_tokens", self.thinking_tokens, most=10**6)
        require_share("--max-failed", self.max_failed)
        if self.fields:
            if self.backend != "openai":
                raise InputError("--field changes the requests to a server, so it needs --backend openai.")
            try:
                json.dumps(dict(self.fields), allow_nan=False)
            except (TypeError, ValueError) as error:
                raise InputError(f"The fields of a request must be JSON values: {error}.") from error
        if self.gpu_share is not None and not 0 < self.gpu_share <= 1:
            raise InputError(f"--gpu-share must be above 0 and at most 1, not {self.gpu_share}.")
        if self.backend != "vllm" and any((self.gpus > 1, self.gpu_share, self.quantization, self.context, self.eager)):
            raise InputError("--gpus, --gpu-share, --quantization, --context and --eager need --backend vllm.")
        if not (0 <= self.temperature <= 10 and self.timeout > 0):
            raise InputError("The temperature must be from 0 to 10, and the timeout above 0.")
        if not 0 < self.min_mass <= 1:
            raise InputError(f"--min-mass must be above 0 and at most 1, not {self.min_mass}.")
        if (self.backend == "openai") != (self.base_url is not None):
            raise InputError("--backend openai and --base-url go together; no server is contacted unless you name it.")
