"""The jump form of the transition law: a chance for every opinion that an agent could take. See `docs/laws.md`.

A *cell* is all that an agent decides by: a context, its own opinion and the other's. The discussant's context is its
class of neighbourhood, and the opponent's is the discussant's step. A softmax over the features of a move gives what
cells have in common, and each cell's own chances are Dirichlet around that. So a cell with many debates follows its
counts, and one with none follows the cells that are like it.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, nuts, priors
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import require_memory
from doxasim.laws import situations
from doxasim.laws.transition import evidence, fitting, move_features, pairs
from doxasim.libraries import numpyro, special
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL, steps
from doxasim.protocols.steps import NEIGHBOURHOODS, STEPS
from doxasim.records import debates
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

DEFAULT_PRIORS = {"jump_main": "Normal(0, 3)", "jump_detail": "Normal(0, 0.7)", "jump_likeness": "LogNormal(4, 2)"}
POSITIVE = {"jump_likeness"}

# The step form has rates for every pair, and samples too slowly on a longer scale.
_LONGEST_STEPPED_SCALE = 11
# Moves against the step rule are dropped as slips up to this rate, among the debates in which they could happen. If all
# went one way, that would add up to about a tenth of a step in 100 sweeps.
_MOST_OFF_RULE = 0.001
_DRAWS_AT_A_TIME = 50


def has_jumps(data: Experiment) -> bool:
    """Say whether an agent ever moves by more than a step or, among choices, to one that is not the other's."""
    before, after = fitting.listed_moves(data)
    near = np.abs(after - before) <= 1 if data.scale.ordered else (after == before) | (after == before[:, ::-1])
    return not (near | (after == UNKNOWN)).all()


def reason(data: Experiment) -> str:
    """Say why these data need the jump form, or return "" if the step form suits them."""
    scale, (before, after) = data.scale, fitting.listed_moves(data)
    if has_jumps(data):
        return "agents move by more than one step" if scale.ordered else "agents take choices that neither held"
    if all(run.answers is not None for run in data.runs):
        seen, equal = debates.classify(scale, before, after), before[:, 0] == before[:, 1]
        if seen.equals_moved.sum() > _MOST_OFF_RULE * equal.sum():
            return "agents move when they agree"
        if seen.unprovoked.sum() > _MOST_OFF_RULE * (~equal).sum():
            return "opponents move without a reject"
    return f"the scale has over {_LONGEST_STEPPED_SCALE} opinions" if scale.size > _LONGEST_STEPPED_SCALE else ""


def fit(data: Experiment, recipe: Recipe, why: str) -> xr.DataTree:
    """Fit the jump form, with a notice that says `why` it was taken. The roles share no parameter."""
    data, notices = situations.with_listed_movers(data)
    scale, answers = data.scale, situations.joined_answers(data.runs)
    texts = {name: text for name, text in recipe.prior_texts().items() if name in DEFAULT_PRIORS}
    posterior, constants, step_chances, diverging = xr.Dataset(), xr.Dataset(), [], []
    is_step = np.eye(len(STEPS))[steps.seen_step(scale, *np.indices((scale.size,) * 3))]
    rng = np.random.default_rng(recipe.seed)
    for seat in data.protocol.mover_seats:
        role, counts = MUTUAL.roles[seat], _counts(scale, answers, seat, evidence.lists_neighbourhoods(data.runs))
        features = _features(scale, seat, counts)
        model = partial(_model, counts, features, texts)
        values, stats = nuts.sample_model(model, recipe.effort, recipe.seed, climbs=1)
        posterior[f"{role}_effects"] = ("chain", "draw", f"{role}_feature"), values["effects"]
        posterior[f"{role}_likeness"] = ("chain", "draw"), values["likeness"]
        posterior = posterior.assign_coords({f"{role}_feature": features.names})
        constants[f"{role}_moves"] = (f"{role}_context", "own", "other", "after"), counts
        pieces = _weights(counts, features, np.concatenate(values["effects"]), np.concatenate(values["likeness"]))
        by_step = [np.einsum("dcija,ijas->dcijs", weights, is_step, optimize=True) for weights in pieces]
        step_chances.append(_dirichlet(np.concatenate(by_step), rng))
        diverging.append(stats["diverging"])
    rates = _rates(scale, recipe.effort.chains, *step_chances)
    shown = [*map(str, rates), *(str(name) for name in posterior if str(name).endswith("likeness"))]
    stats = {"diverging": np.any(diverging, axis=0)}
    tree = fit_files.from_chains(posterior.merge(rates), stats, shown, form="jumps", variant=recipe.variant)
    tree["constant_data"] = constants.assign_coords(dict.fromkeys(("own", "other", "after"), scale.coordinate))
    notices.append(Notice("jump-form", f"The law is fitted in its jump form, since {why}."))
    if unused := [name for name in recipe.priors if name not in texts]:
        notices.append(Notice("unused-option", f"The jump form has no {', '.join(unused)}, so that prior is not used."))
    return fit_files.finish(tree, recipe, data, texts, notices)


def landings(fit: Fit, draws: Draws) -> tuple[NDArray, ...]:
    """Draw each role's log-probabilities by (draw, context, own, other, next opinion). An unfitted opponent stays."""
    size = fit.scale.size
    require_memory(f"Making {draws.number:,} draws on a scale of {size}", 60 * draws.number * size**3)
    picked, rng = fit.draws(draws.number, draws.seed), np.random.default_rng([draws.seed, 1])
    chances = [np.broadcast_to(np.eye(size, dtype=np.float32)[:, None], (draws.number, 1, size, size, size))] * 2
    for seat in fit.protocol.mover_seats:
        role = MUTUAL.roles[seat]
        counts, effects = fit.constants[f"{role}_moves"].values, picked[f"{role}_effects"]
        pieces = _weights(counts, _features(fit.scale, seat, counts), effects, picked[f"{role}_likeness"])
        chances[seat] = np.concatenate([_dirichlet(weights, rng) for weights in pieces])
    return tuple(np.log(table + 1e-30) for table in chances)


def _counts(scale: Scale, answers: Answers, seat: int, aware: bool) -> NDArray:
    """Count the moves from one seat by (context, own opinion, other's opinion, opinion afterwards)."""
    answers = answers.take(answers.evidence[:, seat])
    own, other = answers.before[:, seat], answers.before[:, 1 - seat]
    if seat:
        contexts, context = len(STEPS), steps.seen_step(scale, other, own, answers.after[:, 0])
    else:
        # Between equals no neighbour leans either way, and the data need not say so.
        context = np.where(own == other, steps.Neighbourhood.MIXED, answers.neighbourhood) * aware
        contexts = len(NEIGHBOURHOODS) if aware else 1
    counts: NDArray = np.zeros((contexts, scale.size, scale.size, scale.size), np.int32)
    np.add.at(counts, (context, own, other, answers.after[:, seat]), 1)
    return counts


def _features(scale: Scale, seat: int, counts: NDArray) -> move_features.Features:
    """Return the features of moves for the discussant (seat 0) or the opponent (seat 1)."""
    return move_features.for_scale(scale, STEPS if seat else tuple(NEIGHBOURHOODS[: len(counts)]))


def _model(counts: NDArray, features: move_features.Features, texts: Mapping[str, str]) -> None:
    """Draw one role's effects and score its moves, with each cell's own chances integrated out."""
    main = numpyro.sample("main", priors.parse(texts["jump_main"]).expand((features.main,)))
    detail = numpyro.sample("detail", priors.parse(texts["jump_detail"]).expand((len(features.names) - features.main,)))
    likeness = numpyro.sample("likeness", priors.parse(texts["jump_likeness"]))
    effects, met = numpyro.deterministic("effects", jnp.concatenate([main, detail])), counts.any(axis=-1)
    weights = likeness * jax.nn.softmax((effects[features.which[met]] * features.value[met]).sum(axis=-1))
    moves = np.nonzero(counts[met])
    seen = weights[moves] + 1e-300
    by_move = gammaln(seen + counts[met][moves]) - gammaln(seen)
    by_cell = gammaln(likeness + counts[met].sum(axis=1)) - gammaln(likeness)
    numpyro.factor("moves", by_move.sum() - by_cell.sum())


def _weights(
    counts: NDArray, features: move_features.Features, effects: NDArray, likeness: NDArray
) -> Iterator[NDArray]:
    """Yield posterior Dirichlet concentrations by (draw, context, own, other, after), a batch of draws at a time."""
    for first in range(0, len(effects), _DRAWS_AT_A_TIME):
        piece = slice(first, first + _DRAWS_AT_A_TIME)
        yield likeness[piece, None, None, None, None] * special.softmax(features.logits(effects[piece]), -1) + counts


def _dirichlet(weights: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw chances along the last axis from Dirichlet distributions with these concentrations."""
    drawn = rng.gamma(weights) + 1e-30 * weights
    return (drawn / drawn.sum(axis=-1, keepdims=True)).astype(np.float32)


def _rates(scale: Scale, chains: int, discussant: NDArray, opponent: NDArray | None = None) -> xr.Dataset:
    """Label the chances of a move toward and away for each pair, which is how people read the law."""
    unequal, aware = pairs.on_scale(scale), discussant.shape[1] > 1
    first = discussant[:, :, unequal.discussant, unequal.opponent]
    rates = {"accept": first[..., 0], "reject": first[..., 1]}
    if opponent is not None:
        second = np.einsum("dcps,dspt->dcpt", first, opponent[:, :, unequal.opponent, unequal.discussant])
        rates |= {"opponent_toward": second[..., 0], "opponent_away": second[..., 1]}
    dims = "chain", "draw", "neighbourhood", "pair"
    labelled = xr.Dataset({name: (dims, rate.reshape(chains, -1, *rate.shape[1:])) for name, rate in rates.items()})
    labelled = labelled.assign_coords(neighbourhood=NEIGHBOURHOODS) if aware else labelled.isel(neighbourhood=0)
    return labelled.assign_coords(pair=unequal.names)
