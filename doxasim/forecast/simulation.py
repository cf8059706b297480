"""From a fit to a forecast: each simulated draw takes one posterior draw."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import xarray as xr

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.forecast import casting, first_draw, run_files, scope, trust, wordings
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.forecast.rules import Setting
from doxasim.laws import table
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.starts import Subject
from doxasim.netgen import Network
from doxasim.notices import Notice
from doxasim.records import files, protocols
from doxasim.records.protocols import Protocol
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
    events: Sequence[Event] = ()
    """As the user wrote them."""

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
        setting = Setting(
            fits, protocol, _subject(fit, request), None, what_if.symmetric, what_if.without, other_chance
        )
        setting = replace(setting, fixed_ties=what_if.fixed_ties, recommender=what_if.recommender)
        if protocol.reads:
            scenario, cast, of_cast = casting.of(fit, scenario, request.topic)
            setting, notices = replace(setting, cast=cast, reads=scenario.reads), [*notices, *of_cast]
        if (what_if.fixed_ties or what_if.recommender is not None) and isinstance(scenario.population, Mixed):
            raise InputError("A fully mixed population has no ties to change. Give --homophily, --family or --network.")
        scenario = what_if.applied_to(scenario)
        schedule = _schedule(setting, scenario, request)
        for validation in validations:
            if not any(scope.is_of(validation, other.identity) for other in fits[1:]):
                scope.require_of(fit, [validation])
        return cls(setting, scenario, request, schedule, validations, notices, what_if.events)

    @property
    def fit(self) -> Fit:
        return self.setting.fits[0]

    @property
    def chance(self) -> str:
        return self.setting.chance or self.fit.chance

    def judged(self, run: xr.Dataset | None = None) -> trust.Trust:
        """Whose laws the forecast follows, and the worst of their verdicts. `run` adds the bands of like runs."""
        cast, subject = self.setting.cast, self.setting.subject
        topic = (cast.topic or None) if cast else subject.topic if subject else None
        fits = {fit.identity: fit for fit in self.setting.fits}
        subjects = [trust.subject(fit, topic) | {"identity": identity} for identity, fit in fits.items()]
        carried = [validation for fit in fits.values() for validation in fit.validations]
        return trust.of_fits(subjects, [*carried, *self.validations], run)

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
            run = run_files.with_baseline(run, self._plain()._simulate(), fit.scale)
        if first_draw.is_kept(self.request.keep_graph, self.scenario, self.request.history):
            run = run.merge(self._first_draw())
        run.attrs.update(protocols.attributes(self.setting.protocol))
        run.attrs.update(law=fit.law.name, fit_identity=fit.identity, order=self.schedule.order, chance=self.chance)
        laws = min(self.request.draws, *(one.size for one in self.setting.fits))
        run.attrs.update(scale=fit.scale.to_json(), distinct_laws=laws)
        validations = [*fit.validations, *(one for one in self.validations if scope.is_of(one, fit.identity))]
        validated = [one for validation in validations for one in scope.scenarios(validation)]
        files.put(
            run, "scenario", self.scenario.describe() | self.scenario.commitment() | casting.described(self.setting)
        )
        if self.events:
            files.put(run, "events", [{"sweep": one.sweep, "what": one.in_words()} for one in self.events])
        if isinstance(network := self.scenario.population, Network) and network.given is not None:
            used = {"directions": not network.given.both_ways, "weights": (network.given.weight != 1).any()}
            files.put(run, "heeded", [name for name, is_used in used.items() if is_used])
        files.put(run, "trust", self.judged(run))
        files.put(run, "what_if", changes)
        files.put(run, "fitted", trust.account(fit))
        if others := self.setting.fits[1:]:
            files.put(run, "others_fitted", {other.identity: trust.account(other) for other in others})
        files.put(run, "validated", validated)
        return files.stamp(
            run,
            "run",
            seed=self.request.seed,
            settings=self._settings(),
            inputs=self._inputs(),
            notices=self._notices(run, scope.notices(run, fit.scale, validated)),
        )

    def in_each_wording(self, make: Callable[["Forecast"], xr.Dataset]) -> xr.Dataset:
        """Draws of `make`. Each wording of the fit takes its turn, with a law and chance of its own."""
        fits, parts = list(self.fit.wordings.items())[: self.request.draws], []
        for turn, (_, fit) in enumerate(fits):
            draws = len(range(turn, self.request.draws, len(fits)))
            request = replace(self.request, draws=draws, seed=(self.request.seed + turn * _SEEDS_APART) % 2**32)
            setting = replace(self.setting, fits=[fit, *self.setting.fits[1:]])
            parts.append(make(replace(self, setting=setting, request=request)))
        return wordings.interleaved(parts, [name for name, _ in fits]) if fits else make(self)

    def _simulate(self) -> xr.Dataset:
        return self.in_each_wording(Forecast._draws)

    def _draws(self) -> xr.Dataset:
        request, scenario = self.request, self.scenario
        rule = self.setting.rule(Draws(request.draws, request.seed), self.schedule.shared)
        work = f"Simulating {request.draws:,} draws of {scenario.agents:,} agents"
        with progress.task(work, request.draws * request.sweeps) as advance:
            kept = engine.run(rule, scenario, self.schedule, request.seed, advance, request.checkpoint)
        return run_files.of(kept, rule, scenario)

    def _first_draw(self) -> xr.Dataset:
        fit = next(iter(self.fit.wordings.values()), self.fit)
        setting = replace(self.setting, fits=[fit, *self.setting.fits[1:]])
        rule = setting.rule(Draws(1, self.request.seed), self.schedule.shared)
        with progress.task("Keeping the first draw's graph", 1):
            return first_draw.watched(rule, self.scenario, self.schedule, self.request.seed)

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
        if self.setting.cast:
            settings["topic"] = self.setting.cast.topic or None
        return settings | (self.setting.subject._asdict() if self.setting.subject else {})

    def _notices(self, run: xr.Dataset, of_scope: list[Notice]) -> list[Notice]:
        notices, subject = list(self.notices), self.setting.subject
        if self.setting.protocol != self.fit.protocol:
            text = "This is a what-if: the fit's opponents move, and this forecast drops their moves."
            notices.append(Notice("other-protocol", text))
        notices += scope.of_neighbours(run, self.fit)
        notices += of_scope + trust.verdict_notices(files.get(run, "trust"))
        notices += trust.of_validations(self.validations)
        if self.scenario.mix:
            text = "A population that mixes fits is an extrapolation: each was fitted among its own kind."
            notices.append(Notice("mixed-fits", text))
        if subject and not self.request.topic and self.fit.constants.sizes["topic"] > 1:
            text = f"The topic is {subject.topic}. --topic takes {', '.join(self.fit.constants['topic'].values)}."
            notices.append(Notice("default-topic", text))
        if self.events and not run["difference"].any():
            text = "The events change nothing in any draw. Check that their shares come to at least one agent or tie."
            notices.append(Notice("idle-events", text))
        if self.setting.recommender is not None and self.fit.posterior["replaces"].mean() < _FEW_REPLACED:
            text = "The fitted agents hardly ever replace a dropped tie, so a recommender has almost none to draw."
            notices.append(Notice("idle-recommender", text))
        if self.scenario.blank is True and self.scenario.commits:
            text = "The agents start without a past. To challenge a convention, set one up with --start, as in 1,0."
            notices.append(Notice("blank-start", text))
        notices += trust.draw_notices(run) + trust.inherited(self.fit)
        for other in self.setting.fits[1:]:
            notices += trust.inherited(other, "a mixed-in")
        return notices


def _protocol(fit: Fit, asked: str | None) -> Protocol:
    protocol = fit.protocol if asked is None else protocols.named(asked)
    if not fit.protocol.includes(protocol):
        raise InputError(
            f"This fit of the {fit.law.name} law knows the moves of the {fit.protocol.name} protocol, and not those "
            f"of the {protocol.name} protocol. Leave --protocol out."
        )
    return protocol


def _subject(fit: Fit, request: Request) -> Subject | None:
    if not fit.protocol.has_rounds:
        if request.framing or (request.topic and not fit.protocol.reads):
            raise InputError(
                f"--topic is for dyads and views, and --framing for dyads. This is a fit of {fit.protocol.kind}."
            )
        return None
    seen = starts.subjects(fit.constants)
    topic = request.topic or seen[0].topic
    framings = [subject.framing for subject in seen if subject.topic == topic] or ["plain"]
    return Subject(topic, request.framing or framings[0])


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
