"""From a fit to a forecast: each simulated draw takes one posterior draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress, protocols
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_choice
from doxasim.forecast import cases, rules, run_files, scope, trust
from doxasim.forecast.cases import Case
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.laws import table
from doxasim.netgen import Network
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import files
from doxasim.records.chance import FROZEN
from doxasim.scales.scale import ANSWERS
from doxasim.society import placements
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine, paths
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule

_LARGEST_TALLIED, _LARGEST_GRAPH = 10_000, 3000
_FEW_REPLACED = 0.05
_SEEDS_APART, _LUCKS_APART = 1_000_003, 7919
# Change this when the same options come to give another kind of answer, so that no sweep reuses a stale cell.
_MEANING = "prediction bands, four outcomes, one source of luck, a band for each outcome"


class Job(NamedTuple):
    """The draws of one case, as `engine.run` takes them."""

    rule: Rule
    scenario: Scenario
    schedule: Schedule
    seed: int


@dataclass
class _Visits:
    """A sample of the situations in which a forecast's agents answered, and whether they saw their neighbours."""

    situations: list[NDArray] = field(default_factory=list)
    aware: bool = False


@dataclass(frozen=True)
class Forecast:
    """A forecast whose options have been checked. It holds all of its inputs, so any machine can run it."""

    fits: Sequence[Fit]
    """The main fit, and then any that share the population with it."""
    protocol: Protocol
    scenario: Scenario
    """With the what-if's agents and events."""
    request: Request
    what_if: WhatIf
    schedule: Schedule
    turns: Sequence[Case]
    """The cases that the draws take in turn."""
    validations: Sequence[xr.Dataset]
    notices: Sequence[Notice]
    """From reading its inputs."""
    luck: int = 0
    """Forecasts that differ only in this have the same parameters in each draw, and other chance events."""

    @classmethod
    def from_options(cls, fit: Fit, options: Options) -> Self:
        """Read the files that the options name, and check the forecast."""
        if fit.scale == ANSWERS:
            raise InputError(
                "This fit is of questions with a right answer, which only `simulate` and `sweep` forecast."
            )
        scenario, notices = options.society.scenario(fit.scale, fit.protocol)
        validations = [files.load(one, "validation") for one in options.request.validations]
        return cls.from_scenario(fit, scenario, options.request, options.what_if, validations, notices)

    @classmethod
    def from_scenario(
        cls,
        fit: Fit,
        scenario: Scenario,
        request: Request,
        what_if: WhatIf | None = None,
        validations: Sequence[xr.Dataset] = (),
        notices: Sequence[Notice] = (),
    ) -> Self:
        """Check a forecast of this scenario, and fill in what its request leaves open."""
        what_if, protocol = what_if or WhatIf(), protocols.named(request.protocol or fit.protocol)
        fits = [fit, *map(table.open_fit, what_if.other_fits)]
        _require_possible(fits, protocol, scenario, what_if, request.sweeps)
        if not all(any(scope.validates(one, own.identity) for own in fits) for one in validations):
            raise InputError("That validation is of another fit.")
        turns, scenario = cases.plan(fits, request.conditions, request.seed), what_if.applied_to(scenario)
        of_casts = (notice for turn in turns for notice in rules.cast_for(turn.fits[0], scenario, turn.stated)[2])
        notices = [*notices, *dict.fromkeys(of_casts), *cases.notices(fit, len(turns), request.draws)]

        is_small = scenario.agents <= _LARGEST_TALLIED and scenario.agents * request.sweeps < 2**31
        tally = protocol.has_steps and is_small if request.tally is None else request.tally
        as_cast = rules.cast_for(turns[0].fits[0], scenario, turns[0].stated)[0]
        shared = not request.independent and paths.can_share(as_cast, fit.rewires)
        kept = bool(request.history), bool(tally), bool(request.shard), shared, request.engine
        schedule = Schedule(request.sweeps, request.order or "", *kept).settled(protocol, scenario)
        return cls(fits, protocol, scenario, request, what_if, schedule, turns, validations, notices)

    @property
    def fit(self) -> Fit:
        return self.fits[0]

    @property
    def given(self) -> dict[str, str]:
        """The conditions that could differ under this fit, and are the same in all draws."""
        first, *others = (turn.conditions for turn in self.turns)
        return {key: value for key, value in first.items() if all(other[key] == value for other in others)}

    @property
    def fingerprint(self) -> str:
        """A hash of all that the forecast depends on."""
        laws = [values.values for fit in self.fits for values in fit.posterior.data_vars.values()]
        validated = [scope.scenarios(validation) for validation in self.validations]
        sources = [fit.tree.attrs.get("law_source") for fit in self.fits]
        asked = self.request, self.schedule, self._changes(), validated, sources
        return files.fingerprint(_MEANING, repr(asked), self.scenario.fingerprint, *laws)

    def judged(self, run: xr.Dataset | None = None) -> trust.Trust:
        """Return the fits' subjects and worst verdict. Given `run`, add the bands of similar held-out runs."""
        fits = {fit.identity: fit for fit in self.fits}
        subjects = [trust.subject(fit, self.given) | {"identity": identity} for identity, fit in fits.items()]
        carried = [validation for fit in fits.values() for validation in fit.validations]
        return trust.worst_verdict(subjects, [*carried, *self.validations], run)

    def in_turns(self, make: Callable[[Job], xr.Dataset]) -> xr.Dataset:
        """Call `make` for the draws of all cases: together if they differ only in parameters, and else case by case."""
        taken, draws = self.turns[: self.request.draws], self.request.draws
        jobs = [self._job(number, len(range(number, draws, len(taken)))) for number in range(len(taken))]
        return cases.interleaved(list(map(make, _joined(jobs))), taken)

    def run(self) -> xr.Dataset:
        """Make the forecast. A what-if is run a second time without its change, on the same random numbers."""
        # A resumed run would have sampled only its later sweeps.
        watched = replace(self, schedule=replace(self.schedule, visits=not self.request.checkpoint))
        run, visits = watched._simulate()
        if self._changes():
            run = run_files.with_baseline(run, self.plain._simulate(" without the what-if")[0], self.fit.scale)
        is_given, asked = isinstance(self.scenario.population, Network), self.request.keep_graph
        if asked or (asked is None and self.scenario.agents <= _LARGEST_GRAPH and (self.request.history or is_given)):
            with progress.task("Keeping the first draw's graph", 1):
                run = run.merge(run_files.first_graph(*self._job(0, 1)))
        return self._described(run, visits)

    @property
    def plain(self) -> Self:
        """This forecast without its what-if. Other fits stay, so that both take the same path of the engine."""
        plain = replace(self, what_if=WhatIf(), schedule=replace(self.schedule, history=False, tally=False))
        return replace(plain, scenario=replace(self.scenario, committed=None, mix=(), events=(), joiners=None))

    def simulated(self) -> xr.Dataset:
        """Run the draws, without any baseline or description."""
        laws = min(self.request.draws, *(one.size for one in self.fits))
        return self._simulate()[0].assign_attrs(scale=self.fit.scale.to_json(), distinct_laws=laws)

    def _job(self, number: int, draws: int) -> Job:
        """Return what the engine needs in order to run so many draws of the case with this number."""
        turn, seed = self.turns[number], (self.request.seed + number * _SEEDS_APART) % 2**32
        scenario, cast, _ = rules.cast_for(turn.fits[0], self.scenario, turn.stated)
        rule = rules.from_fits(turn.fits, self.protocol, cast, Draws(draws, seed, self.luck), self.what_if)
        return Job(rule, scenario, self.schedule, (seed + self.luck * _LUCKS_APART) % 2**32)

    def _simulate(self, remark: str = "") -> tuple[xr.Dataset, _Visits]:
        request, visits = self.request, _Visits()

        def of_job(job: Job) -> xr.Dataset:
            kept = engine.run(*job, advance, request.checkpoint)
            visits.situations += kept.visits or []
            visits.aware |= job.rule.aware
            return run_files.labelled(kept, job.rule, job.scenario)

        work = f"Simulating {request.draws:,} draws of {self.scenario.agents:,} agents{remark}"
        with progress.task(work, request.draws * request.sweeps) as advance:
            return self.in_turns(of_job), visits

    def _described(self, run: xr.Dataset, visits: _Visits) -> xr.Dataset:
        """Record in the run's attributes what it is a forecast of, how it was made, and how far to trust it."""
        fit, request, schedule = self.fit, self.request, self.schedule
        scenario, cast, _ = rules.cast_for(self.turns[0].fits[0], self.scenario, self.turns[0].stated)
        topic = cast.topic if len({turn.conditions.get("topic") for turn in self.turns}) == 1 else ""
        chosen = {"protocol": self.protocol.name, "order": schedule.order, "chance": self.what_if.chance or fit.chance}
        run.attrs.update(protocols.attributes(self.protocol), **chosen, law=fit.law.name, fit_identity=fit.identity)
        run.attrs.update(scale=fit.scale.to_json(), distinct_laws=min(request.draws, *(one.size for one in self.fits)))
        run.attrs["sharing"] = paths.SHARING if schedule.shared else 1
        validations = [*fit.validations, *(one for one in self.validations if scope.validates(one, fit.identity))]
        validated = [one for validation in validations for one in scope.scenarios(validation)]
        of_topic = {"topic": topic} if topic and fit.law.topics(fit) else {}
        files.put(run, "scenario", scenario.describe() | scenario.commitment() | of_topic)
        if "fit" in run.dims:
            names = [trust.subject(one, {})["model"] or "fit" for one in self.fits]
            run = run.assign_coords(
                fit=[f"{x} ({place + 1})" if names.count(x) > 1 else x for place, x in enumerate(names)]
            )
        files.put(run, "situations", scope.of_situations(run, self._laws(0), visits.situations, visits.aware))
        files.put(run, "given", self.given)
        files.put(run, "trust", self.judged(run))
        files.put(run, "what_if", self._changes())
        files.put(run, "validated", validated)
        accounts = [trust.account(one, self._laws(place)) for place, one in enumerate(self.fits)]
        files.put(run, "fitted", accounts[0])
        if others := dict(zip((other.identity for other in self.fits[1:]), accounts[1:], strict=True)):
            files.put(run, "others_fitted", others)
        if self.what_if.events:
            files.put(
                run,
                "events",
                [{"sweep": x.sweep, "action": x.action, "what": x.in_words()} for x in self.what_if.events],
            )
        if isinstance(network := scenario.population, Network) and network.given is not None:
            used = {"directions": not network.given.both_ways, "weights": (network.given.weight != 1).any()}
            files.put(run, "heeded", [name for name, is_used in used.items() if is_used])

        settings = {key: x for key, x in vars(request).items() if key not in ("checkpoint", "keep_graph", "validation")}
        settings |= chosen | {"tally": schedule.tally, "independent": not schedule.shared}
        settings |= {"topic": topic, "framing": cast.conditions.get("framing")} if topic else {}
        inputs = {"fit": fit.identity, "society": scenario.fingerprint}
        if self.validations:
            inputs["validated_on"] = " ".join(files.get(one, "inputs")["data"] for one in self.validations)
        notices = self._notices(run, scope.notices(run, fit.scale, validated))
        return files.stamp(run, "run", seed=request.seed, settings=settings, inputs=inputs, notices=notices)

    def _changes(self) -> list[str]:
        """Describe each part of the what-if in words."""
        what_if, scenario = self.what_if, self.scenario
        changes = ["a symmetric law"] * bool(what_if.symmetric) + [f"no {term} term" for term in what_if.without]
        if what_if.chance not in (None, self.fit.chance):
            changes.append(f"{what_if.chance} chance")
        if committed := scenario.committed:
            where = placements.IN_WORDS[committed.placement]
            changes.append(
                f"{100 * committed.share:.3g}% committed to {scenario.scale.labels[committed.opinion]}, {where}"
            )
        if scenario.mix:
            changes.append(f"{1 - scenario.mix[0]:.0%} following other fits")
        if what_if.recommender is not None:
            changes.append(f"a recommender that gives {what_if.recommender:.0%} of new ties to the like-minded")
        changes += [feed.in_words()] if (feed := what_if.chosen_feed) else []
        if what_if.schedule is not None:
            changes.append(f"up to {scenario.joiners.most if scenario.joiners else 0:,} joiners, by a schedule")
        return changes + ["no rewiring"] * bool(what_if.fixed_ties) + [event.in_words() for event in what_if.events]

    def _notices(self, run: xr.Dataset, of_scope: list[Notice]) -> list[Notice]:
        """List all that a reader should know about this run, including the warnings of its fits and their data."""
        notices = list(self.notices)
        if self.protocol != self.fit.protocol:
            text = "This is a what-if: the fit's opponents move, and this forecast drops their moves."
            if self.protocol.movers == self.fit.protocol.movers:
                text = f"This is a what-if: a law of the {self.fit.protocol.name} runs as a {self.protocol.name}."
            notices.append(Notice("other-protocol", text))
        notices += scope.neighbour_notices(run, self.fit) + of_scope + trust.verdict_notices(files.get(run, "trust"))
        notices += trust.validation_notices(self.validations)
        if self.scenario.mix:
            text = "A population that mixes fits is an extrapolation: each was fitted among its own kind."
            notices.append(Notice("mixed-fits", text))
        if self.what_if.events and not run["difference"].any():
            text = "The events change nothing in any draw. Check that their shares come to at least one agent or tie."
            notices.append(Notice("idle-events", text))
        if self.what_if.recommender is not None and self.fit.posterior["replaces"].mean() < _FEW_REPLACED:
            text = "The fitted agents hardly ever replace a dropped tie, so a recommender has almost none to draw."
            notices.append(Notice("idle-recommender", text))
        if self.scenario.blank is True and self.scenario.commits:
            text = "The agents start without a past. To challenge a convention, set one up with --start, as in 1,0."
            notices.append(Notice("blank-start", text))
        notices += trust.draw_notices(run)
        for place, fit in enumerate(self.fits):
            notices += trust.inherited_notices(fit, self._laws(place), "a mixed-in" if place else "the")
        return notices

    def _laws(self, place: int) -> list[Fit]:
        """Return the parts of `fits[place]` that the draws follow, or that fit itself if it has no parts."""
        laws = (turn.fits[place] for turn in self.turns[: self.request.draws])
        return list({law.tree.path: law for law in laws}.values())


def _joined(jobs: list[Job]) -> list[Job]:
    """Return one job whose draws take these in turn, so that they can share lanes, or else the jobs as they are."""

    def form(job: Job) -> tuple:
        (leaves, structure), traits = jax.tree.flatten(job.rule), job.scenario.traits
        return structure, [leaf.shape[1:] for leaf in leaves], job.scenario.reads, traits and traits.fingerprint

    if len(jobs) == 1 or any(form(job) != form(jobs[0]) for job in jobs):
        return jobs
    order = np.concatenate([np.arange(job.rule.draws) for job in jobs]).argsort(kind="stable")
    rule = jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *(job.rule for job in jobs))
    return [jobs[0]._replace(rule=rule)]


def _require_possible(
    fits: Sequence[Fit], protocol: Protocol, scenario: Scenario, what_if: WhatIf, sweeps: int
) -> None:
    """Refuse fits that cannot run together under this protocol, and what-ifs that mean nothing for them."""
    main = fits[0]
    if not main.protocol.includes(protocol):
        raise InputError(
            f"This fit of the {main.law.name} law knows the moves of the {main.protocol.name} protocol, and not those "
            f"of the {protocol.name} protocol. Leave --protocol out."
        )
    for fit in fits:
        main.scale.require_same(fit.scale, "The fit", "the one that it is mixed with")
        if not main.protocol.can_share_agents(fit.protocol):
            both = f"A fit of the {main.protocol.name} protocol and one of the {fit.protocol.name} protocol"
            raise InputError(f"{both} cannot share a population.")
        fit.law.require_suits(protocol)
        if what_if.without and not fit.law.terms:
            raise InputError(f"--without needs a law with separate terms, and the {fit.law.name} law has none.")
        for term in what_if.without:
            require_choice("term", term, fit.law.terms)
    if late := [event.sweep for event in what_if.events if event.sweep >= sweeps]:
        raise InputError(f"An event after sweep {late[0]:,g} changes nothing in {sweeps:,} sweeps.")
    if feeds := [event.feed.kind for event in what_if.applied_to(scenario).events if event.feed]:
        if protocol.seats > 1:
            raise InputError(
                f"A feed is for agents who read their neighbours. Under the {protocol.name} protocol they meet."
            )
        if "extreme" in feeds and not main.scale.ordered:
            raise InputError(f"No choice among {main.scale} is more extreme than another. Take another feed.")
    if what_if.chance == FROZEN != main.chance and not protocol.memory.holds_opinion:
        raise InputError("Frozen chance goes by the agents' opinions, and these agents hold none between meetings.")
    if what_if.symmetric and not main.scale.ordered and main.scale.size > 2:
        raise InputError(f"--symmetric mirrors the scale, and the choices {main.scale} have no mirror image.")
    if what_if.fixed_ties or what_if.recommender is not None:
        if not main.rewires:
            raise InputError("--fixed-ties and --recommender need a fit of runs in which the ties changed.")
        if isinstance(scenario.population, Mixed):
            raise InputError("A fully mixed population has no ties to change. Give --homophily, --family or --network.")
