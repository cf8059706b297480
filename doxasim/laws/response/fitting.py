"""Fits the response law to single answers, and tests whether traits matter. `docs/laws.md` gives the mathematics."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files, roots, whole_runs
from doxasim.calibrate.personas import HIDDEN, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_count
from doxasim.laws import exchanges, situations
from doxasim.laws.discussions import starts
from doxasim.laws.response import departures, factors, habits, hidden_types, terms
from doxasim.laws.response.factors import RUN, TOPIC, Factor
from doxasim.laws.response.terms import Responds
from doxasim.laws.situations import Situations
from doxasim.libraries import sparse, special
from doxasim.notices import Notice
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment
from doxasim.society.traits import Traits

_MAIN_SPREAD, _DETAIL_GUESS, _RUN_GUESS = 4.0, 0.5, 0.2
# By the number of things that a factor crosses.
_FACTOR_GUESSES = {1: 0.7, 2: 0.2}
# Within a topic, the posterior's covariance is a dense matrix over the effects.
_MOST_EFFECTS = 7500
_STRETCHES = 5
_SIGNIFICANCE = 0.01


class _Pooling(NamedTuple):
    """The factors of the random effects, and which of their levels each cell has. A *cell* is a persona in a run."""

    factors: list[Factor]
    levels: pd.Index
    factor_of_level: NDArray
    membership: sparse.csr_array
    """(cell, level)"""
    topic_of_level: NDArray
    """The topic of all its cells, or `roots.SHARED` if it spans several."""


def fit(data: Experiment, recipe: Recipe, notices: list[Notice]) -> xr.DataTree:
    """Fit the response law by a Laplace approximation, and return the finished fit with these notices added."""
    if whole_runs.needed(data):
        raise InputError(
            "The response law needs single answers, but these runs list only labels or counts, or were under frozen "
            "chance and do not name their agents. Take a law that can be fitted to whole runs, such as a classical one."
        )
    data, of_data = situations.with_listed_movers(data)
    responds = _behaviour(data)
    found = situations.from_runs(responds, data.runs)
    vocabulary, agents, of_traits = _agents(data, hidden_types.chances(data), recipe.seed)
    by_answer, stated = agents.iloc[found.agent], situations.are_stated(data.runs, found)
    exact = all(run.origin.collection for run in data.runs) and stated.mean() > 0.5
    prompts = _prompts(responds, found, by_answer) if exact and stated.all() else None
    # Situations that were asked directly, single meetings and a model's own table have no drift from run to run.
    loose = prompts is not None or all(run.scripted or run.tallies.states == "none" for run in data.runs)
    cells = Traits.from_table(by_answer.assign(**{RUN: ""}) if loose else _in_stretches(by_answer, found.sweep))
    found = replace(found, seen=found.seen._replace(persona=cells.rows))
    pooling, of_pooling = _pooling(cells.personas, responds)
    openings = _openings(data).loc[sorted(set(cells.personas[TOPIC]))]

    # A slope on the topics' openings needs at least three of them.
    has_slope = len(openings) > 2
    lean = factors.opening_lean(openings.loc[cells.personas[TOPIC]].to_numpy()) * has_slope
    distinct, row = found.distinct()
    if prompts is not None:
        # A prompt's probabilities tell no more for having come up often.
        distinct = replace(distinct, weights=distinct.weights / distinct.weights.sum(axis=1, keepdims=True))
    smooth, groups = _choices(responds, distinct, pooling, lean), _groups(responds, pooling)
    fitter = choices.fit_to_chances if exact else choices.fit
    fitted = departures.Fitted(smooth, groups, fitter(smooth, groups, "Fitting the response law"))
    if prompts is None and data.protocol.seats == 1 and departures.are_needed(distinct, fitted.log_chances):
        fitted = departures.refitted(fitted, distinct, fitter)
        of_data.append(departures.NOTICE)

    rng = np.random.default_rng(recipe.seed)
    drawn = fitted.posterior.draws(recipe.effort.draws, rng)
    drawn[:, responds.coefficients] *= has_slope
    of_smooth, further = np.split(drawn, [len(groups.of_effect)], axis=1)
    shown = habits.summarise(responds, found, cells.personas, (smooth.loadings @ of_smooth.T).T.astype(np.float32))
    draws = _labelled(of_smooth.astype(np.float32), responds.coefficients, pooling).merge(shown)
    constants = _constants(fitted.posterior.spread[: len(groups.spread)], pooling, openings)
    # The stretches of one run cannot show that runs are alike.
    if (RUN,) in pooling.factors and _has_repeats(by_answer):
        of_runs = (pooling.factor_of_level == pooling.factors.index((RUN,))).repeat(len(responds.habit_of))
        chosen = responds.coefficients + 1 + np.flatnonzero(of_runs)
        draws["run_spread"] = "draw", choices.scales(fitted.posterior, fitted.groups, chosen, len(drawn), rng)
    if further.size:
        effects, spreads = departures.kept(fitted, further, len(groups.spread))
        draws, constants = draws.merge(effects), constants.merge(spreads)
    if prompts is not None:
        constants = constants.merge(departures.read(found, prompts, fitted.log_chances[row]))
    tree = fit_files.from_draws(draws, list(map(str, shown)), choices.METHOD)
    tree["constant_data"] = constants.merge(starts.constants(data)) if data.protocol.memory.lasts_rounds else constants
    vocabulary.store(tree)
    tree.attrs["sees_neighbourhood"] = int(responds.aware)
    if responds.shown is not None:
        tree.attrs["answers_shown"] = responds.shown
    if recipe.pointwise:
        situations.add_pointwise(tree, data.runs, found, row, map(fitted.made.log_chances, drawn))
    return fit_files.finish(tree, recipe, data, {}, notices + of_data + of_traits + of_pooling)


def traits_that_matter(data: Experiment) -> list[str]:
    """List the traits by which agents depart from one response law for all, by an F test of each habit.

    Each agent counts once, with its mean departure, since its answers are not independent.
    """
    responds, (vocabulary, agents, _) = _behaviour(data), _agents(data)
    found = situations.from_runs(responds, data.runs)
    (distinct, row), own = found.distinct(), len(responds.habit_of)
    nobody = _Pooling([], pd.Index([]), np.zeros(0, int), sparse.csr_array((1, 0)), np.zeros(0, int))
    made = _choices(responds, distinct, nobody, np.zeros((1, 1)))
    mode = choices.fit(made, _groups(responds, nobody), "Testing whether traits matter").mode
    residual = found.weights - np.exp(made.log_chances(mode))[row]
    pulls = residual @ np.arange(found.grid.size) if data.scale.ordered else residual
    values = made.design[:, found.grid.size - own :].toarray().reshape(*distinct.weights.shape, -1)
    departures = pd.DataFrame(np.column_stack([pulls, np.einsum("ao,aoh->ah", residual, values[row])]))
    departures = departures.groupby(found.agent).mean()

    def p_value(trait: str) -> float:
        groups = departures.groupby(agents[trait].to_numpy()[departures.index])
        means, freedom, spare = groups.transform("mean"), groups.ngroups - 1, len(departures) - groups.ngroups
        ratio = means.var() * spare / ((departures - means).var() * freedom)
        return special.fdtrc(freedom, spare, ratio).min() * len(ratio) * len(vocabulary.traits)

    return [trait for trait in vocabulary.traits if p_value(trait) < _SIGNIFICANCE]


def _prompts(responds: Responds, found: Situations, by_answer: pd.DataFrame) -> NDArray | None:
    """Hash each answer's prompt, if the law knows all that readers saw, and each prompt has one set of chances."""
    if responds.protocol.seats > 1 or responds.shown is None or responds.shown > 2:
        return None
    personas = Traits.from_table(by_answer)
    keys = departures.prompt_keys(replace(found, seen=found.seen._replace(persona=personas.rows)), personas.personas)
    return keys if situations.agree(found.weights, keys) else None


def _behaviour(data: Experiment) -> Responds:
    """Return the response law's behaviour for these data, with no more memory than the data can reconstruct."""
    runs, protocol, shown = data.runs, data.protocol, None
    if exchanges.are_needed(protocol):
        stated = (run.conditions.get("memory", protocol.memory.usual_length) for run in runs)
        shown = min(max(require_count("memory", memory) for memory in stated), exchanges.LONGEST)
    elif not all(situations.names_agents(run) and run.surveyed.all() for run in runs) or situations.slips_of_order(
        data
    ):
        shown = 1
    elif known := [run for run in runs if run.scripted or (run.origin.collection and protocol.seats == 1)]:
        shown = min(require_count("memory", run.conditions.get("memory", 1), least=0) for run in known)
    aware = (situations.joined_answers(runs).neighbourhood != UNKNOWN).any()
    return Responds(protocol, protocol.grid(data.scale), shown, bool(aware))


def _labelled(drawn: NDArray, coefficients: int, pooling: _Pooling) -> xr.Dataset:
    """Name the parts of the drawn effects. The runs' own are left out, since no forecast takes them."""
    usual, slope, effects = np.split(drawn, [coefficients, coefficients + 1], axis=1)
    lasting = np.array([RUN not in factors.factor_of(level) for level in pooling.levels])
    variables = {
        "usual": (("draw", "coefficient"), usual),
        "follows_opening": ("draw", slope[:, 0]),
        "effects": (("draw", "level", "habit"), effects.reshape(len(drawn), len(lasting), -1)[:, lasting]),
    }
    return xr.Dataset(variables, {"level": pooling.levels[lasting].to_numpy(str)})


def _constants(spread: NDArray, pooling: _Pooling, openings: pd.DataFrame) -> xr.Dataset:
    """Label the spreads of the factors, which come last among the groups, and the topics' openings."""
    by_factor = spread[-len(pooling.factors) * len(terms.HABITS) :].reshape(len(pooling.factors), -1)
    return xr.Dataset(
        {"spread": (("factor", "kind"), by_factor), "opening": (("fitted_topic", "point"), openings.to_numpy())},
        {"factor": list(map(json.dumps, pooling.factors)), "kind": list(terms.HABITS)},
    )


def _agents(
    data: Experiment, rare: NDArray | None = None, seed: int = 0
) -> tuple[Vocabulary, pd.DataFrame, list[Notice]]:
    """Return the agents of all runs, with their traits as the fit knows them, their topic and their run.

    `rare` is each agent's chance of being of a hidden type.
    """
    agents = situations.agents_in(data.runs)
    agents = agents if rare is None else agents.assign(**{HIDDEN: hidden_types.drawn(rare, seed)})
    vocabulary, notices = Vocabulary.learn(agents)
    if rare is not None:
        text = f"About {rare.mean():.0%} of the agents answer unlike the others, by a type that the data do not name."
        notices.append(Notice("hidden-type", f"{text} The fit takes it as the trait “{HIDDEN}”."))
    known = vocabulary.fitted.personas.iloc[vocabulary.fitted.rows].set_axis(agents.index)
    return vocabulary, known.assign(**{TOPIC: agents.get(TOPIC, ""), RUN: agents.index.astype(str)}), notices


def _has_repeats(by_answer: pd.DataFrame) -> bool:
    """Say whether any topic has a second run."""
    return by_answer[RUN].nunique() > by_answer[TOPIC].nunique()


def _in_stretches(by_answer: pd.DataFrame, sweep: NDArray) -> pd.DataFrame:
    """If no topic has a second run, split each run into spans of sweeps and label each span as a run of its own."""
    if _has_repeats(by_answer):
        return by_answer
    stretch = sweep * _STRETCHES // (sweep.max() + 1)
    return by_answer.assign(**{RUN: by_answer[RUN] + "/" + stretch.astype(str)})


def _openings(data: Experiment) -> pd.DataFrame:
    """Return the mean start of each topic's runs, by (topic, point). It is 0 for meetings outside any society."""
    topics = np.array([conditions.show(run.conditions.get("topic")) for run in data.runs])
    firsts = [run.tallies.shares[0] if len(run.tallies.shares) else 0.0 * run.grid.values for run in data.runs]
    return pd.DataFrame(firsts).groupby(topics).mean()


def _pooling(cells: pd.DataFrame, responds: Responds) -> tuple[_Pooling, list[Notice]]:
    """Choose the factors that fit in `_MOST_EFFECTS`. Runs and interactions may be dropped, but never a trait."""
    room = (_MOST_EFFECTS - responds.coefficients) // len(responds.habit_of)
    kept, left_out, members = [], [], []
    for factor in factors.candidates(cells):
        own = pd.Series(factors.levels(cells, factor))
        own = own[own != ""]
        if own.nunique() <= room:
            room -= own.nunique()
            kept.append(factor)
            members.append(own)
        elif factor == (TOPIC,):
            raise InputError(f"On this scale the response law has room for {room:,} topics. Choose some with --where.")
        elif factor == (RUN,) or len(factor) > 1:
            left_out.append(" by ".join(part.lstrip("/") for part in factor))
        else:
            raise InputError(
                f"The trait {factor[0]} has {own.nunique():,} values, and the response law has room for only {room:,} "
                "more. Merge some of its values, or leave a trait out of the table of agents."
            )
    listed = pd.concat(members)
    numbers, levels = pd.factorize(listed, sort=True)
    membership = sparse.csr_array((np.ones(len(listed)), (listed.index, numbers)), (len(cells), len(levels)))
    of_level = np.array([kept.index(factors.factor_of(level)) for level in levels])
    topics = pd.Series(pd.factorize(cells[TOPIC])[0][listed.index]).groupby(numbers)
    topic = topics.first().where((topics.nunique() == 1) & (cells[TOPIC].nunique() > 1), roots.SHARED).to_numpy()
    text = f"The response law has room for {_MOST_EFFECTS:,} effects, so it leaves out those of {', '.join(left_out)}."
    return _Pooling(kept, levels, of_level, membership, topic), [Notice("too-many-effects", text)] if left_out else []


def _choices(responds: Responds, distinct: Situations, pooling: _Pooling, lean: NDArray) -> choices.Choices:
    """Build the multinomial logit. Its effects are the mean coefficients, a slope on `lean`, and each level's."""
    own, coefficients = len(responds.habit_of), responds.coefficients
    of_cells = [
        sparse.kron(np.ones((len(lean), 1)), sparse.eye_array(own, coefficients)),
        np.pad(lean, ((0, 0), (0, own - lean.shape[1]))).reshape(-1, 1),
        sparse.kron(pooling.membership, sparse.eye_array(own)),
    ]
    shared = sparse.eye_array(coefficients - own, coefficients, k=own)
    loadings = sparse.block_array([[shared, None, None], of_cells], format="csr")
    return choices.Choices(terms.design(responds, distinct.seen, distinct.turn), loadings, distinct.weights)


def _groups(responds: Responds, pooling: _Pooling) -> choices.Groups:
    """Group the effects that share a prior: those of a block, the opening's weight, and a factor's for one habit."""
    sizes, pooled = (np.array(column) for column in zip(*responds.layout, (1, False), strict=True))
    of_levels = len(sizes) + len(terms.HABITS) * pooling.factor_of_level[:, None] + responds.habit_of
    of_effect = np.append(np.repeat(np.arange(len(sizes)), sizes), of_levels)
    guesses = [_RUN_GUESS if RUN in factor else _FACTOR_GUESSES[len(factor)] for factor in pooling.factors]
    spread = np.append(np.where(pooled, _DETAIL_GUESS, _MAIN_SPREAD), np.repeat(guesses, len(terms.HABITS)))
    block = np.append(np.full(sizes.sum(), roots.SHARED), pooling.topic_of_level.repeat(len(responds.habit_of)))
    return choices.Groups(of_effect, spread, np.append(pooled, np.ones(len(spread) - len(pooled), bool)), block)
