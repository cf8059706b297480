"""`finetune`, which `doxasim.api` exports."""

import importlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.api.results import deliver
from doxasim.errors import InputError, missing_extra, require_count, require_seed
from doxasim.llm import adapters, backends, journal, prompts
from doxasim.llm.agents import Setting
from doxasim.llm.options import LLM
from doxasim.llm.runner import Runner
from doxasim.llm.tuning import labels
from doxasim.llm.tuning import messages as message_tables
from doxasim.llm.tuning.settings import EXPERTS, Training
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.files import PathLike

_MODEL_LABELLED_PER_LEVEL = 725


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
    """Train one LoRA adapter for each opinion level into `folder`, and return their losses. The same call resumes.

    Messages without levels are scored by `labeller`, by default the model itself. With `on_topic`, it also drops
    the messages that are not about the statement.
    """
    folder, llm, training = Path(folder), LLM(model, revision=revision), training or Training()
    require_seed(seed)
    per_level = per_level and require_count("per_level", per_level, least=message_tables.LEAST_PER_LEVEL)
    claim = None if topic is None and statement is None else prompts.topic(topic or "own", statement, None).plain
    table, notices = message_tables.read(Path(messages), scale)
    reads = on_topic or "level" not in table
    if reads and claim is None:
        raise InputError("To label or filter messages, the model needs their subject: give --topic or --statement.")
    if "level" in table:
        message_tables.split(table, per_level, claim, seed)
    try:
        trainer = importlib.import_module("doxasim.llm.tuning.training")
    except ModuleNotFoundError as error:
        raise missing_extra("finetune", error, "llm") from error
    design = {"model": model, "revision": backends.identity(llm)["revision"], "statement": claim, "seed": seed}
    design |= {"messages": files.fingerprint(table.to_json()), "per_level": per_level, "on_topic": on_topic}
    trainer.lora_config(llm, training)
    if reads:
        table = _read_by(labeller or llm, table, str(claim), on_topic, per_level, folder / "labels", seed, notices)
    table = message_tables.split(table, per_level, claim, seed)

    begun = any(folder.glob("*level[1-5]*"))
    with journal.held(folder):
        journal.keep_design(folder, design | asdict(training) | {"labels": files.fingerprint(table.to_json())}, begun)
        with files.atomic(folder / "messages.jsonl") as scratch:
            table.to_json(scratch, orient="records", lines=True)
        losses = {
            level: trainer.train(llm, table[table["level"] == level], training, folder / name, seed)
            for level, name in zip(message_tables.LEVELS, adapters.NAMES, strict=True)
        }
    result = _dataset(losses, table).assign_attrs(model=model, labels="model-labelled" if "score" in table else "given")
    if EXPERTS in training.targets and training.dropout > 0:
        notices.append(Notice("no-dropout", "The experts' weights cannot take dropout, so it is 0."))
    if len(worse := result["level"].values[result["best_loss"] >= result["base_loss"]]):
        text = f"The adapter of level {', '.join(map(str, worse))} does no better than the base model."
        notices.append(Notice("no-gain", text))
    files.stamp(
        result,
        "finetune",
        seed=seed,
        settings=design | asdict(training),
        inputs={"messages": str(design["messages"])},
        notices=notices,
    )
    return deliver(result, folder / "finetune.nc")


def _read_by(
    llm: LLM,
    table: pd.DataFrame,
    claim: str,
    on_topic: bool,
    per_level: int | None,
    folder: Path,
    seed: int,
    notices: list[Notice],
) -> pd.DataFrame:
    templates = prompts.load(None if llm.prompts is None else Path(llm.prompts))
    setting = Setting(templates, seed, llm.max_tokens, llm.min_mass, llm.system_role)
    used = {f"prompt {name}": templates[name] for name in ("heard", "about", "about_lead", "rate", "probe_lead")}
    with journal.opened(folder, backends.identity(llm) | used | {"statement": claim}) as record:
        runner, given = Runner(lambda: backends.connect(llm), record, llm.batch_size, llm.read_replies), len(table)
        if on_topic:
            table = labels.on_topic(table, claim, setting, runner)
            text = f"{llm.model} found {len(table):,} of {given:,} messages to be on the topic."
            notices.append(Notice("on-topic", text))
        if "level" in table:
            return table
        scored = labels.scored(table, claim, setting, runner)
    chosen = message_tables.nearest(scored, per_level or _MODEL_LABELLED_PER_LEVEL)
    means = ", ".join(f"{score:.1f}" for score in chosen.groupby("level")["score"].mean())
    text = (
        f"The levels are model-labelled, by {llm.model}, which could score {len(scored):,} of {len(table):,} messages. "
        f"Those kept for levels 1 to 5 have the mean scores {means}."
    )
    notices.append(Notice("model-labelled", text))
    return chosen


def _dataset(losses: Mapping[int, Mapping[str, Any]], table: pd.DataFrame) -> xr.Dataset:
    def curve(name: str) -> xr.DataArray:
        steps = pd.DataFrame({level: one[name] for level, one in losses.items()}).rename(index=int).sort_index()
        return xr.DataArray(steps.to_numpy().T, {"level": list(losses), "step": steps.index.to_numpy()})

    result = xr.merge([curve("loss").rename("train_loss"), curve("eval_loss").rename("eval_loss")], join="outer")
    result = result.assign(
        {name: ("level", [one[name] for one in losses.values()]) for name in ("base_loss", "best_loss")}
    )
    return result.assign(messages=("level", table.groupby("level").size().to_numpy()))
