"""From a fit to a forecast: each simulated draw takes one posterior draw."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import xarray as xr

from doxasim import progress, protocols
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.forecast import cases, casting, first_draw, run_files, scope, trust, turns
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.forecast.rules import Setting
from doxasim.laws import table
from doxasim.netgen import Network
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import files
from doxasim.society.events import Event
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.lanes import plan

_LARGEST_TALLIED = 10_000
_FEW_REPLACED = 0.05
_SEEDS_APART = 1_000_003
# Change this when the same options come to give another kind of answer, so that no sweep reuses a stale cell.
_MEANING = "prediction bands, four outcomes"


@dataclass(frozen=True)
class Forecast:
    """A forecast whose options have been checked. It holds all of its inputs, so any machine can run it."""

    setting: Setting
    scenario: Scenario
    request: Request
    schedule: engine.Schedule
    validations: Sequence[xr.Dataset]
    notices: Sequence[Notice]
    """From reading its inputs."""
    events: Sequence[Event]
    """As the user wrote them."""
    turns: Sequence[turns.Turn]
    """The draws take these in turn. `setting` names the fits that they come from."""

    @classmethod
    def of_options(cls, fit: Fit, options: Options) -> Self:
        scenario, notices = options.society.scenario(fit.scale, fit.protocol)
        validations = [files.load(one, "validation") for one in options.validations]
        return cls.of(fit, scenario, options.request, options.what_if, validations, notices)

    @classmethod
    def of(
        cls,
        fit: Fit,
        scenario: Scenario,
        request: Request,
        what_if: WhatIf | None = None,
        validations: Sequence[xr.Dataset] = (),
        notices: Sequence[Notice] = (),
    ) -> Self:
        what_if, protocol = what_if or WhatIf(), _protocol(fit, request.protocol)
        fits = [fit, *map(table.open_fit, what_if.other_fits)]
        if late := [event.sweep for event in what_if.events if event.sweep >= request.sweeps]:
            raise InputError(f"An event after sweep {late[0]:,} changes nothing in {request.sweeps:,} sweeps.")
        other_chance = None if what_if.chance == fit.chance else what_if.chance
        planned, of_turns = turns.plan(fits, scenario, request)
        first, notices = planned[0], [*notices, *of_turns]
        scenario = first.scenario
        setting = Setting(fits, protocol, first.subject, None, what_if.symmetric, what_if.without, other_chance)
        setting = replace(setting, fixed_ties=what_if.fixed_ties, recommender=what_if.recommender)
        setting = replace(setting, cast=first.cast, reads=scenario.reads)
        if (what_if.fixed_ties or what_if.recommender is not None) and isinstance(scenario.population, Mixed):
            raise InputError("A fully mixed population has no ties to change. Give --homophily, --family or --network.")
        scenario = what_if.applied_to(scenario)
        schedules = [_schedule(_in_turn(setting, turn), scenario, request) for turn in planned]
        schedule = min(schedules, key=lambda one: one.shared)
        for validation in validations:
            if not any(scope.is_of(validation, other.identity) for other in fits[1:]):
                scope.require_of(fit, [validation])
        return cls(setting, scenario, request, schedule, validations, notices, what_if.events, planned)

    @property
    def fit(self) -> Fit:
        return self.setting.fits[0]

    @property
    def chance(self) -> str:
        return self.setting.chance or self.fit.chance

    def judged(self, run: xr.Dataset | None = None) -> trust.Trust:
        """Whose laws the forecast follows, and the worst of their verdicts. `run` adds the bands of like runs."""
        fits = {fit.identity: fit for fit in self.setting.fits}
        subjects = [trust.subject(fit, self.given) | {"identity": identity} for identity, fit in fits.items()]
        carried = [validation for fit in fits.values() for validation in fit.validations]
        return trust.of_fits(subjects, [*carried, *self.validations], run)

    @property
    def given(self) -> dict[str, str]:
        """The conditions that could differ under this fit, and are the same in all draws."""
        first, *others = (turn.conditions for turn in self.turns)
        return {key: value for key, value in first.items() if all(other[key] == value for other in others)}

    @property
    def _one_topic(self) -> bool:
        return len({turn.conditions.get("topic") for turn in self.turns}) == 1

    @property
    def fingerprint(self) -> str:
        laws = [values.values for fit in self.setting.fits for values in fit.posterior.data_vars.values()]
        options = self.request, self.setting.symmetric, self.setting.without, len(self.validations)
        validated = [repr(scope.scenarios(validation)) for validation in self.validations]
        changes = [self.chance] if self.setting.frozen or self.setting.chance else []
        changes += self._tie_changes() + (["shared"] if self.schedule.shared else [])
        return files.fingerprint(_MEANING, repr(options), self.scenario.fingerprint, *laws, *validated, *changes)

    def run(self) -> xr.Dataset:
        """A what-if is run a second time without its change, on the same random numbers."""
        fit, run, changes = self.fit, self._simulate(), self._changes()
        if changes:
            run = run_files.with_baseline(run, self._plain()._simulate(" without the what-if"), fit.scale)
        if first_draw.is_kept(self.request.keep_graph, self.scenario, self.request.history):
            run = run.merge(self._first_draw())
        run.attrs.update(protocols.attributes(self.setting.protocol))
        run.attrs.update(law=fit.law.name, fit_identity=fit.identity, order=self.schedule.order, chance=self.chance)
        laws = min(self.request.draws, *(one.size for one in self.setting.fits))
        run.attrs.update(scale=fit.scale.to_json(), distinct_laws=laws)
        validations = [*fit.validations, *(one for one in self.validations if scope.is_of(one, fit.identity))]
        topic = casting.described(self.setting) if self._one_topic else {}
        validated = [one for validation in validations for one in scope.scenarios(validation)]
        files.put(run, "scenario", self.scenario.describe() | self.scenario.commitment() | topic)
        files.put(run, "given", self.given)
        if self.events:
            files.put(run, "events", [{"sweep": one.sweep, "what": one.in_words()} for one in self.events])
        if isinstance(network := self.scenario.population, Network) and network.given is not None:
            used = {"directions": not network.given.both_ways, "weights": (network.given.weight != 1).any()}
            files.put(run, "heeded", [name for name, is_used in used.items() if is_used])
        files.put(run, "trust", self.judged(run))
        files.put(run, "what_if", changes)
        files.put(run, "fitted", trust.account(fit, self._laws(0)))
        if others := list(enumerate(self.setting.fits))[1:]:
            accounts = {other.identity: trust.account(other, self._laws(place)) for place, other in others}
            files.put(run, "others_fitted", accounts)
        files.put(run, "validated", validated)
        return files.stamp(
            run,
            "run",
            seed=self.request.seed,
            settings=self._settings(),
            inputs=self._inputs(),
            notices=self._notices(run, scope.notices(run, fit.scale, validated)),
        )

    def in_turns(self, make: Callable[["Forecast"], xr.Dataset]) -> xr.Dataset:
        """Call `make` for the draws of each turn, which has a law and luck of its own, and join the results."""
        taken = self.turns[: self.request.draws]
        parts = [make(self._of_turn(number, len(taken))) for number in range(len(taken))]
        return cases.interleaved(parts, [turn.conditions for turn in taken])

    def _of_turn(self, number: int, among: int) -> "Forecast":
        turn, request = self.turns[number], self.request
        draws, seed = len(range(number, request.draws, among)), (request.seed + number * _SEEDS_APART) % 2**32
        return replace(
            self,
            setting=_in_turn(self.setting, turn),
            scenario=replace(self.scenario, traits=turn.scenario.traits),
            request=replace(request, draws=draws, seed=seed),
        )

    def _simulate(self, remark: str = "") -> xr.Dataset:
        request = self.request
        work = f"Simulating {request.draws:,} draws of {self.scenario.agents:,} agents{remark}"
        with progress.task(work, request.draws * request.sweeps) as advance:
            return self.in_turns(lambda turn: turn._draws(advance))

    def _draws(self, advance: Callable[..., None]) -> xr.Dataset:
        request, scenario = self.request, self.scenario
        rule = self.setting.rule(Draws(request.draws, request.seed), self.schedule.shared)
        kept = engine.run(rule, scenario, self.schedule, request.seed, advance, request.checkpoint)
        return run_files.of(kept, rule, scenario)

    def _first_draw(self) -> xr.Dataset:
        first = self._of_turn(0, 1)
        rule = first.setting.rule(Draws(1, self.request.seed), self.schedule.shared)
        with progress.task("Keeping the first draw's graph", 1):
            return first_draw.watched(rule, first.scenario, self.schedule, self.request.seed)

    def _plain(self) -> "Forecast":
        return replace(
            self,
            setting=replace(
                self.setting,
                fits=[self.fit],
                symmetric=False,
                without=(),
                chance=None,
                fixed_ties=False,
                recommender=None,
            ),
            scenario=replace(self.scenario, committed=None, mix=(), events=()),
            schedule=replace(self.schedule, history=False, tally=False),
        )

    def _changes(self) -> list[str]:
        changes = ["a symmetric law"] if self.setting.symmetric else []
        changes += [f"no {term} term" for term in self.setting.without]
        if self.setting.chance:
            changes.append(f"{self.setting.chance} chance")
        if committed := self.scenario.committed:
            opinion = self.scenario.scale.labels[committed.opinion]
            where = "on hubs" if committed.placement == "hubs" else "at random"
            changes.append(f"{100 * committed.share:.3g}% committed to {opinion}, {where}")
        if self.scenario.mix:
            changes.append(f"{1 - self.scenario.mix[0]:.0%} following other fits")
        return changes + self._tie_changes() + [event.in_words() for event in self.events]

    def _tie_changes(self) -> list[str]:
        if self.setting.recommender is not None:
            return [f"a recommender that gives {self.setting.recommender:.0%} of new ties to the like-minded"]
        return ["no rewiring"] if self.setting.fixed_ties else []

    def _inputs(self) -> dict[str, str]:
        """A validation is known by the data that it scored."""
        scored = [files.get(validation, "inputs")["data"] for validation in self.validations]
        of_validations = {"validated_on": " ".join(scored)} if scored else {}
        return {"fit": self.fit.identity, "society": self.scenario.fingerprint} | of_validations

    def _settings(self) -> dict[str, object]:
        """The request, with what it left open filled in."""
        settings = asdict(self.request)
        del settings["checkpoint"], settings["keep_graph"]
        settings.update(protocol=self.setting.protocol.name, order=self.schedule.order, tally=self.schedule.tally)
        settings.update(chance=self.chance, independent=not self.schedule.shared)
        if self.setting.cast and self._one_topic:
            settings["topic"] = self.setting.cast.topic or None
        return settings | (self.setting.subject._asdict() if self.setting.subject and self._one_topic else {})

    def _notices(self, run: xr.Dataset, of_scope: list[Notice]) -> list[Notice]:
        notices = list(self.notices)
        if self.setting.protocol != self.fit.protocol:
            text = "This is a what-if: the fit's opponents move, and this forecast drops their moves."
            notices.append(Notice("other-protocol", text))
        notices += scope.of_neighbours(run, self.fit)
        notices += of_scope + trust.verdict_notices(files.get(run, "trust"))
        notices += trust.of_validations(self.validations)
        if self.scenario.mix:
            text = "A population that mixes fits is an extrapolation: each was fitted among its own kind."
            notices.append(Notice("mixed-fits", text))
        if self.events and not run["difference"].any():
            text = "The events change nothing in any draw. Check that their shares come to at least one agent or tie."
            notices.append(Notice("idle-events", text))
        if self.setting.recommender is not None and self.fit.posterior["replaces"].mean() < _FEW_REPLACED:
            text = "The fitted agents hardly ever replace a dropped tie, so a recommender has almost none to draw."
            notices.append(Notice("idle-recommender", text))
        if self.scenario.blank is True and self.scenario.commits:
            text = "The agents start without a past. To challenge a convention, set one up with --start, as in 1,0."
            notices.append(Notice("blank-start", text))
        notices += trust.draw_notices(run)
        for place, fit in enumerate(self.setting.fits):
            notices += trust.inherited(fit, self._laws(place), "a mixed-in" if place else "the")
        return notices

    def _laws(self, place: int) -> list[Fit]:
        """The parts of the fit at this place that the draws follow, or that fit itself if it has no parts."""
        return list(
            {turn.fits[place].tree.path: turn.fits[place] for turn in self.turns[: self.request.draws]}.values()
        )


def _protocol(fit: Fit, asked: str | None) -> Protocol:
    protocol = fit.protocol if asked is None else protocols.named(asked)
    if not fit.protocol.includes(protocol):
        raise InputError(
            f"This fit of the {fit.law.name} law knows the moves of the {fit.protocol.name} protocol, and not those "
            f"of the {protocol.name} protocol. Leave --protocol out."
        )
    return protocol


def _in_turn(setting: Setting, turn: turns.Turn) -> Setting:
    return replace(setting, fits=turn.fits[: len(setting.fits)], subject=turn.subject, cast=turn.cast)


def _schedule(setting: Setting, scenario: Scenario, request: Request) -> engine.Schedule:
    agents = scenario.agents
    order = request.order or engine.default_order(setting.protocol, agents, setting.tabulated, request.shard)
    tally = request.tally
    if tally is None:
        tally = setting.protocol.is_debate and agents <= _LARGEST_TALLIED and agents * request.sweeps < 2**31
    schedule = engine.Schedule(request.sweeps, order, request.blocks, request.history, bool(tally), request.shard)
    schedule.require_able(setting.protocol)
    may_share = agents >= plan.LEAST_AGENTS and not (request.independent or request.shard)
    return replace(schedule, shared=may_share and setting.has_lanes(scenario, order))
