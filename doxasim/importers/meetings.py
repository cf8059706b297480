"""Rows with one meeting each, as runs. An agent who reads its neighbours is alone in its meeting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import multimode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import progress, protocols
from doxasim.errors import InputError, require_count
from doxasim.importers import companions, copies, forms, hidden_runs, tables
from doxasim.importers.companions import Companions
from doxasim.importers.forms import Form
from doxasim.importers.options import OTHER_SCALES, Found, Options
from doxasim.importers.tables import Sheet
from doxasim.notices import Notice
from doxasim.protocols.steps import NEIGHBOURHOODS
from doxasim.records import chance
from doxasim.records.answers import UNKNOWN, Answers, Tallies
from doxasim.records.run import Roster, Run
from doxasim.scales.scale import Scale

# A probability that was computed as the rest of rounded ones may lie so far outside 0 to 1.
_ROUNDING = 0.011
_LONGEST_GAP = 30


def read(
    main: Sheet, run: NDArray, stated: Mapping[str, dict[str, Any]], form: Form, beside: Companions, options: Options
) -> Found:
    """Make a run for each entry of `stated`, which maps names to conditions. `run` is each row's index into it."""
    scale, has_society = options.scale or form.protocol.usual.scale, bool(beside.sheets.keys() - {"runs"})
    if "exposures" in beside.sheets and form.protocol != protocols.VIEW:
        raise InputError("The table `exposures` goes with a table `opinions` that has run, sweep, agent and opinion.")
    agent, names = _agents(main, form, has_society or not form.before, options)
    beside.require_listed(main, form.names)
    answers = _answers(main, form, agent, scale)
    options.note_used(scale, np.append(answers.before, answers.after))
    is_keyed = not form.before and form.time in main.rows
    # Rows of one step or sweep are sorted by name if they happened at once, and otherwise keep their order.
    order = np.lexsort((agent[:, 0] * is_keyed, answers.sweep, run))
    if not is_keyed:
        order = order[~_copies(main, form, answers, run, "edges" in beside.sheets, options)[order]]
    answers, bounds = answers.take(order), np.searchsorted(run[order], np.arange(len(stated) + 1)).tolist()

    runs, twins, troubles = [], dict[Any, Run](), dict[str, list[str]]()
    # Very short runs without names are often alike, and are then worked out once.
    is_plain = not (len(names) or scale.is_slider) and answers.heard is None and answers.chances is None
    contents = np.column_stack([answers.sweep, answers.before, answers.after, answers.neighbourhood]).astype(np.int32)
    for (name, own), (low, high) in progress.each(
        "Reading the runs", list(zip(stated.items(), pairwise(bounds), strict=True))
    ):
        size = options.stated.get("agents") or own.get("agents")
        key = (contents[low:high].tobytes(), size) if is_plain else name
        if key not in twins:
            made = Run(name, form.protocol, scale, {}, answers=answers.take(slice(low, high)))
            if len(names):
                rows = main.take(order[low:high]) if has_society or not form.before else main
                made = _with_society(made, rows, names, form, beside, size)
            twins[key] = _by_sweeps(made, main, size, has_society, troubles) if form.before else made
        twin = twins[key]
        sized = own | {key: own.get(key) or value for key, value in twin.conditions.items()}
        runs.append(replace(twin, name=name, conditions=sized))
    for code, texts in troubles.items():
        others = f" The like holds for {len(texts) - 1:,} more runs." if len(texts) > 1 else ""
        options.notices.append(Notice(code, texts[0] + others))
    if len(names) and form.before:
        said = (
            np.split(main.rows["text"].to_numpy()[order], bounds[1:-1]) if "text" in main.rows else [None] * len(runs)
        )
        repeats = [chance.repeats(one.answers, text) for one, text in zip(runs, said, strict=True) if one.answers]
        shown, notices = chance.verdict(main.path.name, repeats, [one.conditions | options.stated for one in runs])
        options.notices.extend(notices)
        runs = [replace(one, conditions=one.conditions | shown) for one in runs] if shown else runs
    return Found(runs)


def _agents(main: Sheet, form: Form, are_needed: bool, options: Options) -> tuple[NDArray, NDArray]:
    """Return the agents' numbers by (row, seat) and their sorted names. If a name is missing, all are `UNKNOWN`."""
    if are_needed:
        tables.require_columns(*main, form.names, " Without the agents' names, they cannot be told apart.")
        for seat in form.names:
            main.refuse(seat, main.rows[seat] == "", "an agent's name")
    elif not all(seat in main.rows and (main.rows[seat] != "").all() for seat in form.names):
        return np.full((len(main.rows), len(form.names)), UNKNOWN), np.array([], str)
    numbers, names = pd.factorize(pd.concat([main.rows[seat] for seat in form.names]), sort=True)
    options.note_similar(main.path, names, "agents")
    return numbers.reshape(len(form.names), -1).T, names.to_numpy(str)


def _answers(main: Sheet, form: Form, agent: NDArray, scale: Scale) -> Answers:
    """Read the whole table, with the user's numbers of its sweeps or steps."""
    unknown = np.full(len(agent), UNKNOWN)
    before = [main.opinions(column, scale, OTHER_SCALES) for column in form.before] or [unknown] * len(form.names)
    after = [_after(main, form, column, own, scale) for column, own in zip(form.after, before, strict=True)]
    neighbourhood = unknown
    if "neighbourhood" in main.rows and "neighbourhood" in form.layout.of_rows:
        listed = main.rows["neighbourhood"]
        tables.choices(main.path, listed[listed != ""], NEIGHBOURHOODS)
        neighbourhood = pd.Index(NEIGHBOURHOODS).get_indexer(listed.str.lower())
    chances = [_by_opinion(main, columns, 1, "a probability") for columns in form.chances(scale)]
    blank = np.full((len(agent), scale.size), np.nan, np.float32) if any(one is not None for one in chances) else None
    return Answers.listed(
        main.counts(form.time) if form.time in main.rows else unknown,
        agent,
        np.column_stack(before),
        np.column_stack(after),
        neighbourhood,
        _by_opinion(main, forms.by_opinion("heard", scale), 10**9, "a number of neighbours"),
        None if blank is None else np.stack([blank if one is None else one for one in chances], axis=1),
        main.exact(form.before, scale),
        main.exact(form.after, scale),
    )


def _after(main: Sheet, form: Form, column: str, before: NDArray, scale: Scale) -> NDArray:
    """Read one seat's answers, from its opinions or its steps. A reader may miss a sweep, and so leave a cell empty."""
    if not form.before:
        return main.opinions(column, scale, OTHER_SCALES, optional=len(form.names) == 1)
    step = column.removesuffix("after") + "step"
    listed = [name for name in (column, step) if column and name in main.rows and (main.rows[name] != "").any()]
    if not listed:
        main.refuse(column if column in main.rows else step, np.full(len(before), column in form.needed), "filled in")
        return np.full_like(before, UNKNOWN) if column else before
    if column in listed:
        after = main.opinions(column, scale, OTHER_SCALES)
        if step in listed and scale.ordered:
            off = (tables.as_numbers(main.rows[step]) / scale.step - (after - before)).abs()
            main.refuse(step, ~(off <= scale.is_slider), f"{column} less the opinion before")
        return after
    if not scale.ordered:
        raise InputError(f"{main.path}: the choices {scale} have no steps. Give {column} in place of {step}.")
    if scale.is_slider:
        came_with = tables.unlabelled(main.rows[step.removesuffix("step") + "opinion"])
        after = scale.point(came_with + tables.numbers(main.path, main.rows[step], -1e15, 1e15, "a number")).astype(int)
    else:
        after = before + tables.whole_numbers(main.path, main.rows[step], (-(10**6), 10**6), "a whole number of steps")
    if (outside := ~after.between(0, scale.top)).any():
        raise InputError(
            f"{main.path}, row {outside.idxmax()}: a step leaves the scale {scale}. Opinions are those before it."
        )
    return after.to_numpy()


def _by_opinion(main: Sheet, columns: Sequence[str], most: int, what: str) -> NDArray | None:
    """Read a column of numbers for each opinion, if the table has any of them."""
    if not main.rows.columns.isin(columns).any():
        return None
    tables.require_columns(*main, columns)
    read = [main.numbers(column, -_ROUNDING, most + _ROUNDING, what) for column in columns]
    return np.column_stack(read).clip(0, most).astype(np.float32)


def _copies(main: Sheet, form: Form, answers: Answers, run: NDArray, has_edges: bool, options: Options) -> NDArray:
    """Mark the rows that were written twice, and refuse a table that mixes several societies under one name."""
    (path, table), used, is_named = main, form.layout.of_rows, answers.names_agents
    is_timed = is_named and form.time in table

    def breaks(parts: NDArray) -> int:
        """Count the opinions that contradict an agent's last meeting, taking each part as its own society."""
        return answers._replace(agent=parts[:, None] * (answers.agent.max() + 1) + answers.agent).contradictions()

    def mends(column: pd.Series) -> bool:
        """Say whether the opinions follow on from each other within each value of the column, and only there."""
        parts = pd.factorize(copies.hashed(run, pd.factorize(column)[0]))[0]
        follow_ups = answers.agent.size - len(np.unique(parts[:, None] * (answers.agent.max() + 1) + answers.agent))
        return bool(form.before) and follow_ups >= len(run) and not breaks(parts) and breaks(run) > 0

    def faults(rows: NDArray) -> int:
        """Count what is wrong with one run's rows: opinions that do not follow on, or else sweeps that are too long."""
        if is_named:
            return answers.take(rows).contradictions()
        sizes = np.unique(answers.sweep[rows], return_counts=True)[1]
        excess = sizes - min(multimode(sizes[:-1].tolist()) or sizes)
        return int(np.abs(excess[:-1]).sum() + max(0, excess[-1]))

    if is_timed:
        # Where agents are drawn at random, one may have two turns in a sweep, but then another has none.
        named = pd.Series(answers.agent.ravel()).groupby(run.repeat(len(form.names))).nunique().to_numpy()
        crowded = pd.Series(run).groupby([run, answers.sweep]).transform("size").to_numpy() > named[run]
        hidden_runs.refuse_by_key(path, table[crowded], ("run", "sweep", form.names[0]), used)
    if not (has_edges and is_timed):
        hidden_runs.refuse_by_agents(path, table, form.names if is_named else (), used, is_timed, mends)
    said = pd.factorize(table["text"])[0] if "text" in table else run
    others = table.drop(columns=["run", *used], errors="ignore")
    copy = copies.among_answers(path, others, run, answers, said, faults if form.before else None)
    options.notices.extend(copies.dropped(path, table.index[copy]))
    return copy


def _with_society(run: Run, rows: Sheet, names: NDArray, form: Form, beside: Companions, size: Any) -> Run:
    """Give a run its roster and ties, and number its agents as they first appear. `rows` are in its order."""
    assert run.answers is not None
    numbers, first = pd.factorize(run.answers.agent.ravel())
    answers = run.answers._replace(agent=numbers.reshape(run.answers.agent.shape))
    if form.before and not beside.sheets.keys() - {"runs"}:
        return replace(
            run, answers=answers, roster=Roster.numbered(answers.first_opinions(len(first)))._replace(name=names[first])
        )
    roster = beside.roster(run.name, names[first], size, meets=len(form.names) > 1)
    for column, agent, after in zip(form.after, answers.agent.T, answers.after.T, strict=True):
        strays = (roster.committed[agent] != UNKNOWN) & (after != UNKNOWN) & (roster.committed[agent] != after)
        shown = next(
            name for name in (column, column.removesuffix("after") + "step", *form.before) if name in rows.rows
        )
        rows.refuse(shown, strays, "the opinion that this agent is committed to")
    span: tuple[int, float] = 0, np.inf
    if len(form.names) == 1 and form.protocol.timing.takes_turns:
        answers, roster = _reading_in_turn(rows, answers, roster)
        span = 0, answers.sweep.max(initial=-1) + 1
    elif len(form.names) == 1:
        answers, roster, span = _reading(run.name, rows, answers, roster)
    elif not form.before:
        _require_one_meeting_at_a_time(run.name, rows, form, answers)
        sweep = np.arange(len(answers.sweep)) // len(roster.name)
        answers = answers._replace(sweep=sweep, before=roster.start[answers.agent])
    else:
        came_with, span = answers.first_opinions(len(roster.name)), (answers.sweep[0] - 1, answers.sweep[-1])
        differs = (roster.start != UNKNOWN) & (came_with != roster.start) & (answers.sweep[0] != UNKNOWN)
        is_first = ~pd.Series(numbers).duplicated().to_numpy().reshape(answers.agent.shape)
        for column, wrong in zip(form.before, (differs[answers.agent] & is_first).T, strict=True):
            rows.refuse(column, wrong, "the agent's `start`, as this is its first meeting")
        roster = roster._replace(start=np.where(came_with == UNKNOWN, roster.start, came_with))
    tie = beside.ties(run.name, roster, *span)
    companions.require_linked(rows, form.names, answers.agent, tie)
    stated, posts = {"agents": len(roster.name)}, beside.posts(run.name, roster, span)
    return replace(run, conditions=stated, answers=answers, roster=roster, ties=tie, exposures=posts)


def _reading(name: str, rows: Sheet, answers: Answers, roster: Roster) -> tuple[Answers, Roster, tuple[int, int]]:
    """Split a view's rows into answers and a roster of start opinions. Also return its first and last sweep."""
    given = answers.after[:, 0] != UNKNOWN
    sweeps, agent, opinion = np.unique(answers.sweep[given]), answers.agent[:, 0], answers.after[:, 0]
    if not len(sweeps):
        raise InputError(f"{rows.path}: the run {name} has no opinion.")
    if (gap := np.diff(sweeps).max(initial=1)) > _LONGEST_GAP:
        raise InputError(
            f"{rows.path}: the run {name} has {gap:,} sweeps between two surveys, and at most {_LONGEST_GAP} can be "
            f"inferred. Say how much of the column makes one sweep, as in --sweep-length {np.diff(sweeps).min()}."
        )
    has_starts = (roster.start != UNKNOWN).any()
    start = roster.first_opinions if has_starts else roster.start.copy()
    first = 0 if has_starts and sweeps[0] <= gap else sweeps[0]
    is_start = given & (answers.sweep == first)
    rows.refuse(
        "opinion",
        is_start & (start[agent] != UNKNOWN) & (start[agent] != opinion),
        "the agent's `start`, as it must be in sweep 0. If this is its first answer, number the sweeps from 1",
    )
    start[agent[is_start]] = opinion[is_start]
    roster, order = _with_exact_starts(roster, answers, is_start), np.lexsort((agent, answers.sweep))
    answers = answers.take(order[(given & ~is_start)[order]])
    return answers._replace(sweep=answers.sweep - first - 1), roster._replace(start=start), (first, sweeps[-1])


def _reading_in_turn(rows: Sheet, answers: Answers, roster: Roster) -> tuple[Answers, Roster]:
    """Split a forum's rows into the starts, at step 0, and answers. A sweep has as many steps as there are agents."""
    step, agent, opinion = answers.sweep, answers.agent[:, 0], answers.after[:, 0]
    rows.refuse("step", (step > 0) & pd.Series(step).duplicated(), "one in which no other agent answers")
    is_start, start = (step == 0) & (opinion != UNKNOWN), roster.first_opinions
    differs = is_start & (start[agent] != UNKNOWN) & (start[agent] != opinion)
    rows.refuse("opinion", differs, "the agent's `start`, as it must be in step 0")
    start[agent[is_start]] = opinion[is_start]
    roster, answers = _with_exact_starts(roster, answers, is_start), answers.take((step > 0) & (opinion != UNKNOWN))
    return answers._replace(sweep=(answers.sweep - 1) // len(start)), roster._replace(start=start)


def _with_exact_starts(roster: Roster, answers: Answers, is_start: NDArray) -> Roster:
    """Keep the values of the rows that are starts, where those lie between the points of a slider."""
    if answers.exact_after is None:
        return roster
    exact = np.full(len(roster.name), np.nan) if roster.exact is None else roster.exact.copy()
    exact[answers.agent[is_start, 0]] = answers.exact_after[is_start, 0]
    return roster._replace(exact=exact)


def _require_one_meeting_at_a_time(name: str, rows: Sheet, form: Form, answers: Answers) -> None:
    """Refuse a game in which an agent meets itself, has two meetings in one step, or lists each from both sides."""
    agent = answers.agent
    rows.refuse(form.names[1], agent[:, 0] == agent[:, 1], "another agent than the one it meets")
    if form.time in rows.rows:
        twice = pd.DataFrame({"step": answers.sweep.repeat(agent.shape[1]), "agent": agent.ravel()}).duplicated()
        rows.refuse(
            form.time,
            twice.to_numpy().reshape(agent.shape).any(axis=1),
            "one in which neither agent has another meeting",
        )
        return
    listed, swapped = (np.sort(copies.hashed(agent[:, ::way], answers.after[:, ::way])) for way in (1, -1))
    # Among two agents, luck can do that.
    if agent.max() > 1 and np.array_equal(listed, swapped):
        raise InputError(
            f"{rows.path}: the run {name} lists each meeting from both sides. Keep one row for each meeting or, if "
            "all are meant, number them in a column `step`."
        )


def _by_sweeps(run: Run, main: Sheet, size: Any, has_society: bool, troubles: dict[str, list[str]]) -> Run:
    """Renumber a run's sweeps from 0, and add its size and shares. Warnings are added to `troubles` by code."""
    answers, roster = run.answers, run.roster
    assert answers is not None
    if (first := answers.sweep[0]) == UNKNOWN:
        return run
    answers = answers._replace(sweep=answers.sweep - first)
    if (np.diff(answers.sweep) > 1).any():
        raise InputError(
            f"{main.path}: the sweeps of run {run.name} must be numbered without gaps. See --sweep-length."
        )
    sizes, named = np.bincount(answers.sweep).tolist(), 0 if roster is None else len(roster.name)
    agents = named if has_society else require_count(f"Run {run.name}: agents", size) if size else max(sizes)
    if not size and (excess := _longest_excess(answers, sizes, named)):
        raise InputError(
            f"{main.path}: sweep {first + np.argmax(sizes)} of the run {run.name} has {max(sizes):,} rows for "
            f"{excess:,} agents. If a resumed job wrote some again, keep those that counted. If all are meant, give "
            "the size with --set agents=N."
        )
    # Committed agents, and those without a neighbour, may call no meeting.
    whole = max(sizes) if has_society else agents
    if uneven := len(sizes) - sizes.count(whole):
        troubles.setdefault("uneven-sweeps", []).append(
            f"Run {run.name}: {uneven} sweeps do not have one row for each agent."
        )
    if named > agents:
        text = f"Run {run.name} names {named:,} agents, but a sweep has {agents:,}."
        troubles.setdefault("more-names-than-agents", []).append(
            f"{text} Two spellings of one name count as two agents."
        )
    sweeps, is_listed = len(sizes) - (len(sizes) > 1 and sizes[-1] < whole), (answers.after != UNKNOWN).all()
    # Debates without a roster are seen by their discussants, as the published ones are.
    if roster is not None and is_listed and (has_society or run.protocol.name not in protocols.DEBATES):
        held = _populations(answers, roster.first_opinions)[: sweeps + 1]
        tallies = Tallies(_shares(held, run.scale), "exact")
    else:
        tallies = Tallies(_shares(np.split(answers.before[:, 0], np.cumsum(sizes))[:sweeps], run.scale), "discussants")
    return replace(run, conditions={"agents": agents}, tallies=tallies, answers=answers)


def _longest_excess(answers: Answers, sizes: list[int], named: int) -> int:
    """Return the run's size if its longest sweep has more rows than that, as after a resumed job, and otherwise 0."""
    if named:
        callers = np.unique(answers.agent[answers.sweep == np.argmax(sizes), 0])
        return named * (max(sizes) > named == len(callers))
    # Failed meetings shorten sweeps, and in a short run most sweeps may happen to lack as many.
    usual = min(multimode(sizes))
    alike = sizes.count(usual)
    return usual * (2 * alike > len(sizes) and max(sizes) > usual * (1 if alike > 3 else 1.2))


def _populations(answers: Answers, start: NDArray) -> list[NDArray]:
    """Return every agent's opinion at the start of each sweep, and after the last."""
    held, opinions = [], start.copy()
    for low, high in pairwise(np.searchsorted(answers.sweep, np.arange(answers.sweep[-1] + 2))):
        sweep = answers.take(slice(low, high))
        came_with = sweep.first_opinions(len(start))
        held.append(np.where(came_with == UNKNOWN, opinions, came_with))
        opinions, moved = held[-1].copy(), sweep.after != sweep.before
        opinions[sweep.agent[moved]] = sweep.after[moved]
    return [*held, opinions]


def _shares(populations: Sequence[NDArray], scale: Scale) -> NDArray:
    """Count the share of each opinion in each population."""
    counts = np.array([np.bincount(held[held != UNKNOWN], minlength=scale.size) for held in populations])
    return counts / counts.sum(axis=1, keepdims=True)
