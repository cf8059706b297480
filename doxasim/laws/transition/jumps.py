"""The jump form of the transition law: a chance for every opinion that an agent could take. See `docs/laws.md`.

A *cell* is all that an agent decides by: a context, its own opinion and the other's. The discussant's context is its
class of neighbourhood, and the opponent's is the discussant's step. A softmax over the features of a move gives what
cells have in common, and each cell's own chances are Dirichlet around that. So a cell with many debates follows its
counts, and one with none follows the cells that are like it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import density, fit_files, modes, nuts, priors
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import require_memory
from doxasim.laws import listed_moves
from doxasim.laws.transition import evidence, fitting, move_features, pairs
from doxasim.laws.transition.dynamics import Landings
from doxasim.laws.transition.move_features import Features
from doxasim.libraries import dist, numpyro, special
from doxasim.notices import Notice
from doxasim.protocols import steps
from doxasim.protocols.steps import NEIGHBOURHOODS, STEPS
from doxasim.records import debates, files, meetings, run_datasets
from doxasim.records.debates import UNKNOWN
from doxasim.records.meetings import Log
from doxasim.records.runs import DebateRun
from doxasim.scales.scale import Scale

DEFAULT_PRIORS = {"jump_main": "Normal(0, 3)", "jump_detail": "Normal(0, 0.7)", "jump_likeness": "LogNormal(4, 2)"}
POSITIVE = {"jump_likeness"}

# The step form has rates for every pair, and samples too slowly on a longer scale.
_LONGEST_STEPPED_SCALE = 11
# Moves against the step rule are dropped as slips up to this rate, among the debates in which they could happen. If all
# went one way, that would add up to about a tenth of a step in 100 sweeps.
_MOST_OFF_RULE = 0.001
_DRAWS_AT_A_TIME = 50


class Decisions(NamedTuple):
    """One role's moves."""

    role: str
    counts: NDArray
    """(context, own opinion, other's opinion, opinion afterwards)"""
    features: Features


def has_jumps(debate_runs: Sequence[DebateRun]) -> bool:
    """Whether an agent ever moves by more than a step or, among choices, to one that is not the other's."""
    for run in debate_runs:
        if run.log is not None:
            before, after = run.log.before, run.log.after
            by_rule = [steps.move(run.scale, before, before[:, ::-1], pull) for pull in (1, 0, -1)]
            near = np.abs(after - before) <= 1 if run.scale.ordered else np.any(after == np.array(by_rule), axis=0)
            if not (near | (after == UNKNOWN)).all():
                return True
    return False


def reason(debate_runs: Sequence[DebateRun]) -> str:
    """Why these runs need the jump form, or nothing if the step form suits them."""
    scale, logs = debate_runs[0].scale, [run.log for run in debate_runs if run.log is not None]
    if has_jumps(debate_runs):
        return "agents move by more than one step" if scale.ordered else "agents take choices that neither held"
    if logs and all(run.discussant_steps == "observed" for run in debate_runs):
        log = meetings.joined(logs)
        seen, equal = debates.classify(scale, log.before, log.after), log.before[:, 0] == log.before[:, 1]
        if seen.equals_moved.sum() > _MOST_OFF_RULE * equal.sum():
            return "agents move when they agree"
        if seen.unprovoked.sum() > _MOST_OFF_RULE * (~equal).sum():
            return "opponents move without a reject"
    return f"the scale has over {_LONGEST_STEPPED_SCALE} opinions" if scale.size > _LONGEST_STEPPED_SCALE else ""


def fit(data: xr.Dataset, recipe: Recipe, why: str) -> xr.DataTree:
    scale, aware = files.scale_of(data), evidence.lists_neighbourhoods(run_datasets.debates_in(data))
    protocol, log, notices = listed_moves.of_runs(data)
    log = log.take(listed_moves.new(data))
    texts = {name: text for name, text in recipe.prior_texts().items() if name in DEFAULT_PRIORS}
    parsed = {name: priors.parse(text) for name, text in texts.items()}
    rng = np.random.default_rng(recipe.seed)

    posterior, constants, step_chances, stats = xr.Dataset(), xr.Dataset(), [], []
    for role in protocol.movers:
        decisions = _decisions(role, _counts(scale, log, role, aware), scale)
        values, chains = _sample(decisions, parsed, recipe)
        posterior[f"{role}_effects"] = ("chain", "draw", f"{role}_feature"), values["effects"]
        posterior[f"{role}_likeness"] = ("chain", "draw"), values["likeness"]
        posterior = posterior.assign_coords({f"{role}_feature": decisions.features.names})
        constants[f"{role}_moves"] = (f"{role}_context", "own", "other", "after"), decisions.counts
        effects, likeness = np.concatenate(values["effects"]), np.concatenate(values["likeness"])
        step_chances.append(_step_chances(decisions, effects, likeness, scale, rng))
        stats.append(chains.stats)
    rates = _rates(scale, recipe.effort.chains, *step_chances)
    shown = [*map(str, rates), *(f"{role}_likeness" for role in protocol.movers)]

    # The roles share no parameter and are sampled apart. A draw has diverged if either did.
    diverging = np.any([one["diverging"] for one in stats], axis=0)
    tree = fit_files.build(posterior.merge(rates), {"diverging": diverging}, fitting.training(data), shown)
    tree["constant_data"] = constants.assign_coords(dict.fromkeys(("own", "other", "after"), scale.coordinate))
    tree.attrs.update(form="jumps", variant=recipe.variant)
    notices.append(Notice("jump-form", f"The law is fitted in its jump form, since {why}."))
    if unused := [name for name in recipe.priors if name not in texts]:
        notices.append(Notice("unused-option", f"The jump form has no {', '.join(unused)}, so that prior is not used."))
    return fit_files.finish(tree, recipe, protocol, texts, notices)


def landings(fit: Fit, draws: Draws) -> Landings:
    """Each draw's chances. Where opponents never move, they stay whatever the discussant does."""
    size = fit.scale.size
    require_memory(f"Making {draws.number:,} draws on a scale of {size}", 60 * draws.number * size**3)
    picked, rng = fit.draws(draws.number, draws.seed), np.random.default_rng([draws.seed, 1])
    stay = np.eye(size, dtype=np.float32)[:, None].repeat(size, axis=1)
    chances = {"opponent": np.broadcast_to(stay, (draws.number, 1, *stay.shape))}
    for role in fit.protocol.movers:
        decisions = _decisions(role, fit.constants[f"{role}_moves"].values, fit.scale)
        chances[role] = np.empty((draws.number, *decisions.counts.shape), np.float32)
        for piece in _pieces(draws.number):
            weights = _weights(decisions, picked[f"{role}_effects"][piece], picked[f"{role}_likeness"][piece])
            chances[role][piece] = _dirichlet(weights, rng)
    return Landings(chances["discussant"], chances["opponent"][:, None], np.zeros((draws.number, 1, 1, 1)))


def _counts(scale: Scale, log: Log, role: str, aware: bool) -> NDArray:
    (discussant, opponent), after = log.before.T, log.after
    if role == "discussant":
        contexts = len(NEIGHBOURHOODS) if aware else 1
        # Between equals no neighbour leans either way, and the data need not say so.
        context = np.where(discussant == opponent, steps.Neighbourhood.MIXED, log.neighbourhood)
        context = context if aware else np.zeros_like(context)
        cell = context, discussant, opponent, after[:, 0]
    else:
        contexts = len(STEPS)
        cell = steps.seen_step(scale, discussant, opponent, after[:, 0]), opponent, discussant, after[:, 1]
    counts: NDArray = np.zeros((contexts, scale.size, scale.size, scale.size), np.int32)
    np.add.at(counts, cell, 1)
    return counts


def _decisions(role: str, counts: NDArray, scale: Scale) -> Decisions:
    contexts = STEPS if role == "opponent" else NEIGHBOURHOODS[: len(counts)]
    return Decisions(role, counts, move_features.of(scale, tuple(contexts)))


def _model(counts: NDArray, features: Features, given: Mapping[str, dist.Distribution]) -> None:
    """`counts` is (cell, opinion afterwards). Each cell's own chances are integrated out."""
    main = numpyro.sample("main", given["jump_main"].expand((features.main,)))
    detail = numpyro.sample("detail", given["jump_detail"].expand((len(features.names) - features.main,)))
    likeness = numpyro.sample("likeness", given["jump_likeness"])
    effects = numpyro.deterministic("effects", jnp.concatenate([main, detail]))
    weights = likeness * jax.nn.softmax((effects[features.which] * features.value).sum(axis=-1))
    cell, after = np.nonzero(counts)
    seen = weights[cell, after] + 1e-300
    by_move = gammaln(seen + counts[cell, after]) - gammaln(seen)
    by_cell = gammaln(likeness + counts.sum(axis=1)) - gammaln(likeness)
    numpyro.factor("moves", by_move.sum() - by_cell.sum())


def _sample(
    decisions: Decisions, given: Mapping[str, dist.Distribution], recipe: Recipe
) -> tuple[dict[str, NDArray], nuts.Chains]:
    """By NUTS, in coordinates in which the curvature at the mode is 1, since the effects are strongly correlated."""
    met = decisions.counts.any(axis=-1)
    features = decisions.features._replace(which=decisions.features.which[met], value=decisions.features.value[met])
    with jax.enable_x64():
        posterior = density.Density(_model, decisions.counts[met], features, given)
        with progress.task("Finding the mode", 1):
            mode = modes.Climber(posterior).climb(np.asarray(posterior.centre))
        axes, size = np.linalg.cholesky(mode.covariance), len(mode.point)
        starts = np.random.default_rng(recipe.seed).normal(0, 0.1, (recipe.effort.chains, size))
        chains = nuts.sample(
            lambda at: posterior(axes @ at + mode.point), starts, np.ones(size), recipe.effort, recipe.seed
        )
        return posterior.values(chains.positions @ axes.T + mode.point), chains


def _weights(decisions: Decisions, effects: NDArray, likeness: NDArray) -> NDArray:
    """Each cell's posterior Dirichlet, by (draw, context, own opinion, other's opinion, opinion afterwards)."""
    common = special.softmax(decisions.features.logits(effects), axis=-1)
    return likeness[:, None, None, None, None] * common + decisions.counts


def _dirichlet(weights: NDArray, rng: np.random.Generator) -> NDArray:
    drawn = rng.gamma(weights) + 1e-30 * weights
    return drawn / drawn.sum(axis=-1, keepdims=True)


def _pieces(draws: int) -> list[slice]:
    return [slice(first, first + _DRAWS_AT_A_TIME) for first in range(0, draws, _DRAWS_AT_A_TIME)]


def _step_chances(
    decisions: Decisions, effects: NDArray, likeness: NDArray, scale: Scale, rng: np.random.Generator
) -> NDArray:
    """Draws of the chance of each of `STEPS`, by (draw, context, own opinion, other's opinion, step)."""
    is_step = np.eye(len(STEPS))[steps.seen_step(scale, *np.indices((scale.size,) * 3))]
    by_step = [
        np.einsum("dcija,ijas->dcijs", _weights(decisions, effects[piece], likeness[piece]), is_step, optimize=True)
        for piece in _pieces(len(effects))
    ]
    return _dirichlet(np.concatenate(by_step), rng).astype(np.float32)


def _rates(scale: Scale, chains: int, discussant: NDArray, opponent: NDArray | None = None) -> xr.Dataset:
    """The chances of a move toward and away for each pair, which is how people read the law."""
    unequal, aware = pairs.of(scale), discussant.shape[1] > 1
    first = discussant[:, :, unequal.discussant, unequal.opponent]
    rates = {"accept": first[..., 0], "reject": first[..., 1]}
    if opponent is not None:
        second = np.einsum("dcps,dspt->dcpt", first, opponent[:, :, unequal.opponent, unequal.discussant])
        rates |= {"opponent_toward": second[..., 0], "opponent_away": second[..., 1]}
    dims = "chain", "draw", "neighbourhood", "pair"
    labelled = xr.Dataset({name: (dims, rate.reshape(chains, -1, *rate.shape[1:])) for name, rate in rates.items()})
    labelled = labelled.assign_coords(neighbourhood=NEIGHBOURHOODS) if aware else labelled.isel(neighbourhood=0)
    return labelled.assign_coords(unequal.coords())
