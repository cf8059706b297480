"""How adapters are trained."""

from collections.abc import Sequence
from dataclasses import dataclass

from doxasim.errors import InputError, require_choice, require_count

EXPERTS = "experts"


@dataclass(frozen=True)
class Training:
    """The defaults are those of Brockers et al., Appendix D. `doxasim finetune --help` explains each field."""

    rank: int = 8
    alpha: int = 16
    dropout: float = 0.1
    learning_rate: float = 1e-4
    epochs: float = 5.0
    batch_size: int = 8
    accumulate: int = 1
    max_length: int = 1024
    eval_steps: int = 50
    patience: int = 3
    targets: Sequence[str] = ()
    precision: str = "auto"
    gradient_checkpointing: bool = False
    four_bit: bool = False

    def __post_init__(self) -> None:
        for name in ("rank", "alpha", "batch_size", "accumulate", "eval_steps", "patience"):
            require_count(name, getattr(self, name), most=10**6)
        require_count("max_length", self.max_length, least=16)
        require_choice("precision", self.precision, ("auto", "float32", "bfloat16", "float16"))
        if not (0 <= self.dropout < 1 and 0 < self.learning_rate < 1 and 0 < self.epochs <= 1000):
            raise InputError(
                "The dropout must be from 0 to under 1, the learning rate between 0 and 1, and epochs above 0."
            )
        if self.batch_size % self.accumulate:
            raise InputError(f"--accumulate splits each batch, so it must divide --batch-size {self.batch_size}.")
