"""Trains one LoRA adapter with peft and the transformers Trainer."""

import json
import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import peft
import torch
import transformers

from doxasim import progress
from doxasim.errors import InputError
from doxasim.llm.backends.local import ChatTokens, load
from doxasim.llm.options import LLM
from doxasim.llm.tuning.settings import EXPERTS, Training

LOSSES = "losses.json"
_ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")
_NO_LOSS = -100


def lora_config(llm: LLM, settings: Training) -> "peft.LoraConfig":
    """Build the LoRA configuration without loading weights. Refuse unknown targets, or a model too large to fit."""
    model = load(llm, weights=False)
    free = sum(torch.cuda.mem_get_info(device)[0] for device in range(torch.cuda.device_count()))
    require_room(model, llm.model, settings.four_bit, _precision(settings), free)
    # A vision tower has modules of the same names, which text never reaches.
    inside = next((name for name, _ in model.named_modules() if name.endswith("language_model")), "")
    kinds = torch.nn.Linear, transformers.pytorch_utils.Conv1D
    of_text = model.get_submodule(inside).named_modules()
    linear = {name.rpartition(".")[2] for name, module in of_text if isinstance(module, kinds)}
    linear.discard("lm_head")
    # transformers fuses a layer's experts into single tensors, which no module's name reaches.
    fused = {".".join(name.split(".")[-2:]) for name, x in model.named_parameters() if x.ndim == 3 and EXPERTS in name}
    targets = list(settings.targets) or (list(_ATTENTION) if linear.issuperset(_ATTENTION) else sorted(linear))
    known = sorted(linear) + [EXPERTS] * bool(fused)
    if unknown := [target for target in targets if target not in known]:
        raise InputError(f"The target {unknown[0]} matches nothing in {llm.model}. It has: {', '.join(known)}.")
    modules: list[str] | str = [target for target in targets if target != EXPERTS]
    if inside and modules:
        modules = rf"{re.escape(inside)}\..*\.({'|'.join(modules)})"
    return peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=settings.alpha,
        # peft cannot drop out the inputs of a fused tensor.
        lora_dropout=0.0 if EXPERTS in targets else settings.dropout,
        target_modules=modules,
        target_parameters=sorted(fused) if EXPERTS in targets else None,
    )


def require_room(model: Any, name: str, four_bit: bool, precision: str, free: float) -> None:
    """Refuse a model whose weights exceed the `free` bytes of the GPUs, which are 0 without any."""
    size = sum(one.numel() for one in model.parameters())
    # In four bits, the linear layers but the last are shrunk, and peft casts all else to 32 bits.
    linear = [one for one in model.modules() if isinstance(one, torch.nn.Linear)]
    shrunk = sum(one.weight.numel() for one in linear if one is not model.get_output_embeddings())
    needed = shrunk / 2 + 4 * (size - shrunk) if four_bit else size * getattr(torch, precision).itemsize
    estimate = f"The weights of {name} take about {needed / 1e9:,.1f} GB"
    if four_bit and needed > 2 * size:
        estimate += " with --four-bit, which leaves a mixture's experts in 32 bits."
        estimate += f" Without that flag they take {2 * size / 1e9:,.1f} GB"
    if four_bit and not (free and find_spec("bitsandbytes")):
        raise InputError(f"--four-bit needs a GPU and bitsandbytes (pip install bitsandbytes). {estimate}.")
    if free and needed > free:
        raise InputError(f"{estimate}. The GPUs have {free / 1e9:,.1f} GB free.")


def train(llm: LLM, messages: pd.DataFrame, settings: Training, folder: Path, seed: int) -> dict[str, Any]:
    """Train one adapter, and return its losses. `folder` appears once it is finished; until then a rerun resumes."""
    if (folder / LOSSES).exists():
        return json.loads((folder / LOSSES).read_text())
    work = folder.with_name(f".{folder.name}-training")
    tokens = ChatTokens(llm)
    # Padding is masked, so any token serves, and many chat models name none.
    tokens.tokenizer.pad_token_id, tokens.tokenizer.padding_side = 0, "right"
    examples = [_example(tokens, row.instruction, row.text, settings.max_length) for row in messages.itertuples()]
    transformers.set_seed(seed)
    with progress.task(f"Training {folder.name}", 1) as advance:
        trainer = transformers.Trainer(
            peft.get_peft_model(_base(llm, settings), lora_config(llm, settings)),
            _arguments(settings, work, seed),
            data_collator=transformers.DataCollatorForSeq2Seq(tokens.tokenizer, label_pad_token_id=_NO_LOSS),
            train_dataset=[one for one, held in zip(examples, messages["evaluated"], strict=True) if not held],
            eval_dataset=[one for one, held in zip(examples, messages["evaluated"], strict=True) if held],
            callbacks=[_Watcher(advance)],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        # A new adapter adds nothing, so this is the base model's loss.
        base_loss = trainer.evaluate()["eval_loss"]
        trainer.add_callback(transformers.EarlyStoppingCallback(settings.patience))
        trainer.train(resume_from_checkpoint=_last_whole_checkpoint(work))

    history = trainer.state.log_history
    curves = {name: {one["step"]: one[name] for one in history if name in one} for name in ("loss", "eval_loss")}
    losses = json.loads(json.dumps({"base_loss": base_loss, "best_loss": trainer.state.best_metric, **curves}))
    trainer.model.save_pretrained(work / "best")
    (work / "best" / LOSSES).write_text(json.dumps(losses))
    (work / "best").rename(folder)
    shutil.rmtree(work)
    return losses


def _precision(settings: Training) -> str:
    if settings.precision != "auto":
        return settings.precision
    if not torch.cuda.is_available():
        return "float32"
    return "bfloat16" if torch.cuda.is_bf16_supported() else "float16"


def _base(llm: LLM, settings: Training) -> Any:
    """Load the base model in the precision of the training."""
    dtype = getattr(torch, _precision(settings))
    options: dict[str, Any] = {"device_map": "auto"} if torch.cuda.is_available() else {}
    if settings.four_bit:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    model = load(llm, dtype=dtype, **options)
    return peft.prepare_model_for_kbit_training(model, settings.gradient_checkpointing) if settings.four_bit else model


def _arguments(settings: Training, work: Path, seed: int) -> "transformers.TrainingArguments":
    # transformers renamed this argument in the course of version 5.
    renamed = hasattr(transformers.TrainingArguments, "activation_checkpointing")
    checkpointing = "activation_checkpointing" if renamed else "gradient_checkpointing"
    return transformers.TrainingArguments(
        str(work),
        per_device_train_batch_size=settings.batch_size // settings.accumulate,
        per_device_eval_batch_size=settings.batch_size // settings.accumulate,
        gradient_accumulation_steps=settings.accumulate,
        learning_rate=settings.learning_rate,
        num_train_epochs=settings.epochs,
        eval_strategy="steps",
        eval_steps=settings.eval_steps,
        save_steps=settings.eval_steps,
        save_total_limit=2,
        logging_steps=1,
        load_best_model_at_end=True,
        restore_callback_states_from_checkpoint=True,
        bf16=_precision(settings) == "bfloat16",
        fp16=_precision(settings) == "float16",
        **{checkpointing: settings.gradient_checkpointing},
        use_cpu=not torch.cuda.is_available(),
        dataloader_pin_memory=False,
        disable_tqdm=True,
        report_to="none",
        seed=seed,
    )


def _example(tokens: ChatTokens, instruction: str, text: str, length: int) -> dict[str, list[int]]:
    """Encode one exchange for training, with labels such that the loss covers the reply alone."""
    prompt, reply = tokens.encode_exchange(instruction, text)
    if len(prompt) >= length:
        raise InputError(f"An instruction takes {len(prompt)} tokens, so --max-length {length} leaves none to reply.")
    return {"input_ids": (prompt + reply)[:length], "labels": ([_NO_LOSS] * len(prompt) + reply)[:length]}


def _last_whole_checkpoint(work: Path) -> str | None:
    """Find the last checkpoint whose state, which the Trainer writes last, can be read. Delete any later one."""
    for path in sorted(work.glob("checkpoint-*"), key=lambda path: -int(path.name.partition("-")[2])):
        try:
            json.loads((path / "trainer_state.json").read_text())
            return str(path)
        except (OSError, ValueError):
            shutil.rmtree(path)
    return None


class _Watcher(transformers.TrainerCallback):
    """Shows progress, and has the last step evaluated and saved even if it falls between two evaluations."""

    def __init__(self, advance: progress.Advance) -> None:
        self._advance = advance
        self._shown = 0.0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        done = state.global_step / state.max_steps
        self._advance(done - self._shown)
        self._shown = done
        if done >= 1:
            control.should_evaluate = control.should_save = True
