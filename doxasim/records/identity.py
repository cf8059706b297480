"""Which *units*, that is runs or discussions, a fit has seen, told by what they hold and where they come from.

A unit *matches* a known one if both look the same and nothing tells them apart. That settles it for a *distinctive*
unit, which chance would not make twice. A plain one, such as a discussion in which nobody moved, recurs in any batch.
It counts as fitted only where its batch shows itself a copy, and each known unit then accounts for one such unit.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.notices import Notice
from doxasim.records import dyads, fingerprints, origins
from doxasim.records.experiments import Experiment

# Two runs follow one course by chance about once in 2 ** this many tries.
_TELLING_BITS = 20


class Signs(NamedTuple):
    """The provenance and finer hashes that can tell apart two runs with equal `look` hashes. Unknown is empty."""

    collection: str = ""
    prompt: str = ""
    wording: str = ""
    moves: str = ""

    def contradict(self, other: "Signs") -> bool:
        """Say whether any sign that both units have differs between them."""
        pairs = [(self.collection, other.collection), (self.wording, other.wording)]
        # A collection's hash covers its templates, whatever a user has called the prompt since.
        if not (self.collection and other.collection):
            pairs.append((self.prompt, other.prompt))
        pairs += zip(self.moves.split("/"), other.moves.split("/"), strict=False)
        return any(ours and theirs and ours != theirs for ours, theirs in pairs)


class Trace(NamedTuple):
    """The hashes and labels that a fit stores for one run or discussion, to recognise it in other data."""

    look: str
    """A run's pattern, or the hash of a discussion's opinions."""
    pattern: str
    batch: str = ""
    topic: str = ""
    framing: str = ""
    levels: str = ""
    repeat: str = ""
    signs: Signs = Signs()
    fitted: bool = True


# Ways to pair plain units that look the same, the surest first. The first three hold within one batch.
_PAIRINGS: Sequence[Callable[[Trace], tuple[str, ...]]] = (
    lambda unit: (unit.topic, unit.framing, unit.levels, unit.repeat, unit.batch, unit.pattern),
    lambda unit: (unit.topic, unit.framing, unit.levels, unit.repeat),
    lambda unit: (unit.framing, unit.levels, unit.repeat, unit.batch, unit.pattern),
    lambda unit: (unit.framing, unit.levels, unit.repeat),
    lambda unit: (unit.topic, unit.framing),
    lambda unit: (),
)
_EXACT_PAIRINGS = 3


def traces(data: Experiment, fitted: bool = True) -> list[Trace]:
    """Return the trace of each unit of some data, or of what a fit kept of them."""
    stated = data.conditions.reindex(columns=["topic", "framing", "repeat", "prompt", *dyads.LEVEL_KEYS])
    patterns, found = data.patterns.tolist(), []
    if data.protocol.memory.lasts_rounds:
        looks, moves = data.stored["opinions_hash"].values.tolist(), [""] * len(data)
    else:
        looks, moves = patterns, data.stored["moves_hash"].values.tolist()
    rows, sources = stated.astype(object).fillna("").itertuples(index=False), origins.from_variables(data.stored)
    for look, pattern, moved, origin, row in zip(looks, patterns, moves, sources, rows, strict=True):
        topic, framing, repeat, prompt, *levels = row
        signs = Signs(origin.collection, prompt, origin.wording, moved)
        found.append(Trace(look, pattern, origin.batch, topic, framing, ",".join(levels), repeat, signs, fitted))
    return found


def to_dataset(known: Sequence[Trace]) -> xr.Dataset:
    """Return traces in the form in which a fit stores them."""
    rows = [trace._asdict() | trace.signs._asdict() for trace in known]
    names = [name for name in rows[0] if name != "signs"]
    return xr.Dataset({name: ("unit", np.array([row[name] for row in rows])) for name in names})


def from_dataset(stored: xr.Dataset) -> list[Trace]:
    """Read the traces that a fit has stored."""
    known = []
    for row in stored.to_dataframe().to_dict("records"):
        signs = Signs(*(row.pop(name) for name in Signs._fields))
        known.append(Trace(**row, signs=signs))
    return known


def recognise(known: Sequence[Trace], data: Experiment) -> tuple[NDArray, list[Notice]]:
    """Mark the runs of `data` that were used in fitting. Also return a notice of any that only resemble those."""
    given = traces(data)
    looks_fitted = _matches(given, [trace for trace in known if trace.fitted])
    distinctive = np.array([fingerprints.is_distinctive(run) for run in data.listed])
    seen = looks_fitted & distinctive

    matched = _matches(given, known)
    in_copy = _in_copies(given, known, matched, seen)
    batches = {trace.batch for trace in known} - {""}
    in_known_batch = np.array([trace.batch in batches for trace in given])
    plain = matched & ~distinctive
    partners = _paired(given, known, exactly=plain & (in_copy | in_known_batch), loosely=plain & in_copy)
    for index, partner in partners.items():
        seen[index] = partner.fitted

    # What a known batch did not give to the fit is no surprise, however it looks.
    alike = int((looks_fitted & ~seen & ~in_known_batch & ~in_copy).sum())
    text = (
        f"{alike:,} of these {len(given):,} {data.unit}s look just like fitted ones, as happens where few agents move. "
        "Nothing shows that their batch is a copy, so they count as new."
    )
    return seen, [Notice("look-alikes", text)] if alike else []


def _matches(given: Sequence[Trace], known: Iterable[Trace]) -> NDArray:
    """Mark the given traces that have the `look` hash of a known trace, and no sign that contradicts it."""
    signs = defaultdict[str, set[Signs]](set)
    for trace in known:
        signs[trace.look].add(trace.signs)
    return np.array([any(not unit.signs.contradict(other) for other in signs[unit.look]) for unit in given])


def _in_copies(given: Sequence[Trace], known: Sequence[Trace], matched: NDArray, proven: NDArray) -> NDArray:
    """Mark the given units that lie in a copy of fitted data. `proven` marks the distinctive ones that were fitted."""
    fitted = Counter(trace.look for trace in known if trace.fitted)
    held_out = Counter(trace.look for trace in known if not trace.fitted)
    known_batches = {trace.batch for trace in known} - {""}
    by_batch = defaultdict[str, list[int]](list)
    for index, unit in enumerate(given):
        by_batch[unit.batch].append(index)

    in_copy = np.zeros(len(given), dtype=bool)
    for batch, rows in by_batch.items():
        looks = Counter(given[index].look for index in rows if matched[index])
        if fitted <= looks:
            in_copy[rows] = True
        elif batch in known_batches:
            # Its units can be paired exactly. One that cannot is another of the batch, such as a later repeat.
            continue
        elif matched[rows].all() and looks <= fitted + held_out:
            in_copy[rows] = looks <= fitted or not looks <= held_out
        else:
            copied = {(given[index].topic, given[index].framing) for index in rows if proven[index]}
            in_copy[rows] = [(given[index].topic, given[index].framing) in copied for index in rows]
    return in_copy


def _paired(given: Sequence[Trace], known: Sequence[Trace], exactly: NDArray, loosely: NDArray) -> dict[int, Trace]:
    """Pair given units with known ones that match them, each known one at most once and the fitted ones first."""
    free = dict(enumerate(sorted(known, key=lambda trace: not trace.fitted)))
    partners: dict[int, Trace] = {}
    for rank, key in enumerate(_PAIRINGS):
        waiting = defaultdict[tuple[str, ...], deque[int]](deque)
        for number, trace in free.items():
            waiting[trace.look, *key(trace)].append(number)
        for index in np.flatnonzero(exactly if rank < _EXACT_PAIRINGS else loosely).tolist():
            unit = given[index]
            queue = waiting[unit.look, *key(unit)]
            found = next((number for number in queue if not unit.signs.contradict(free[number].signs)), None)
            if found is not None and index not in partners:
                queue.remove(found)
                partners[index] = free.pop(found)
    return partners


def overlapping(known: Experiment, data: Experiment) -> NDArray:
    """Mark the runs whose population follows a known run's exactly, as after a burn-in has been cut off."""
    courses = [course for course in _courses(known) if len(course)]
    return np.array(
        [any(_begins_within(one, other) or _begins_within(other, one) for other in courses) for one in _courses(data)]
    )


def _courses(data: Experiment) -> list[NDArray]:
    """Return each run's count of agents by (sweep, opinion). It is empty if the run states no size."""
    counts = [(run.tallies.shares * run.conditions.get("agents", np.nan)).round() for run in data.listed]
    return [run[np.isfinite(run).all(axis=1)] for run in counts]


def _begins_within(later: NDArray, earlier: NDArray) -> bool:
    """Say whether the trajectory `later` repeats a part of `earlier`, with too many changes to be a coincidence."""
    for first in np.flatnonzero((earlier == later[0]).all(axis=1)) if len(later) and len(earlier) else ():
        shared = earlier[first : first + len(later)]
        # In each sweep, the largest change follows from the others.
        changes = np.sort(np.abs(np.diff(shared, axis=0)), axis=1)[:, :-1]
        if np.array_equal(shared, later[: len(shared)]) and np.log2(1 + 2 * changes).sum() >= _TELLING_BITS:
            return True
    return False
