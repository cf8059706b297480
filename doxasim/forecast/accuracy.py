"""Forecasts how often a group answers rightly. Each draw goes through the fit's questions, each from its own start."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import machine, progress, protocols
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast import scope, trust
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.laws.deliberation import evidence, groups, law
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import RIGHT_OR_WRONG
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Mixed, Scenario

_MOST_MIXED, _MOST_ON_A_NETWORK, _MOST_ROUNDS = 10_000, 1000, 1000
# A piece has about so many numbers in each array, and a network of its own.
_NUMBERS_AT_A_TIME, _LEAST_PIECES = 2**19, 16
_MEANINGFUL = {"committed", "committed_opinion", "committed_on", "mix"}


class _Tallies(NamedTuple):
    """Sums over the groups of a piece, by (draw, sweep)."""

    vote: NDArray
    talked_out: NDArray
    talked_into: NDArray
    right: NDArray
    """(draw, sweep, 1 + level): the free agents who are right, of all and of each level of a trait."""
    agents: NDArray


@dataclass(frozen=True)
class Deliberations:
    """A forecast of accuracy whose options have been checked."""

    fit: Fit
    scenario: Scenario
    request: Request
    questions: NDArray
    """Which of the fit's questions are asked."""
    members: NDArray | None
    """(persona, level): the traits that the user has given to the agents, with NaN for those left as fitted."""
    validations: Sequence[xr.Dataset]
    notices: Sequence[Notice]
    luck: int = 0
    """Forecasts that differ only in this have the same parameters in each draw, and other chance events."""

    @classmethod
    def from_options(cls, fit: Fit, options: Options) -> Self:
        """Read the files that the options name, and refuse those options that mean nothing for questions."""
        society, request, what_if = options
        unused = [key for key in ("start", "group_start", "opinions", "reverse", "reads") if key in society]
        unused += [x.name for x in fields(WhatIf) if x.name not in _MEANINGFUL and getattr(what_if, x.name)]
        unused += [key for key in ("history", "shard", "checkpoint", "protocol", "framing") if getattr(request, key)]
        if unused:
            raise InputError(
                f"Each question has its own start and a few rounds, so drop --{unused[0].replace('_', '-')}."
            )
        scenario, notices = replace(society, start=[1, 1]).scenario(RIGHT_OR_WRONG, fit.protocol)
        most = _MOST_MIXED if isinstance(scenario.population, Mixed) else _MOST_ON_A_NETWORK
        require_count("A group's agents", scenario.agents, 2, most)
        require_count("sweeps", request.sweeps, most=_MOST_ROUNDS)
        if what_if.committed is not None:
            opinion = RIGHT_OR_WRONG.index_of(what_if.committed_opinion, "The committed opinion")
            scenario = scenario.with_committed(what_if.committed, opinion, what_if.committed_on)
            if not 0 < (number := round(what_if.committed * scenario.agents)) < scenario.agents and what_if.committed:
                text = f"--committed {what_if.committed:g} comes to {number} of these {scenario.agents} agents."
                notices.append(Notice("idle-committed", text))
        scenario, members = _members(fit, scenario, what_if.mix)
        stated = fit.data.conditions.iloc[fit.constants["first_run"].values]
        validations = [files.load(one, "validation") for one in request.validations]
        if not all(scope.validates(one, fit.identity) for one in validations):
            raise InputError("That validation is of another fit.")
        chosen = np.flatnonzero(conditions.matching(stated, request.conditions))
        return cls(fit, scenario, request, chosen, members, validations, notices)

    @property
    def calls(self) -> NDArray:
        """The calls that one question costs, up to each sweep: one for each free agent in each round."""
        committed = self.scenario.commitment().get("committed", {"agents": 0})["agents"]
        return (self.scenario.agents - committed) * np.arange(1, self.request.sweeps + 2)

    def run(self, baseline: bool = True) -> xr.Dataset:
        """Make the forecast. With committed agents, it is run a second time without them, on the same luck."""
        fit, request, scenario = self.fit, self.request, self.scenario
        result = self.simulated()
        if scenario.committed and baseline:
            plain = replace(self, scenario=replace(scenario, committed=None)).simulated()["vote_accuracy"]
            result = result.assign(baseline_vote_accuracy=plain, difference=result["vote_accuracy"] - plain)
        order = request.order or fit.protocol.orders[0]
        result.attrs.update(
            protocols.attributes(fit.protocol), order=order, law=fit.law.name, fit_identity=fit.identity
        )
        result.attrs.update(questions=len(self.questions), distinct_laws=min(request.draws, fit.size))
        subject = trust.subject(fit, request.conditions) | {"identity": fit.identity}
        subject |= {"model": subject["model"] or ", ".join(files.get(fit.tree, "models")) or None}
        told = trust.worst_verdict([subject | {"statement": f"{len(self.questions):,} questions"}], self.validations)
        described = scenario.describe() | scenario.commitment()
        validated = [one for validation in self.validations for one in scope.scenarios(validation)]
        kept = {"scenario": described, "trust": told, "validated": validated, "fitted": trust.account(fit)}
        for name, value in kept.items():
            files.put(result, name, value)
        notices = [*self.notices, *scope.notices(result, RIGHT_OR_WRONG, validated), *trust.verdict_notices(told)]
        notices += trust.inherited_notices(fit, [fit])
        settings = {key: getattr(request, key) for key in ("sweeps", "draws", "seed", "given")} | {"order": order}
        made: dict[str, Any] = {"settings": settings, "inputs": {"fit": fit.identity}, "notices": notices}
        return files.stamp(result, "accuracy", seed=request.seed, scale=RIGHT_OR_WRONG, **made)

    def simulated(self) -> xr.Dataset:
        """Run the draws, without any baseline or description."""
        fit, request, constants = self.fit, self.request, self.fit.constants
        params, wrong = law.drawn(fit, Draws(request.draws, request.seed)), constants["wrong"].values[self.questions]
        key, slots = jax.random.key(request.seed + 7919 * self.luck), int(wrong.max()) + 1
        kinds = np.asarray(law.kinds(params, wrong, constants["likelihood"].values[self.questions], key)).ravel()
        size = min(-(-len(kinds) // _LEAST_PIECES), max(1, _NUMBERS_AT_A_TIME // (slots * self.scenario.agents)))

        def of_piece(first: int) -> _Tallies:
            place = np.minimum(first + np.arange(size), len(kinds) - 1)
            (draw, question), rng = (
                np.divmod(place, len(wrong)),
                np.random.default_rng([request.seed + 7919 * self.luck, first]),
            )
            society, levels = self._society(self.questions[question], rng)
            habits = np.einsum("glh,lag->hag", params.effects[draw], levels)
            usual = {name: values[draw] for name, values in params.usual.items()}
            played = society._replace(usual=usual, habits=habits, kind=kinds[place], wrong=wrong[question])
            luck, in_turn = jax.random.fold_in(key, 1 + first), request.order == "sequential"
            course = groups.play(played, request.sweeps, slots, fit.tree.attrs["usual_voices"], luck, in_turn)
            advance(size)
            # The groups that only fill up the last piece count for no draw.
            member = (draw[:, None] == np.arange(draw[0], draw[-1] + 1)) & (place == first + np.arange(size))[:, None]
            summed = _tallied(course, slots, levels, society.is_free, member.astype(np.float32))
            return _Tallies._make(
                np.pad(x, [(draw[0], request.draws - 1 - draw[-1])] + [(0, 0)] * (x.ndim - 1)) for x in summed
            )

        work = f"Simulating {request.draws:,} draws of {len(wrong):,} questions"
        with progress.task(work, len(kinds)) as advance, ThreadPoolExecutor(machine.cores()) as pool:
            total = _Tallies._make(map(sum, zip(*pool.map(of_piece, range(0, len(kinds), size)), strict=True)))
        return self._labelled(total, len(wrong))

    def _society(self, questions: NDArray, rng: np.random.Generator) -> tuple[groups.Groups, NDArray]:
        """Draw a network and who is committed, for groups with these questions. Also mark (level, agent, group)."""
        scenario, constants, agents = self.scenario, self.fit.constants, self.scenario.agents
        network, _, opinions, kind = scenario.realise(rng)
        is_free, hears = np.ones(agents, bool) if kind is None else kind < COMMITTED, None
        if network is not None:
            hears = weights_of(network.ties().one_way(), agents)
        levels = np.zeros((0, agents, len(questions)), np.float32)
        if "team" in constants:
            # By default, a group repeats the team that first answered its question, in a random order.
            sizes = constants["team_size"].values
            is_absent = np.arange(sizes.max())[:, None] >= sizes[questions]
            order = (rng.random(is_absent.shape) + is_absent).argsort(axis=0)
            places = np.take_along_axis(order, np.arange(agents)[:, None] % sizes[questions], axis=0)
            members = (sizes.cumsum() - sizes)[questions] + places
            levels = constants["team"].values[members].astype(np.float32)
            if self.members is not None:
                persona = scenario.traits.deal(agents, rng) if scenario.traits else kind % COMMITTED  # type: ignore[operator]
                levels = np.where(np.isnan(self.members[persona, None]), levels, self.members[persona, None])
            levels = np.moveaxis(levels, -1, 0)
        first = np.where(is_free, UNKNOWN, np.where(opinions == 0, 0, groups.LURE)).astype(np.int32)
        return groups.Groups(
            {}, None, None, None, first[:, None].repeat(len(questions), 1), is_free[:, None], hears
        ), levels

    def _labelled(self, total: _Tallies, questions: int) -> xr.Dataset:
        with np.errstate(invalid="ignore"):
            right = total.right / total.agents
            variables = {
                "vote_accuracy": total.vote / questions,
                "agent_accuracy": right[..., 0],
                "talked_out": total.talked_out / total.vote[:, :1],
                "talked_into": total.talked_into / (questions - total.vote[:, :1]),
            }
        coords = {"draw": np.arange(len(right)), "sweep": np.arange(right.shape[1])}
        result = xr.Dataset({name: (("draw", "sweep"), values) for name, values in variables.items()}, coords)
        if (present := total.agents[:, 0, 1:].all(axis=0)).any():
            result["accuracy_by_trait"] = ("draw", "sweep", "trait"), right[..., 1:][..., present]
            result = result.assign_coords(trait=self.fit.posterior["level"].values[present])
        return result.assign(calls=("sweep", self.calls))


def weights_of(ties: Any, agents: int) -> NDArray:
    """Return by (listener, speaker) how much each voice counts. A listener's voices sum to its number of neighbours."""
    hears = np.zeros((agents, agents), np.float32)
    np.add.at(hears, (ties.listener, ties.speaker), ties.weight)
    return hears * ((hears > 0).sum(axis=1) / hears.sum(axis=1).clip(1e-30))[:, None].astype(np.float32)


def _tallied(course: Sequence[Any], slots: int, levels: NDArray, is_free: NDArray, member: NDArray) -> _Tallies:
    """Sum over the groups of each draw. `member` marks by (group, draw) where each belongs."""
    votes = np.array([groups.vote(held, slots) for held in course])
    counted = np.concatenate([np.ones((1, *levels.shape[1:]), np.float32), levels]) * is_free
    right = np.array([(counted * (np.asarray(held) == 0)).sum(axis=1) @ member for held in course])
    by_sweep = (values @ member for values in (votes, votes[0] * (1 - votes), (1 - votes[0]) * votes))
    vote, talked_out, talked_into = (values.T for values in by_sweep)
    # A tie that is still the same one has talked nobody round.
    talked_out[:, 0] = talked_into[:, 0] = 0
    return _Tallies(vote, talked_out, talked_into, right.transpose(2, 0, 1), (counted.sum(axis=1) @ member).T[:, None])


def _members(fit: Fit, scenario: Scenario, mix: Mapping[Any, float]) -> tuple[Scenario, NDArray | None]:
    """Return the scenario with any mix of fitted models, and the levels of each kind of agent that the user gives."""
    levels, models = fit.posterior["level"].values.tolist(), files.get(fit.tree, "models")
    if mix and scenario.traits:
        raise InputError("Give --mix or --traits, but not both.")
    if not mix and not scenario.traits:
        return scenario, None
    for model in mix:
        require_choice("fitted model", str(model), models)
    if mix and (rest := 1 - sum(mix.values())) > 1e-9:
        if not (others := [model for model in models if model not in map(str, mix)]):
            raise InputError("--mix names every fitted model, so its shares must sum to 1.")
        mix = {**mix, **dict.fromkeys(others, rest / len(others))}
    given = scenario.traits.personas if scenario.traits else pd.DataFrame({"model": [None, *map(str, mix)]})
    for key, column in given.items() if scenario.traits else ():
        require_choice("fitted trait", str(key), dict.fromkeys(level.partition("=")[0] for level in levels))
        for value in column:
            require_choice(f"fitted {key}", value, [x.partition("=")[2] for x in levels if x.startswith(f"{key}=")])
    is_given = [given.get(level.partition("=")[0], pd.Series(None, given.index)).notna() for level in levels]
    members = np.where(np.reshape(is_given, (len(levels), len(given))), evidence.marked(given, levels), np.nan).T
    return replace(scenario, mix=(0, *mix.values()) if mix else ()), members.astype(np.float32)
