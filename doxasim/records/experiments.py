"""The data of an experiment under any protocol: its runs, each with its agents, their ties and what was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.protocols import Protocol
from doxasim.records import chance, conditions, dyads, files, origins, panels, run_datasets, societies, ties, units
from doxasim.records import runs as stored_runs
from doxasim.records.answers import UNKNOWN, Answers, Probes, Tallies
from doxasim.records.origins import Origin
from doxasim.records.ties import Ties
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale


class Roster(NamedTuple):
    """The agents of one run. Each field has one entry for each agent, and opinions are indices on the scale."""

    name: NDArray
    start: NDArray
    """The opinion that it started with or was assigned. It is `UNKNOWN` for an agent without a past."""
    committed: NDArray
    """The opinion that it always gives, or `UNKNOWN`."""
    group: NDArray
    traits: pd.DataFrame
    """One column of text for each trait."""

    @classmethod
    def numbered(cls, start: NDArray, group: NDArray | None = None) -> "Roster":
        """Make the roster of free agents who have neither names nor traits."""
        agents = np.arange(len(start))
        group = 0 * agents if group is None else group
        return cls(agents.astype(str), start, np.full(len(start), UNKNOWN), group, pd.DataFrame(index=agents))


@dataclass(frozen=True)
class Run:
    """One society from start to end, one discussion, or one batch of meetings that belong to no society."""

    name: str
    protocol: Protocol
    scale: Scale
    conditions: dict[str, Any]
    tallies: Tallies
    answers: Answers | None = None
    """None if the source only counts them, or if a fit kept only the run's shares."""
    roster: Roster | None = None
    """None if the source does not tell the agents apart."""
    ties: Mapping[str, NDArray] | None = None
    """The columns `sweep`, `source`, `target`, `directed` and perhaps `weight`. None if no graph is listed."""
    probes: Probes | None = None
    origin: Origin = field(default_factory=Origin)
    pattern: str = ""
    """A hash of what happened in it, which also seeds its forecasts."""

    @property
    def grid(self) -> Grid:
        return self.protocol.grid(self.scale)

    @property
    def scripted(self) -> bool:
        """Whether its agents were given their pasts, so that the run did not take its own course."""
        return self.conditions.get(societies.SCRIPTED) is True

    def opinions(self) -> NDArray:
        """Return each agent's latest answer by (sweep, agent), from the start on. It is `UNKNOWN` before its first."""
        assert self.roster is not None
        start = np.where(self.roster.committed == UNKNOWN, self.roster.start, self.roster.committed)
        held = np.full((max(len(self.tallies.shares), 1), len(start)), np.nan)
        held[0] = np.where(start == UNKNOWN, np.nan, start)
        if (answers := self.answers) is not None and answers.names_agents:
            given = (answers.after != UNKNOWN) & ((answers.sweep >= 0) & (answers.sweep < len(held) - 1))[:, None]
            held[answers.sweep[np.nonzero(given)[0]] + 1, answers.agent[given]] = answers.after[given]
        return pd.DataFrame(held).ffill().fillna(UNKNOWN).to_numpy(int)

    def ties_by_sweep(self) -> list[Ties] | None:
        """Return the ties at the start, and those along which each sweep's answers were given."""
        return None if self.ties is None else ties.by_sweep(self.ties, max(len(self.tallies.shares), 1))


@dataclass(frozen=True)
class Experiment:
    """Runs of one protocol on one scale. They are the *units* that are fitted or held out whole."""

    stored: xr.Dataset
    """The form in which users see and store the data. Only `records` may look into it."""
    protocol: Protocol

    @classmethod
    def load(cls, source: files.PathLike | xr.Dataset | Self, where: conditions.Filters | None = None) -> Self:
        """Open stored data, and keep the runs whose conditions meet the filters."""
        if isinstance(source, Experiment):
            return cls.load(source.stored, where) if where else source
        stored = units.load(source, where)
        return cls(stored, units.protocol_of(stored))

    @classmethod
    def kept_by_fit(cls, training: xr.Dataset, protocol: Protocol) -> Self:
        """Open what a fit kept of its data: each run's conditions and shares, and the probes of discussions."""
        return cls(training.assign_attrs(kind=protocol.usual.kind), protocol)

    def __len__(self) -> int:
        return self.stored.sizes[self.protocol.usual.unit]

    @cached_property
    def scale(self) -> Scale:
        return files.scale_of(self.stored)

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """Each run's conditions as text, with "" where it states none."""
        return units.table(self.stored)

    @cached_property
    def runs(self) -> list[Run]:
        if self.protocol.memory.lasts_rounds:
            return _discussions(self.stored, self.protocol)
        return _runs(self.stored, self.protocol)

    @cached_property
    def societies(self) -> list[Run]:
        """The societies in which the discussions were held, if they were. Each has its shares, roster and ties."""
        return _societies(self.stored, self.protocol) if {"society", "discussion"} <= set(self.stored.dims) else []

    def take(self, chosen: NDArray) -> Self:
        """Return the runs that a mask marks."""
        return type(self)(units.take(self.stored, chosen), self.protocol)

    def with_runs(self, runs: Sequence[Run]) -> Self:
        """Return the same experiment with each run changed, as when some of its answers are held out."""
        changed = type(self)(self.stored, self.protocol)
        vars(changed)["runs"] = list(runs)
        return changed

    def to_keep(self) -> xr.Dataset:
        """Return what a fit keeps of its data, which is enough to know the runs again and to replay them."""
        return (
            dyads.essentials(self.stored) if self.protocol.memory.lasts_rounds else run_datasets.essentials(self.stored)
        )


def joined_answers(runs: Sequence[Run]) -> tuple[Answers, NDArray]:
    """Return the answers of all runs end to end, with agents numbered through them, and the run of each meeting."""
    listed = [run.answers for run in runs if run.answers is not None]
    assert len(listed) == len(runs)
    sizes = [0 if run.roster is None else len(run.roster.name) for run in runs]
    return Answers.joined(listed, sizes), np.repeat(np.arange(len(runs)), [len(one.sweep) for one in listed])


def _runs(stored: xr.Dataset, protocol: Protocol) -> list[Run]:
    runs = []
    for index, old in enumerate(run_datasets.from_dataset(stored)):
        kept = "average_shares" in stored
        average = stored["average_shares"].values[index] if kept else old.average_shares
        tallies = Tallies(old.shares, old.states, average, getattr(old, "tally", None))
        answers = roster = tie = None
        if isinstance(old, stored_runs.SocietyRun):
            person, tie = old.tables.person, old.tables.tie
            named = {
                key.removeprefix(societies.TRAIT): person[key] for key in person if key.startswith(societies.TRAIT)
            }
            traits = pd.DataFrame(named, index=range(old.tables.agents), dtype=object)
            start = person["start"] if old.log is not None else panels.opinions(old)[0]
            roster = Roster(person["name"], start, person["committed"], np.zeros(len(start), int), traits)
            answers = _of_view(old) if old.log is None else _of_game(old)
        elif not kept and (old.log is not None or getattr(old, "discussant_steps", "") == "observed"):
            log = old.listed()
            new = np.ones(len(log.sweep), bool)
            if chance.of(old.conditions) == chance.FROZEN:
                tally = getattr(old, "tally", None) if old.log is None else None
                repeated = None if tally is None else np.repeat(tally["repeated"].to_numpy() == 1, tally["count"])
                new = chance.earlier(log) < 0 if repeated is None else ~repeated
            evidence = new[:, None] & (log.after != UNKNOWN) & np.isin(range(protocol.seats), protocol.mover_seats)
            answers = Answers(log.sweep, log.agent, log.before, log.after, evidence, log.neighbourhood)
            if log.names_agents:
                from doxasim.records import meetings

                roster = Roster.numbered(meetings.first_opinions(log))
        if old.graph is not None:
            roster, tie = Roster.numbered(old.graph.opinions, old.graph.group), _lasting(*old.graph.edges)
        pattern = str(stored["pattern"].values[index])
        runs.append(
            Run(old.name, protocol, old.scale, old.conditions, tallies, answers, roster, tie, None, old.origin, pattern)
        )
    return runs


def _lasting(source: NDArray, target: NDArray) -> dict[str, NDArray]:
    return {"sweep": np.full(len(source), UNKNOWN), "source": source, "target": target, "directed": 0 * source}


def _of_game(old: stored_runs.SocietyRun) -> Answers:
    log, person = old.listed(), old.tables.person
    chances = person["chances"][log.agent] if "chances" in person else None
    return Answers(log.sweep, log.agent, log.before, log.after, old.spoke_freely, log.neighbourhood, None, chances)


def _of_view(old: stored_runs.SocietyRun) -> Answers:
    panel = panels.of(old)
    sweep, agent = np.nonzero(panels.answered(old)[1:])
    before = panels.opinions(old)[sweep, agent]
    seated = (field[:, None] for field in (agent, before, panel.after[sweep, agent], panel.evidence[sweep, agent]))
    chances = panel.chances[sweep, agent][:, None] if "chances" in (old.tables.held or ()) else None
    return Answers(sweep, *seated, np.full(len(sweep), UNKNOWN), panel.heard[sweep, agent], chances)  # type: ignore[call-arg]


def _discussions(stored: xr.Dataset, protocol: Protocol) -> list[Run]:
    scale = files.scale_of(stored)
    grid, stated, sources = (
        protocol.grid(scale),
        conditions.table(stored, "discussion"),
        origins.of_units(stored, "discussion"),
    )
    listed = "opinion" in stored
    opinion, entropy = (stored[name].values if listed else None for name in ("opinion", "entropy"))
    levels = dyads.levels(stored) - scale.low if listed else None
    complete, rounds, patterns = (stored[name].values for name in ("complete", "rounds", "pattern"))
    tallies, pair, runs = Tallies(np.empty((0, grid.size))), Roster.numbered(np.zeros(2, int)), []
    for index, (name, row) in enumerate(zip(stated.index, stated.to_dict("records"), strict=True)):
        answers = roster = probes = None
        if opinion is not None and entropy is not None and levels is not None:
            length = rounds[index]
            probes = Probes(opinion[index, : length + 1], entropy[index, : length + 1])
            known = np.isfinite(probes.opinion)
            points = np.where(known, grid.point_of(grid.to_axis(np.where(known, probes.opinion, scale.low))), UNKNOWN)
            evidence, agent = np.full((length, 2), complete[index]), np.tile([0, 1], (length, 1))
            answers = Answers(np.arange(length), agent, points[:-1], points[1:], evidence, np.full(length, UNKNOWN))
            roster = pair._replace(start=levels[index])
        own = {key: value for key, value in row.items() if value is not None}
        runs.append(
            Run(
                str(name),
                protocol,
                scale,
                own,
                tallies,
                answers,
                roster,
                None,
                probes,
                sources[index],
                str(patterns[index]),
            )
        )
    return runs


def _societies(stored: xr.Dataset, protocol: Protocol) -> list[Run]:
    scale, found = files.scale_of(stored), []
    grid, stated = protocol.grid(scale), conditions.table(stored, "discussion")
    for index in np.unique(stored["repeat"]).astype(int):
        opinions, rows = stored["society_opinions"].values[index], stated[stored["repeat"].values == index]
        shares = (grid.point_of(grid.to_axis(opinions))[..., None] == np.arange(grid.size)).mean(axis=1)
        group = stored["society_groups"].values[index] if "society_groups" in stored else None
        tie = (
            _lasting(*(ends[ends >= 0] for ends in stored["society_edges"].values[index]))
            if group is not None
            else None
        )
        talking = opinions.shape[1] if tie is None else len(np.union1d(tie["source"], tie["target"]))
        if len(rows) == talking * (len(opinions) - 1):
            own = {
                key: values.iloc[0]
                for key, values in rows.items()
                if key not in dyads.LEVEL_KEYS and values.nunique() == 1
            }
            own["rounds"] = int(stored["rounds"].max())
            roster = Roster.numbered(dyads.nearest_stance(opinions[0]) - scale.low, group)
            tallies, pattern = Tallies(shares, "exact", shares.mean(axis=0)), files.fingerprint(opinions)
            found.append(Run(f"run{index}", protocol, scale, own, tallies, None, roster, tie, pattern=pattern))
    return found
