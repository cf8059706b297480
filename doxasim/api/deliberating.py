"""`collect_group`, which `doxasim.api` exports."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim import notices, protocols
from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.collecting import Running
from doxasim.api.declarations import flat
from doxasim.errors import InputError, require_count
from doxasim.llm import costs, groups, journal, planning
from doxasim.llm import questions as question_files
from doxasim.llm.collector import Collector
from doxasim.llm.options import LLM
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.scales.scale import RIGHT_OR_WRONG
from doxasim.society.options import Society
from doxasim.society.scenario import Committed


@checked
@flat("running")
def collect_group(
    llm: LLM,
    folder: PathLike,
    *,
    questions: Any,
    agents: int = 3,
    sweeps: int = 2,
    repeats: int = 1,
    arguments: bool = True,
    with_models: Sequence[str] = (),
    family: str | None = None,
    committed: float = 0.0,
    committed_opinion: str = "wrong",
    reuse: PathLike | Sequence[PathLike] = (),
    running: Running,
) -> xr.Dataset:
    """Have groups of real LLM agents deliberate on questions that have a right answer.

    Each agent first answers alone. In each later round, all see the last round's answers at once, and answer again.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `opinions.csv`, `transcripts.jsonl` and the journal of finished calls. The
            same call resumes there, and one with more `repeats` or `sweeps` extends the collection.
        questions: A CSV or JSON Lines file, or a DataFrame, with the columns "question" and "truth". The column
            "options" lists the possible answers, with | between them. Without it, answers are free.
        agents: The number of agents in a group.
        sweeps: The rounds of discussion after the first answers.
        repeats: How many groups take each question.
        arguments: Whether agents write an argument before each answer, which the others read. Otherwise they see only
            how many gave each answer, which is far cheaper.
        with_models: Further models, which are asked as the first is. The agents take the models in turn.
        family: Who hears whom, such as "ring" or "star". By default all hear all.
        committed: The share of the agents who never change their answer.
        committed_opinion: Whether they hold the "right" answer, or the "wrong" one that drew the group most at first.
            A column "lure" of the questions may name that.
        reuse: The folders of other collections of these models, whose probabilities are not paid for again.
        running: The run.

    Returns:
        Data for `calibrate` and `validate`, with one run for each question and repeat.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> cost = api.collect_group(llm, "groups", questions="examples/questions/questions.csv", dry_run=True)
    """
    models, folder = [llm.model, *with_models], Path(folder)
    if len(set(models)) < len(models) or len(models) > agents or llm.wordings or llm.orders or llm.adapters:
        raise InputError("A group takes different models, no more than it has agents, and no wordings or adapters.")
    files.require_apart(
        [folder / name for name in (*journal.FILES, *groups.TABLES)], [questions, *inputs.llm_files(llm)]
    )
    scenario, _ = Society(agents=agents, family=family, start=[1, 1]).scenario(RIGHT_OR_WRONG, protocols.VIEW)
    if committed:
        opinion = RIGHT_OR_WRONG.index_of(committed_opinion, "The committed opinion")
        scenario = replace(scenario, committed=Committed(committed, opinion))
        require_count("The number of committed agents", round(committed * agents), most=agents - 1)
    amount = require_count("sweeps", sweeps), require_count("repeats", repeats)
    design = groups.Groups(question_files.read(questions), scenario, *amount, arguments, running.seed)
    planning.require_size(meetings := len(design.questions) * agents * (sweeps + 1) * repeats)
    lent = [Path(one) for one in ([reuse] if isinstance(reuse, str | os.PathLike) else reuse)]
    lenders = [found.parent for one in lent for found in one.rglob(journal.NAME)]
    # Each further model has a journal of its own.
    places = [folder, *(folder / re.sub(r"\W", "-", f"{number}-{name}") for number, name in enumerate(with_models, 2))]
    collectors = [
        Collector(replace(llm, model=model), place, running.seed, lenders=lenders)
        for model, place in zip(models, places, strict=True)
    ]
    for other in collectors:
        other.purse = collectors[0].purse
    estimate = groups.cost(design, collectors)
    quote = costs.quote(llm, estimate, collectors[0].purse.spent)
    if running.dry_run:
        told = {"meetings": meetings, "unit": "answers", "calls_without_probabilities": estimate.calls}
        return files.stamp(
            xr.Dataset(attrs=told | estimate._asdict() | (quote._asdict() if llm.price else {})), "estimate"
        )
    notices.log([notices.Notice("cost", quote.in_words())] if llm.price else [])
    data = groups.collect(design, collectors, folder)
    notices.log(data.notices)
    return data.stored
