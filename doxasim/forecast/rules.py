"""From fits to the rule that the engine runs. The path is chosen by what their laws offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate import tie_changes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.errors import InputError, require_choice
from doxasim.laws.discussions import free_runs, starts
from doxasim.laws.discussions.starts import Subject
from doxasim.protocols import Protocol
from doxasim.protocols.steps import Neighbourhood, Outcome
from doxasim.records.chance import FROZEN
from doxasim.records.conditions import show
from doxasim.records.experiments import Run
from doxasim.society import real_runs
from doxasim.society.scenario import Scenario
from doxasim.surrogate import landings, memories
from doxasim.surrogate.behaviour import Symmetric
from doxasim.surrogate.lanes import plan
from doxasim.surrogate.readings import Listed
from doxasim.surrogate.rules import Discussed, General, Reading, Remembering, Rule, Tabulated

_TINY = 1e-14


@dataclass(frozen=True)
class Setting:
    """The laws that a population follows. Making one checks that they can run together."""

    fits: Sequence[Fit]
    """The main fit, and then any that share the population with it."""
    protocol: Protocol
    subject: Subject | None = None
    """What is discussed, under a protocol with rounds."""
    rounds: int | None = None
    """Of each discussion, if not as many as were fitted."""
    symmetric: bool = False
    without: Sequence[str] = ()
    chance: str | None = None
    """If not the main fit's."""
    cast: Cast | None = None
    """Under the view protocol, as are the next three."""
    reads: int | None = None
    fixed_ties: bool = False
    recommender: float | None = None
    untuned: bool = False
    """Whether the general path is taken, which is set where the fits have no table in common. Each path spends its
    random numbers in its own way, so `replace` keeps this: a plain forecast then shares its what-if's luck."""

    def __post_init__(self) -> None:
        main, *others = self.fits
        for other in others:
            main.scale.require_same(other.scale, "The fit", "the one that it is mixed with")
            if (other.protocol.kind, other.protocol.roles) != (main.protocol.kind, main.protocol.roles):
                raise InputError(
                    f"A fit of the {main.protocol.name} protocol and one of the {other.protocol.name} protocol "
                    "cannot share a population."
                )
        for fit in self.fits:
            fit.law.require_suits(self.protocol)
            if self.subject:
                starts.require_seen(fit.constants, self.subject)
            if self.without and not fit.law.terms:
                raise InputError(f"--without needs a law with separate terms, and the {fit.law.name} law has none.")
            for term in self.without:
                require_choice("term", term, fit.law.terms)
        if self.chance == FROZEN and self.protocol.is_game:
            raise InputError("Frozen chance belongs to two agents at two opinions, which a game's players do not see.")
        if (self.fixed_ties or self.recommender is not None) and not main.rewires:
            raise InputError("--fixed-ties and --recommender need a fit of runs in which the ties changed.")
        if self.symmetric and not main.scale.ordered and main.scale.size > 2:
            raise InputError(f"--symmetric mirrors the scale, and the choices {main.scale} have no mirror image.")
        if not (self._listed_memory or self._lands_alone or self._offer_tables):
            object.__setattr__(self, "untuned", True)

    @property
    def _offer_tables(self) -> bool:
        return all(fit.law.offers_tables(fit) for fit in self.fits)

    @property
    def tabulated(self) -> bool:
        return not self.untuned

    @property
    def _lands_alone(self) -> bool:
        fit, *others = self.fits
        if others or self.symmetric or not (fit.law.lands_alone and self.protocol.is_debate):
            return False
        return landings.can_be_listed(fit.law.behaviour(fit, Draws(1, 0))[0], fit.grid)

    @property
    def _listed_memory(self) -> int:
        first, *others = (fit.law.listed_memory(fit) for fit in self.fits)
        return first if set(others) <= {first} else 0

    @property
    def frozen(self) -> bool:
        return (self.chance or self.fits[0].chance) == FROZEN and not self.protocol.is_game

    def has_lanes(self, scenario: Scenario, order: str) -> bool:
        fit, *others = self.fits
        if self.protocol.reads:
            listed = fit.law.offers_reading(fit) and not (others or self.symmetric or fit.rewires)
            return listed and plan.can_share(scenario, aware=False, reads=True)
        if order == "blocked" or not (self.subject or self.tabulated):
            return False
        return plan.can_share(scenario, self._offer_tables and self._tabulated(Draws(1, 0)).aware, reads=False)

    def rule(self, draws: Draws, in_lanes: bool = False) -> Rule:
        fit = self.fits[0]
        if in_lanes and self.cast:
            most = int(fit.tree.attrs["most_neighbours"])
            return Listed(fit.law.reading_table(fit, draws, self.cast), fit.grid, self.frozen, most)
        if self.subject:
            return self._discussed(self.subject, draws)
        if self.untuned:
            return self.general(draws)
        if self._listed_memory:
            return self._remembering(draws)
        return landings.of(self.general(draws)) if self._lands_alone else self._tabulated(draws)

    def general(self, draws: Draws) -> General:
        cast, main = self.cast, self.fits[0]
        each = [fit.law.behaviour(fit, draws, cast or NOBODY) for fit in self.fits]
        behaviours, params = zip(*each, strict=True)
        if self.symmetric:
            behaviours = tuple(map(Symmetric, behaviours))
        if not self.protocol.reads:
            return General(params, behaviours, self.protocol, main.grid, self.frozen)
        rewiring = tie_changes.of_fit(main, draws, self.recommender)
        if rewiring and self.fixed_ties:
            rewiring = replace(rewiring, drop=0 * rewiring.drop)
        most = min(int(fit.tree.attrs["most_neighbours"]) for fit in self.fits)
        return Reading(params, behaviours, self.protocol, main.grid, self.frozen, rewiring, self.reads, most)

    def _tabulated(self, draws: Draws) -> Tabulated:
        each = [fit.law.outcome_tables(fit, draws) for fit in self.fits]
        tables = mixed_tables(each) if len(each) > 1 else each[0]
        if self.symmetric:
            tables = (tables + tables[..., ::-1, ::-1, :]) / 2
        rule = Tabulated.of(tables, self.protocol, self.fits[0].scale, self.frozen)
        return replace(rule, aware_laws=tuple(one.shape[-4] == len(Neighbourhood) for one in each))

    def _remembering(self, draws: Draws) -> Remembering:
        scale, length = self.fits[0].scale, self._listed_memory
        tables = np.stack([fit.law.memory_tables(fit, draws) for fit in self.fits], axis=1)
        if self.symmetric:
            every = memories.every(scale.size, length)
            mirrored = memories.number(np.where(every == memories.EMPTY, every, scale.top - every), scale.size)
            tables = (tables + tables[:, :, mirrored, ::-1]) / 2
        return Remembering.of(tables, scale, length)

    def _discussed(self, subject: Subject, draws: Draws) -> Discussed:
        grid = self.fits[0].grid
        ends = np.stack([free_runs.ends(fit, subject, draws, self.without, self.rounds) for fit in self.fits], axis=1)
        if self.symmetric:
            mirrored = grid.size - 1 - ends[:, :, ::-1, ::-1]
            ends = np.sort(np.concatenate([ends, mirrored], axis=-1))
        return Discussed(ends, grid, self.frozen)


def from_fit(
    fit: Fit,
    scenario: Scenario,
    draws: Draws,
    conditions: Mapping[str, str] | None = None,
    opening: NDArray | None = None,
) -> tuple[Rule, Scenario]:
    """Return the rule of a fit under these conditions, and the scenario with its traits in that fit's terms."""
    from doxasim.forecast import casting

    stated, setting = dict(conditions or {}), Setting([fit], fit.protocol)
    if fit.protocol.has_rounds:
        first = starts.subjects(fit.constants)[0]
        subject = Subject(stated.get("topic", first.topic), stated.get("framing", first.framing))
        setting = replace(setting, subject=subject, rounds=int(stated.get("rounds", 0)) or None)
    if fit.protocol.reads:
        scenario, cast, _ = casting.of(fit, scenario, stated.get("topic"))
        cast = cast._replace(opening=cast.opening if opening is None else opening, conditions=stated)
        setting = replace(setting, cast=cast, reads=scenario.reads)
    return setting.general(draws) if scenario.memory is not None else setting.rule(draws), scenario


def from_run(fit: Fit, run: Run, draws: Draws, sweep: int = 0) -> tuple[Rule, Scenario]:
    """Return the rule and the scenario with which a fit forecasts a real run, as that stood after this sweep."""
    stated = {key: show(value) for key, value in run.conditions.items()}
    opening = run.grid.coarse(run.tallies.shares[0])
    return from_fit(
        fit,
        real_runs.scenario(run, sweep),
        draws,
        {"topic": show(None)} | stated if run.protocol.seats == 1 else stated,
        opening,
    )


def mixed_tables(tables: Sequence[NDArray]) -> NDArray:
    """Outcome tables with the axes (law, opponent's law) after the draw. Each agent decides by its own fit."""
    laws = np.stack(np.broadcast_arrays(*tables), axis=1)
    rejects = laws[..., Outcome.REJECT :] + [_TINY, 0, 0]
    chance = rejects.sum(axis=-1, keepdims=True)
    answered = chance[:, :, None] * (rejects / chance)[:, None]
    others = np.broadcast_to(laws[:, :, None, ..., : Outcome.REJECT], (*answered.shape[:-1], Outcome.REJECT))
    return np.concatenate([others, answered], axis=-1)
