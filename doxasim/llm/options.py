"""Which model to ask, and how."""

from dataclasses import dataclass

from doxasim.errors import InputError, require_choice, require_count
from doxasim.records.files import PathLike

# Each backend, with the extra that installs it.
BACKENDS = {"transformers": "llm", "vllm": "vllm", "openai": "api"}
_DTYPES = ("auto", "float32", "bfloat16", "float16")


@dataclass(frozen=True)
class LLM:
    """A model, and how its agents are prompted and sampled. `doxasim collect dyads --help` explains each field."""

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
    max_tokens: int = 120
    min_mass: float = 0.5
    batch_size: int = 32
    system_role: bool = True
    lead: bool = True
    read_replies: bool = False
    timeout: float = 120.0
    retries: int = 4
    check: bool = True

    def __post_init__(self) -> None:
        require_choice("backend", self.backend, BACKENDS)
        require_choice("dtype", self.dtype, _DTYPES)
        require_count("max_tokens", self.max_tokens, most=10_000)
        require_count("batch_size", self.batch_size, most=4096)
        require_count("retries", self.retries, least=0, most=100)
        require_count("gpus", self.gpus, most=1024)
        if self.backend != "vllm" and (self.gpus > 1 or self.quantization or self.context or self.eager):
            raise InputError("--gpus, --quantization, --context and --eager are options of --backend vllm.")
        if not (0 <= self.temperature <= 10 and self.timeout > 0):
            raise InputError("The temperature must be from 0 to 10, and the timeout above 0.")
        if not 0 < self.min_mass <= 1:
            raise InputError(f"--min-mass must be above 0 and at most 1, not {self.min_mass}.")
        if (self.backend == "openai") != (self.base_url is not None):
            raise InputError("--backend openai and --base-url go together; no server is contacted unless you name it.")
