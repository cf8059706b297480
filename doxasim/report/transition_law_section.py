"""A fit of the transition law: its rates by pair of opinions and, in the jump form, the moves that it was fitted to."""

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.laws.transition import pairs
from doxasim.report import fit_section, move_plots, pair_plots
from doxasim.report.parts import Plot, Section, Table
from doxasim.report.posterior_plots import Fits
from doxasim.scales.scale import Scale

_FEW_DEBATES = 10
_NEVER = 1e-6
_TITLES = {
    "accept": "Discussant accepts",
    "reject": "Discussant rejects",
    "opponent_accept": "Opponent accepts",
    "opponent_reject": "Opponent rejects",
    "opponent_toward": "Opponent accepts",
    "opponent_away": "Opponent rejects",
}
_STEPS = {
    "accept": "A step toward the opponent.",
    "reject": "A step away, where the scale has room.",
    "opponent_accept": "A step toward the discussant, given a reject.",
    "opponent_reject": "A step away from the discussant, given a reject.",
}
_JUMPS = {
    "accept": "A move of any size toward the opponent.",
    "reject": "A move of any size away from the opponent.",
    "opponent_toward": "A move of any size toward the discussant.",
    "opponent_away": "A move of any size away from the discussant.",
}
_STEPS_AMONG_CHOICES = {
    "accept": "It adopts the opponent's choice.",
    "reject": "It keeps its own choice, and the opponent may answer.",
    "opponent_accept": "It adopts the discussant's choice, given a reject.",
    "opponent_reject": "It keeps its own choice, given a reject.",
}
_JUMPS_AMONG_CHOICES = {
    "accept": "It adopts the opponent's choice.",
    "reject": "It takes a choice that neither held.",
    "opponent_toward": "It adopts the discussant's choice.",
    "opponent_away": "It takes a choice that neither held.",
}


def sections(fits: Fits) -> list[Section]:
    return [_section(name, fit) for name, fit in fits.items()]


def _section(name: str, fit: Fit) -> Section:
    scale = fit.scale
    lead = (
        f"{fit_section.lead(fit)} The tables give posterior mean probabilities. "
        f"{pair_plots.marks(scale)} mark pairs with under {_FEW_DEBATES} debates."
    )
    if fit.law.inferred(fit):
        lead += " Blue rates are measured. Orange ones are inferred from how populations changed."
    if fit.law.offers_tables(fit):
        plots = _rates(fit, _STEPS if scale.ordered else _STEPS_AMONG_CHOICES)
    else:
        plots = _rates(fit, _JUMPS if scale.ordered else _JUMPS_AMONG_CHOICES)
        plots += _moves(fit)
    return Section(
        f"Fit: {name}",
        lead,
        facts=fit_section.facts(fit),
        notices=fit.notices,
        plots=plots,
        tables=[Table("Parameters, with 94% HDIs", fit.parameters.reset_index(), folded=True)],
    )


def _moves(fit: Fit) -> list[Plot]:
    """Between two opinions there is only one move to make, which needs no plot."""
    if fit.scale.size == 2:
        return []
    return [
        move_plots.of_role(fit.scale, role, fit.constants[f"{role}_moves"].values.sum(axis=0))
        for role in fit.protocol.movers
    ]


def _rates(fit: Fit, captions: dict[str, str]) -> list[Plot]:
    debates = np.nan_to_num(_square(fit.scale, fit.training["pair_debates"].values))
    plots = []
    for rate, caption in captions.items():
        for title, means in _means(fit, rate).items():
            if means.max() > _NEVER:
                inferred = rate in fit.law.inferred(fit)
                table = _square(fit.scale, means)
                figure = pair_plots.probabilities(fit.scale, table, debates < _FEW_DEBATES, debates, inferred)
                plots.append(Plot(f"{title} (inferred)" if inferred else title, caption, figure))
    return plots


def _means(fit: Fit, rate: str) -> dict[str, NDArray]:
    """A rate's posterior means by pair, under their title. An aware law has a set for each class of neighbourhood."""
    if rate not in fit.posterior:
        return {}
    mean = fit.posterior[rate].mean(("chain", "draw"))
    if "neighbourhood" not in mean.dims:
        return {_TITLES[rate]: mean.values}
    return {
        f"{_TITLES[rate]}: {around} neighbourhood": mean.sel(neighbourhood=around).values
        for around in mean["neighbourhood"].values
    }


def _square(scale: Scale, by_pair: NDArray) -> NDArray:
    """By (discussant, opponent), with NaN between equals."""
    unequal = pairs.of(scale)
    square = np.full((scale.size, scale.size), np.nan)
    square[unequal.discussant, unequal.opponent] = by_pair
    return square
