"""Free runs of discussions under a dyad fit, and the table of their ends that the engine reads."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import dyad_starts, fits
from doxasim.errors import require_choice, require_memory
from doxasim.records import dyads, files
from doxasim.surrogate import influence, kernel
from doxasim.surrogate.discussion import Opening, bin_of

_STANCES = len(dyads.ANSWERS)
# Of each stance pair, for each posterior draw. Their noise is small beside that of the few dozen that were fitted.
_DISCUSSIONS = 256

_kernel = jax.jit(kernel.discuss, static_argnames="rounds")
_influence = jax.jit(influence.discuss, static_argnames=("rounds", "by_level"))


def topics(fit: xr.DataTree) -> list[str]:
    return fit["constant_data"].dataset["topic"].values.tolist()


def free_runs(
    fit: xr.DataTree, opening: Opening, rounds: int, draws: int, seed: int, without: Sequence[str] = ()
) -> Iterator[NDArray]:
    """Opinions (discussion, round, role) for each draw. `without` switches off terms of the influence law."""
    picked = fits.draws(fit, min(draws, fits.size(fit)), seed)
    if fit.attrs["law"] == "kernel":
        kind, discuss = kernel.Params, partial(_kernel, rounds=rounds)
    else:
        entropies = fit["constant_data"].dataset["entropy"].values.astype(np.float32)
        by_level = files.get(fit, "settings")["by_level"]
        kind, discuss = influence.Params, partial(_influence, rounds=rounds, entropies=entropies, by_level=by_level)  # type: ignore[assignment]
        picked = {name: values for name, values in picked.items() if name not in map(influence.TERMS.get, without)}
    params = {name: picked[name].astype(np.float32) for name in kind._fields if name in picked}
    with progress.task("Simulating discussions", draws) as advance:
        for draw in range(draws):
            own = kind(**{name: values[draw % len(values)] for name, values in params.items()})
            yield np.asarray(discuss(own, jax.random.fold_in(jax.random.key(seed), draw), opening))
            advance(1)


def pair_openings(constants: xr.Dataset, topic: int, framing: int, repeats: int, seed: int) -> Opening:
    """So many discussions of each (initiator's, responder's) stance, with first opinions as the LLM's were."""
    stances = np.indices((_STANCES, _STANCES, repeats))[:2].reshape(2, -1).T
    first = constants["first_opinion"].values[topic, framing]
    opinion = first[stances, np.random.default_rng(seed).integers(first.shape[1], size=stances.shape)]
    sign = list(dyads.FRAMINGS.values())[framing]
    return Opening(opinion.astype(np.float32), stances - dyads.END, *(np.full(len(stances), x) for x in (topic, sign)))


def ends(
    fit: xr.DataTree, topic: str, framing: str, draws: int, seed: int, without: Sequence[str] = (), rounds: int = 0
) -> NDArray:
    """Points of the grid by (draw, own stance, partner's stance, discussion), half of them in each role."""
    require_choice("framing", framing, dyads.FRAMINGS)
    dyad_starts.require_seen(fit, topic, framing)
    require_memory(f"Making {draws:,} draws", draws * 8 * _STANCES**2 * _DISCUSSIONS)
    constants = fit["constant_data"].to_dataset()
    opening = pair_openings(
        constants, topics(fit).index(topic), list(dyads.FRAMINGS).index(framing), _DISCUSSIONS, seed
    )
    runs = free_runs(fit, opening, rounds or int(constants["rounds"]), min(draws, fits.size(fit)), seed, without)
    last = np.array([bin_of(run[:, -1]).astype(np.uint8).reshape(_STANCES, _STANCES, -1, 2) for run in runs])
    both = np.concatenate([last[..., 0], last[..., 1].swapaxes(1, 2)], axis=-1)
    # In order, one random number picks like ends under two laws, which what-ifs gain from.
    return np.sort(both)[np.arange(draws) % len(both)]
