"""Rows with one probe each, as discussions and, where the rows say who met when, as the societies that held those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError
from doxasim.importers import companions, tables
from doxasim.importers.companions import Companions
from doxasim.importers.forms import Form
from doxasim.importers.options import OTHER_SCALES, Found, Options
from doxasim.importers.tables import Sheet
from doxasim.records import derived
from doxasim.records.answers import UNKNOWN, Probes
from doxasim.records.run import Place, Roster, Run

_MOST_ROUNDS = 100


def read(
    main: Sheet, run: NDArray, stated: Mapping[str, dict[str, Any]], form: Form, beside: Companions, options: Options
) -> Found:
    """Make a discussion for each entry of `stated`, which has the conditions. `run` is each row's index into it."""
    protocol, scale, first = form.protocol, options.scale or form.protocol.usual.scale, options.start_round
    if not scale.ordered:
        raise InputError(f"The {protocol.name} protocol needs an ordered scale, and {scale} is none. Give --scale.")
    round_, seat = main.counts("round") - first, pd.Index(protocol.roles).get_indexer(main.rows["role"])
    main.refuse("round", (round_ < 0) | (round_ > _MOST_ROUNDS), f"from {first} to {first + _MOST_ROUNDS}")
    if earliest := round_.min():
        raise InputError(
            f"{main.path} has no round {first}, which is the opinion before the discussion. If round "
            f"{first + earliest} holds that, give --start-round {first + earliest}. If not, add them as round {first}."
        )
    if not (rounds := pd.Series(round_).groupby(run).max().to_numpy()).all():
        raise InputError(f"{main.path}: discussion {list(stated)[rounds.argmin()]} has no round after round {first}.")

    def spread(values: NDArray) -> NDArray:
        """Lay out a column by (discussion, round, seat), with NaN for absent rows."""
        laid_out = np.full((len(stated), rounds.max() + 1, protocol.seats), np.nan)
        laid_out[run, round_, seat] = values
        return laid_out

    def on_points(column: str) -> NDArray:
        """Read a column of opinions as values of the scale, with NaN for an empty cell."""
        indices = main.opinions(column, scale, OTHER_SCALES, optional=True)
        return np.where(indices == UNKNOWN, np.nan, scale.values[indices])

    # A number may lie between the scale's points.
    between = scale.low, scale.values[-1], f"on the scale {scale}{OTHER_SCALES}"
    opinion, greatest = (
        spread(on_points("opinion") if scale.words else main.numbers("opinion", *between)),
        np.log(scale.size),
    )
    entropy = spread(main.numbers("entropy", 0, greatest + 1e-3, f"an entropy in nats, up to {greatest:.2f}"))
    options.note_used(scale, scale.point(opinion[np.isfinite(opinion)]))
    runs, keys = [], [f"{role}_level" for role in protocol.roles]
    for index, (own, levels) in enumerate(zip(stated.values(), spread(on_points("level"))[:, 0].tolist(), strict=True)):
        probes = Probes(opinion[index, : rounds[index] + 1], entropy[index, : rounds[index] + 1])
        runs.append(
            Run("", protocol, scale, {"framing": "plain"} | own | dict(zip(keys, levels, strict=True)), probes=probes)
        )

    is_society = {"sweep", "agent"} <= set(main.rows) and "sweep" in runs[0].conditions
    if not is_society and not beside.sheets.keys() - {"runs"}:
        return Found(runs)
    tables.require_columns(
        *main, ["agent", *["sweep"] * ("edges" in beside.sheets)], " It must say who met whom, and when."
    )
    _, seated, which = np.unique(run * protocol.seats + seat, return_index=True, return_inverse=True)
    names = main.rows["agent"].to_numpy(str)
    main.refuse("agent", (names == "") | (names != names[seated][which]), "the name of the one agent in this role")
    main.refuse("role", (np.bincount(run[seated]) < protocol.seats)[run], "one of two that the discussion lists")
    seats = main.take(seated)
    if (listed := beside.require_listed(seats, ["agent"])) is not None:
        everyone = beside.described(beside.sheets["agents"])
        # In a society, `start` is where an agent began the run, and not each of its discussions.
        everyone = everyone._replace(start=np.full_like(everyone.start, UNKNOWN)) if is_society else everyone
        pairs = progress.each("Reading the agents", listed.reshape(len(runs), -1).tolist())
        runs = [replace(one, roster=everyone.take(pair)) for one, pair in zip(runs, pairs, strict=True)]
    return _in_societies(runs, seats, beside) if is_society else Found(runs)


def _in_societies(runs: list[Run], seats: Sheet, beside: Companions) -> Found:
    """Gather discussions into societies. `seats` has one row for each discussion and role, in their order."""
    sweep, names = seats.counts("sweep")[::2], seats.rows["agent"].to_numpy(str).reshape(-1, 2)
    which, labels = pd.factorize(seats.rows["run"][::2] if "run" in seats.rows else np.full(len(runs), seats.stem))
    societies = {}
    for number, name in enumerate(labels):
        held = np.flatnonzero(which == number)
        held = held[np.argsort(sweep[held], kind="stable")]
        agent, present = pd.factorize(names[held].ravel())
        roster, first = beside.roster(name, present), sweep[held[0]]
        tie = beside.ties(name, roster, first - 1, sweep[held[-1]])
        companions.require_linked(seats.take(2 * held + 1), ["agent"] * 2, agent.reshape(-1, 2), tie)
        for index, pair in zip(held, agent.reshape(-1, 2).tolist(), strict=True):
            own = {"repeat": number} | {
                key: x for key, x in runs[index].conditions.items() if key not in ("run", "sweep")
            }
            runs[index] = replace(runs[index], conditions=own, place=Place(number, sweep[index] - first, *pair))
        talks = [runs[index] for index in held]
        opinions = _course(name, talks, roster)
        roster = roster._replace(start=talks[0].scale.point(opinions[0]))
        societies[number] = Run(
            name, talks[0].protocol, talks[0].scale, {}, roster=roster, ties=tie, probes=Probes(opinions)
        )
    return Found(runs, societies)


def _course(name: str, talks: Sequence[Run], roster: Roster) -> NDArray:
    """Return every agent's opinion by (sweep, agent). Only a discussion's caller keeps its last opinion."""
    places = [talk.place for talk in talks if talk.place]
    opinions, first = np.full((places[-1].sweep + 2, len(roster.name)), np.nan), roster.first_opinions
    for talk, place in zip(reversed(talks), reversed(places), strict=True):
        assert talk.probes is not None
        opinions[0, [place.agent, place.other]] = derived.levels(talk)
        opinions[place.sweep + 1, place.agent] = talk.probes.opinion[-1, 0]
    opinions[0] = np.where(first == UNKNOWN, opinions[0], talks[0].scale.values[first])
    opinions[1:, roster.committed != UNKNOWN] = np.nan
    if np.isnan(opinions[0]).any():
        agent = roster.name[np.isnan(opinions[0]).argmax()]
        raise InputError(
            f"The agent {agent} of the run {name} has no first opinion. Give its `start` in the table `agents`."
        )
    return pd.DataFrame(opinions).ffill().to_numpy()
