"""How adapters are trained."""

from collections.abc import Sequence
from dataclasses import dataclass

from doxasim.errors import InputError, require_choice, require_count

EXPERTS = "experts"


@dataclass(frozen=True)
class Training:
    """How `finetune` trains each LoRA adapter. The defaults are those of Brockers et al., Appendix D.

    Args:
        rank: The rank of the adapter's matrices. A higher rank has more weights to learn.
        alpha: The adapter's output is scaled by `alpha / rank`.
        dropout: The share of the adapter's inputs that is dropped in training.
        learning_rate: The optimiser's first step size.
        epochs: The most passes over the messages.
        batch_size: The number of messages in one step.
        accumulate: Split each batch into this many parts, to save memory. It must divide `batch_size`.
        max_length: The most tokens of an instruction and its message together. Longer messages are cut.
        eval_steps: The steps between evaluations. Each evaluation also saves a checkpoint.
        patience: Stop after this many evaluations without a gain. The best checkpoint is kept.
        targets: The names of the modules to adapt, where "experts" stands for the weights of a mixture of experts. By
            default, the attention projections, or all linear layers if those have unusual names.
        precision: "float32", "bfloat16", "float16" or "auto", which is mixed precision on a GPU and float32 on a CPU.
        gradient_checkpointing: Recompute activations in place of keeping them, to save memory.
        four_bit: Load the base model in 4 bits. This needs a GPU and the package bitsandbytes.

    Example:
        >>> training = api.Training(rank=16, epochs=1)
        >>> api.finetune("messages.csv", "HuggingFaceTB/SmolLM2-135M-Instruct", "adapters", training=training)
    """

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
