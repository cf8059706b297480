"""The `collect_` functions, which `doxasim.api` exports."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, product
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim import notices, protocols
from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.errors import InputError, require_count
from doxasim.llm import journal, planning, preparing, prompts, transcripts
from doxasim.llm.collector import Collector
from doxasim.llm.design import Design, Subject
from doxasim.llm.meetings import Party, Situation
from doxasim.llm.options import LLM
from doxasim.llm.scripts.discussion import Discussion
from doxasim.llm.scripts.script import Script
from doxasim.protocols import Protocol
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import Society

_MOST_SPREAD = 100_000


@dataclass(frozen=True)
class Running:
    """How a collection is run.

    Args:
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model. The result then has only the attributes `meetings`, `calls`,
            `calls_without_probabilities`, `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`, and
            `unit`, which says whether `meetings` counts meetings or, for a crowd, answers to prompts. With a price, it
            also has `expected_money`, `most_money` and `spent`.
    """

    seed: int = 0
    dry_run: bool = False


@dataclass(frozen=True)
class Amount(Running):
    """How many runs a collection has, or which situations it asks in their place.

    Args:
        sweeps: The length of each run, in which a sweep has one meeting for each agent. By default it is 30, or 20 in
            a game and 10 in a view.
        repeats: The number of runs, or how often each situation is asked. A generated network is made anew for each.
        situations: Situations to ask for every persona, in place of a society. A game's lists what the player said and
            heard, from its oldest meeting on, as in "A/B,B/B", or is "none". A view's is the agent's opinion, after any
            earlier ones, and how many neighbours hold each opinion, as in "2:0,1,0,4,0". Any other lists the opinion
            of each role, as in "2,5".
        spread: How many situations to draw, from unanimous to mixed, and to ask in place of a society.
        samples: How often a large game or view asks each distinct prompt, if the model gives no probabilities.
        reuse: The folders of other collections of this model. A prompt whose probabilities they have paid for is not
            asked again.
    """

    sweeps: int | None = None
    repeats: int = 1
    situations: str | Sequence[str] = ()
    spread: int = 0
    samples: int = planning.SAMPLES
    reuse: PathLike | Sequence[PathLike] = ()


@checked
@flat("design", "amount", "society")
def collect_network(
    llm: LLM, folder: PathLike, *, protocol: str | Protocol = "mutual", design: Design, amount: Amount, society: Society
) -> xr.Dataset:
    """Run whole societies of real LLM agents under any protocol, sweep by sweep.

    Debates, dyads, games and views have conversations of their own. Under any other protocol, each mover is told what
    the protocol lets it hear, and answers on the scale.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            there, and one with more `repeats` or `sweeps` extends the collection.
        protocol: How agents meet: in "mutual" or "stubborn" debates, in a "dyad" of several rounds, or under any other
            built-in protocol or `Protocol` of your own.
        design: The experiment.
        amount: The runs.
        society: Who takes part.

    Returns:
        Data for `calibrate` and `validate`, with the meetings as the protocol's own `collect_` function gives them.
        Unless they are of games or views, `society_opinions` (society, state, agent) holds every opinion at the start
        and after each sweep, and `society_edges` and `society_groups` hold each run's graph. The attributes `completed`
        and `failed` count meetings.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> cost = api.collect_network(llm, "runs", agents=100, homophily=0.5, repeats=5, dry_run=True)
        >>> cost.attrs["calls"]
    """
    return _collect(llm, folder, replace(design, protocol=protocol, society=society), amount)


def _collector_for(protocol: str) -> Callable[..., xr.Dataset]:
    """Make the function that is `collect_network` under one built-in protocol."""

    def collect(llm: LLM, folder: PathLike, *, design: Design, amount: Amount, society: Society) -> xr.Dataset:
        """Run whole societies of real LLM agents under the protocol "{protocol}", as `collect_network` does.

        Args:
            llm: The model, and how to ask it.
            folder: Where to write the data, `transcripts.jsonl` and the journal of finished calls. The same call
                resumes there, and one with more `repeats` or `sweeps` extends the collection.
            design: The experiment.
            amount: The runs.
            society: Who takes part.

        Returns:
            Data for `calibrate` and `validate`. The attributes `completed` and `failed` count meetings, and `calls` all
            that the folder has paid for. A game or view of over 5,000 agents keeps only `shares` and `group_shares`,
            and writes each distinct prompt's answer to `prompts.nc`.

        Example:
            >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", orders="listed,reversed")
            >>> data = api.collect_{protocol}(llm, "runs", choices="M,Q", memory=3, agents=24, start=[1, 1], repeats=5)
        """
        return _collect(llm, folder, replace(design, protocol=protocol, society=society), amount)

    collect.__name__ = collect.__qualname__ = f"collect_{protocol}"
    collect.__doc__ = (collect.__doc__ or "").format(protocol=protocol)
    return checked(flat("design", "amount", "society")(collect))


@checked
@flat("subject", "running")
def collect_debates(
    llm: LLM,
    folder: PathLike,
    *,
    cells: Sequence[Sequence[float | str]] = (),
    repeats: int = 20,
    protocol: str = "mutual",
    neighbours: Sequence[float] | None = None,
    scale: str | Sequence[str] | None = None,
    subject: Subject,
    running: Running,
) -> xr.Dataset:
    """Have real LLM agents hold single debates from chosen opinions, outside any society.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            there, and one with more `repeats` extends the collection.
        cells: The pairs (discussant's opinion, opponent's opinion) to debate. By default, all unequal pairs.
        repeats: The number of debates for each pair.
        protocol: "mutual", where the opponent may move after the discussant rejects, or "stubborn", where it never
            does.
        neighbours: A count for each opinion. The discussant is told that its neighbours hold opinions in these
            proportions. By default it is told nothing of neighbours.
        scale: Ordered opinions: a range of agreement such as "1..5", or words such as "against,unsure,for". By default
            they run from 0 (strongly disagree) to 6 (strongly agree).
        subject: The debates.
        running: The run.

    Returns:
        Data for `calibrate`. Along the dimension `debate` lie `debate_discussant_opinion`, `debate_opponent_opinion`,
        `debate_discussant_step`, `debate_opponent_step` and the model's `debate_probabilities` of each decision.
        The attributes `completed` and `failed` count meetings.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> data = api.collect_debates(llm, "debates", cells=[(2, 5), (5, 2)], repeats=10)
    """
    debate = protocols.named(protocol, protocols.DEBATES)
    design = Design(**vars(subject), protocol=debate, aware=neighbours is not None, society={"scale": scale})
    _protect_inputs(llm, folder, design)
    # The cells are on the scale that was given, even if the folder has renumbered it.
    given, script = preparing.script_for(replace(design, personas=None)).scale, preparing.script_for(design, folder)
    pairs = list(dict.fromkeys(tuple(given.index_of(x, "An opinion of a cell") for x in cell) for cell in cells))
    if bad := [list(cell) for cell in cells if len({given.index_of(x, "") for x in cell}) != 2 or len(cell) != 2]:
        raise InputError(f"A cell is two different opinions, the discussant's and the opponent's, not {bad[0]}.")
    heard = None if neighbours is None else tuple(require_count("A count of neighbours", x, 0) for x in neighbours)
    if heard is not None and (len(heard) != given.size or not any(heard)):
        raise InputError(f"--neighbours needs {given.size} counts, one for each opinion, and not all of them 0.")
    pairs = pairs or list(permutations(range(given.size), 2))
    asked = _repeated([Situation(tuple(map(Party, pair)), heard) for pair in pairs], repeats)
    chosen = {"collection": "debates", "cells": pairs, "protocol": protocol, "neighbours": heard}
    plan = planning.for_situations(script, asked, **chosen)
    return _run(llm, folder, plan, running)


@checked
@flat("running")
def collect_dyads(
    llm: LLM,
    folder: PathLike,
    *,
    topics: str | Sequence[str] = "climate_change",
    statement: str | None = None,
    negation: str | None = None,
    personas: Any = None,
    repeats: int = 25,
    rounds: int = 5,
    running: Running,
) -> xr.Dataset:
    """Have pairs of real LLM agents discuss a statement, and measure both opinions after each round.

    Each agent starts from an assigned stance, from -2 (strongly disagree) to 2 (strongly agree). All 25 pairs of
    stances discuss each topic in two *framings*: the plain statement and its negation. The model is also asked for its
    opinion with no stance assigned, which is its *topic prior*.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            there, and one with more `repeats` extends the collection.
        topics: One or more of "climate_change", "ai_dangers", "wealth_distribution" and "theseus". With `statement`,
            one name for it.
        statement: Your own statement for the agents to agree or disagree with.
        negation: The negation of your statement. Without it, only the plain framing is collected.
        personas: A CSV file or DataFrame with a persona in each row, from which each agent is drawn.
        repeats: The number of discussions for each pair of stances, topic and framing.
        rounds: The number of rounds in a discussion. In a round, each agent writes one message.
        running: The run.

    Returns:
        Data for `calibrate`. `opinion` (discussion, round, role) is each agent's mean answer, where round 0 is before
        the discussion. `answers` holds the probabilities of the five answers, and `prior_answers` the topic priors.
        The attributes `completed` and `failed` count meetings.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> data = api.collect_dyads(llm, "dyads", topics="ai_dangers", repeats=2, rounds=3)
    """
    names = [topics] if isinstance(topics, str) else dict.fromkeys(topics)
    chosen = tuple(prompts.topic(name, statement, negation) for name in names)
    if not chosen or (statement is not None and len(chosen) > 1):
        raise InputError("Give at least one --topic. A --statement is one topic, so give one --topic as its name.")
    design = Design(protocol=protocols.DYAD, personas=personas, rounds=rounds)
    _protect_inputs(llm, folder, design)
    script = replace(preparing.script_for(design), topics=chosen)
    assert isinstance(script, Discussion)
    subjects, parties = range(len(script.subjects)), map(Party, range(script.scale.size))
    situations = [Situation(pair, None, subject) for subject, pair in product(subjects, product(parties, repeat=2))]
    plan = planning.for_situations(script, _repeated(situations, repeats), collection="dyads")
    return _run(llm, folder, plan._replace(priors=[partial(script.prior, x) for x in subjects]), running)


COLLECTORS = {"dyads": collect_dyads, "debates": collect_debates, "network": collect_network}
"""The functions by the names that commands and study files give them."""
COLLECTORS |= {name: _collector_for(name) for name in protocols.BUILT_IN}
collect_game, collect_view, collect_forum = (COLLECTORS[name] for name in ("game", "view", "forum"))


def _collect(llm: LLM, folder: PathLike, design: Design, amount: Amount) -> xr.Dataset:
    """Collect whole societies or, if the amount names any, single situations."""
    _protect_inputs(llm, folder, design)
    if not (amount.situations or amount.spread):
        script, scenario, from_files = preparing.society_for(design, folder)
        notices.log(from_files)
        scenarios = [scenario] * require_count("repeats", amount.repeats, most=10**6)
        sweeps = script.usual_sweeps if amount.sweeps is None else amount.sweeps
        plan = planning.for_societies(script, scenarios, sweeps, amount.seed, Path(folder), amount.samples)
        return _run(llm, folder, plan, amount)
    of_runs = {**design.society, "scale": None, "committed": design.committed, "unfollow": design.unfollow}
    of_runs |= {"schedule": design.schedule, "feed": design.feed}
    if given := [key for key, x in of_runs.items() if (x if isinstance(x, bool | dict) else x is not None)]:
        raise InputError(f"Situations are asked outside any society, so drop --{given[0].replace('_', '-')}.")
    script = preparing.script_for(design, folder)
    asked = _repeated(_situations(script, amount), amount.repeats)
    chosen = {"collection": "situations", "protocol": script.protocol.name, "aware": script.aware}
    return _run(llm, folder, planning.for_situations(script, asked, **chosen), amount)


def _situations(script: Script, amount: Amount) -> list[Situation]:
    """List the situations to ask: the user's own, once for each persona, and those that `spread` draws."""
    written = list(map(script.read, [amount.situations] if isinstance(amount.situations, str) else amount.situations))
    drawn = script.spread(require_count("spread", amount.spread, 0, _MOST_SPREAD), amount.seed)
    if not script.protocol.memory.holds_opinion:
        # Pasts repeat so often that each persona can be asked all of them.
        written, drawn = written + drawn, []
    return list(dict.fromkeys([*(one for situation in written for one in script.for_each_persona(situation)), *drawn]))


def _repeated(situations: Sequence[Situation], repeats: int) -> list[tuple[int, Situation]]:
    """Pair each repeat's number with every situation, and refuse a collection that would be too large."""
    planning.require_size(len(situations) * require_count("repeats", repeats))
    return list(product(range(int(repeats)), situations))


def _protect_inputs(llm: LLM, folder: PathLike, design: Design) -> None:
    """Refuse a folder in which the collection would write over a file that it reads."""
    has_tables = preparing.script_class(protocols.named(design.protocol)).writes_tables
    read = [*inputs.llm_files(llm), design.personas, design.schedule, *inputs.society_files(design.society)]
    files.require_apart([Path(folder) / name for name in journal.FILES + journal.TABLES * has_tables], read)


def _run(llm: LLM, folder: PathLike, plan: planning.Plan, running: Running) -> xr.Dataset:
    """Run the plan into the folder, or only estimate its cost."""
    reuse = running.reuse if isinstance(running, Amount) else ()
    lenders = [Path(one) for one in ([reuse] if isinstance(reuse, str | os.PathLike) else reuse)]
    if missing := [lender for lender in lenders if not (lender / journal.NAME).is_file()]:
        raise InputError(f"--reuse needs the folder of a collection, and {missing[0]} has no {journal.NAME}.")
    collector = Collector(llm, folder, running.seed, lenders=lenders)
    if running.dry_run:
        estimate = {"meetings": collector.meetings(plan), **collector.cost(plan)._asdict()}
        sampled = Collector(replace(llm, read_replies=True), folder, running.seed) if plan.samples > 1 else collector
        estimate |= {"unit": plan.unit, "calls_without_probabilities": sampled.most(plan).calls}
        estimate |= collector.quote(plan)._asdict() if llm.price else {}
        return files.stamp(xr.Dataset(attrs=estimate), "estimate")
    notices.log([notices.Notice("cost", collector.quote(plan).in_words())] if llm.price else [])
    data = collector.run(plan).data.stored
    notices.log(transcripts.failures(data))
    return data
