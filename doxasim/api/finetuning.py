"""`finetune`, which `doxasim.api` exports."""

import importlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.results import deliver
from doxasim.errors import InputError, missing_extra, require_count, require_seed
from doxasim.llm import adapters, backends, journal, prompts
from doxasim.llm.options import LLM
from doxasim.llm.tuning import labels
from doxasim.llm.tuning import messages as message_tables
from doxasim.llm.tuning.settings import EXPERTS, Training
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.files import PathLike


@checked
def finetune(
    messages: PathLike,
    model: str,
    folder: PathLike,
    *,
    revision: str | None = None,
    topic: str | None = None,
    statement: str | None = None,
    scale: str | None = None,
    per_level: int | None = None,
    on_topic: bool = False,
    labeller: LLM | None = None,
    training: Training | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Train agents that keep their stance: one LoRA adapter for each of five opinion levels.

    An adapter is a small set of extra weights for a model. Each learns from the messages of its level, from 1 (strongly
    disagree) to 5 (strongly agree). To collect with them, give the folder as `LLM(model, adapters=folder)`.

    Args:
        messages: A CSV or JSON Lines file with the column `text` and, if it is known, `level`. Each level needs ten
            different messages.
        model: The base model's name on the Hugging Face hub, or its folder.
        folder: Where to write the adapters `level1` to `level5`, and `finetune.nc`. The same call resumes there.
        revision: The base model's branch or commit.
        topic: The built-in topic that the messages are about, such as "ai_dangers".
        statement: Your own statement that they are about. To label or filter messages, give this or `topic`.
        scale: How the column `level` is written: "1..5", the default, or "-2..2".
        per_level: The most messages to keep for each level. By default all, or 725 where a model gives the levels.
        on_topic: Have the labeller drop the messages that are not about the statement.
        labeller: The model that filters messages, and gives them levels if they have none. By default, the base model.
        training: How each adapter is trained. By default, `Training()`.
        seed: The seed of the training, and of the choice of the tenth of the messages that is kept for evaluation.

    Returns:
        The losses: `train_loss` and `eval_loss` (level, step) and, for each level, `base_loss` without the adapter,
        `best_loss` with it, and the number of `messages`. The attribute `labels` is "given" or "model-labelled".

    Example:
        >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
        >>> losses = api.finetune("messages.csv", model, "adapters", topic="ai_dangers", per_level=250)
        >>> tuned = api.LLM(model, adapters="adapters")
    """
    folder, llm, training = Path(folder), LLM(model, revision=revision), training or Training()
    written = [folder / name for name in ("messages.jsonl", "finetune.nc", journal.DESIGN, "labels")]
    written += filter(Path.is_dir, folder.glob("*level[1-5]*"))
    files.require_apart(written, [messages, model, *inputs.llm_files(labeller or llm)])
    require_seed(seed)
    if per_level:
        per_level = require_count("per_level", per_level, least=message_tables.LEAST_PER_LEVEL)
    claim = None if topic is None and statement is None else prompts.topic(topic or "own", statement, None).plain
    table, notices = message_tables.read(Path(messages), scale)
    needs_labeller = on_topic or "level" not in table
    if needs_labeller and claim is None:
        raise InputError("To label or filter messages, the model needs their subject: give --topic or --statement.")
    if "level" in table:
        # This refuses a level with too few messages before any model is loaded.
        message_tables.split(table, per_level, claim, seed)
    try:
        trainer = importlib.import_module("doxasim.llm.tuning.training")
    except ModuleNotFoundError as error:
        raise missing_extra("finetune", error, "llm") from error
    made_from = {"messages": files.fingerprint(table.to_json())}
    design = {"model": model, "revision": backends.identity(llm)["revision"], "statement": claim, "seed": seed}
    design |= made_from | {"per_level": per_level, "on_topic": on_topic} | asdict(training)
    # This refuses a wrong target before the labelling, which is slow.
    trainer.lora_config(llm, training)
    if needs_labeller:
        table, told = labels.labelled(labeller or llm, table, str(claim), on_topic, per_level, folder / "labels", seed)
        notices += told
    table = message_tables.split(table, per_level, claim, seed)

    begun = any(folder.glob("*level[1-5]*"))
    with journal.held(folder):
        journal.keep_design(folder, design | {"labels": files.fingerprint(table.to_json())}, begun)
        with files.atomic(folder / "messages.jsonl") as scratch:
            table.to_json(scratch, orient="records", lines=True)
        losses = {
            level: trainer.train(llm, table[table["level"] == level], training, folder / name, seed)
            for level, name in zip(message_tables.LEVELS, adapters.NAMES, strict=True)
        }
    result = _dataset(losses, table).assign_attrs(model=model, labels="model-labelled" if "score" in table else "given")
    if EXPERTS in training.targets and training.dropout > 0:
        notices.append(Notice("no-dropout", "The experts' weights cannot take dropout, so it is 0."))
    no_better = result["level"].values[result["best_loss"] >= result["base_loss"]]
    if len(no_better):
        text = f"The adapter of level {', '.join(map(str, no_better))} does no better than the base model."
        notices.append(Notice("no-gain", text))
    files.stamp(result, "finetune", seed=seed, settings=design, inputs=made_from, notices=notices)
    return deliver(result, folder / "finetune.nc")


def _dataset(losses: Mapping[int, Mapping[str, Any]], table: pd.DataFrame) -> xr.Dataset:
    """Put the losses of all levels into one dataset, with the number of messages of each."""

    def curve(name: str) -> xr.DataArray:
        steps = pd.DataFrame({level: one[name] for level, one in losses.items()}).rename(index=int).sort_index()
        return xr.DataArray(steps.to_numpy().T, {"level": list(losses), "step": steps.index.to_numpy()})

    result = xr.merge([curve("loss").rename("train_loss"), curve("eval_loss").rename("eval_loss")], join="outer")
    for name in ("base_loss", "best_loss"):
        result[name] = ("level", [one[name] for one in losses.values()])
    return result.assign(messages=("level", table.groupby("level").size().to_numpy()))
