"""Every answer in some data beside its situation, in one plain form that needs no law."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.records import dyads, files, panels, run_datasets, societies, units
from doxasim.records.debates import UNKNOWN, Seen
from doxasim.records.runs import DebateRun, Run, SocietyRun

_LONGEST_MEMORY = 10


class Situations(NamedTuple):
    """The first axis of each field is the answer."""

    unit: NDArray
    """The position of its run or discussion in the data."""
    own: NDArray
    heard: NDArray
    """The opinion that the agent heard most, or last."""
    details: NDArray
    """(answer, detail): whole numbers that say what else the agent saw, from the most telling to the least."""
    answer: NDArray
    """(answer, opinion): 1 at the opinion that was given, or the model's probabilities where they are known."""
    times: NDArray
    """How often this happened."""


def from_data(data: xr.Dataset) -> Situations:
    protocol = units.protocol_of(data)
    if protocol.has_rounds:
        return _in_discussions(data)
    parts = [_in_run(run, protocol.mover_seats) for run in run_datasets.from_dataset(data)]
    return _joined([part._replace(unit=np.full(len(part.own), unit)) for unit, part in enumerate(parts)])


def _in_run(run: Run, movers: tuple[int, ...]) -> Situations:
    if isinstance(run, SocietyRun):
        return _in_view(run) if run.log is None else _in_game(run)
    if isinstance(run, DebateRun) and run.log is None:
        return _in_tally(run)
    log, parts = run.listed(), []
    for seat in movers:
        listed = log.take(log.after[:, seat] != UNKNOWN)
        others = np.delete(listed.before, seat, axis=1)
        details = [np.full(len(others), seat), listed.after[:, :seat], others[:, 1:], listed.neighbourhood]
        parts.append(_single(run, listed.before[:, seat], others[:, 0], details, listed.after[:, seat]))
    return _joined(parts)


def _joined(parts: list[Situations]) -> Situations:
    widest = max(part.details.shape[1] for part in parts)
    padded = [one._replace(details=np.pad(one.details, [(0, 0), (0, widest - one.details.shape[1])])) for one in parts]
    return Situations(*map(np.concatenate, zip(*padded, strict=True)))


def _single(run: Run, own: NDArray, heard: NDArray, details: list[NDArray], after: NDArray) -> Situations:
    answer = np.eye(run.scale.size, dtype=np.float32)[after]
    return Situations(np.zeros(len(own)), own, heard, np.column_stack(details), answer, np.ones(len(own)))


def _in_tally(run: DebateRun) -> Situations:
    """The discussants' steps. A label counts as the step that it names, beside other labels only."""
    tally = run.tally[run.tally["repeated"] != 1]
    own, other, seen = (tally[name].to_numpy() for name in ("discussant", "opponent", "discussant_step"))
    pull = np.isin(seen, [Seen.TOWARD, Seen.LABEL_ACCEPT]) * 1 - np.isin(seen, [Seen.AWAY, Seen.LABEL_REJECT])
    listing = np.full(len(own), ["observed", "toward only", "labels"].index(run.discussant_steps))
    details = [-listing, tally["neighbourhood"].to_numpy()]
    return _single(run, own, other, details, steps.move(run.scale, own, other, pull))._replace(
        times=tally["count"].to_numpy(float)
    )


def _in_game(run: SocietyRun) -> Situations:
    log, person, free = run.listed(), run.tables.person, run.spoke_freely.ravel()
    speaker = log.agent.ravel()
    spoken = pd.DataFrame({"said": log.after.ravel(), "heard": log.after[:, ::-1].ravel()}).groupby(speaker)
    length = min(int(run.conditions.get("memory", 1)), _LONGEST_MEMORY)
    past = np.hstack([spoken.shift(lag + 1).to_numpy() for lag in range(max(length, 1))])
    past = np.where(np.isnan(past), person["start"][speaker, None], past).astype(int)[free]
    found = _single(run, past[:, 0], past[:, 1], [past[:, 2:]], log.after.ravel()[free])
    return _with_chances(found, person["chances"][speaker[free]]) if "chances" in person else found


def _in_view(run: SocietyRun) -> Situations:
    panel = panels.of(run)
    sweep, agent = np.nonzero(panel.evidence)
    heard = panel.heard[sweep, agent]
    shares = heard / np.maximum(heard.sum(axis=1, keepdims=True), 1e-9)
    # Hashes of the labels, so that a trait's value is the same number in every run.
    traits = [
        pd.util.hash_array(np.asarray(labels, dtype=object)).astype(np.int32)[agent]
        for name, labels in sorted(run.tables.person.items())
        if name.startswith(societies.TRAIT)
    ]
    earlier = panel.own[np.maximum(sweep - 1, 0), agent]
    details = [np.rint(3 * shares).astype(int), *traits, np.rint(heard).astype(int), earlier, panel.own[0, agent]]
    most = np.where(heard.any(axis=1), heard.argmax(axis=1), UNKNOWN)
    found = _single(run, panel.own[sweep, agent], most, details, panel.after[sweep, agent])
    return _with_chances(found, panel.chances[sweep, agent]) if run.origin.collection else found


def _with_chances(found: Situations, chances: NDArray) -> Situations:
    known = (chances.sum(axis=1) > 0)[:, None]
    return found._replace(answer=np.where(known, chances, found.answer).astype(np.float32))


def _in_discussions(data: xr.Dataset) -> Situations:
    """An opinion between two points of the scale is shared out between them."""
    scale = files.scale_of(data)
    opinion = data["opinion"].values - scale.low
    listed = np.isfinite(opinion[:, 1:]) & np.isfinite(opinion[:, :-1]).all(axis=2, keepdims=True)
    unit, round_, role = np.nonzero(listed & data["complete"].values[:, None, None])
    own, other = opinion[unit, round_, role], opinion[unit, round_, 1 - role]
    details = np.column_stack([np.minimum(round_, 2), role, dyads.levels(data)[unit, role], np.rint(4 * own)])
    answer = np.maximum(0, 1 - np.abs(opinion[unit, round_ + 1, role, None] - np.arange(scale.size)))
    own, other = dyads.nearest_stance(own), dyads.nearest_stance(other)
    return Situations(unit, own, other, details.astype(int), answer.astype(np.float32), np.ones(len(unit)))
