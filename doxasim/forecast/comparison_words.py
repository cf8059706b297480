"""What a contrast and a check of robustness say. This needs none of the engine that made them."""

import numpy as np
import xarray as xr

_NAMED = {"size": "{1}", "chance": "{1} chance"} | dict.fromkeys(("order", "law", "network"), "the {1} {0}")
_CHANCES = ("consensus", "polarisation", "fragmentation", "dominance", "flipped")


def outcome_of(contrast: xr.Dataset) -> str:
    outcome = contrast.attrs["outcome"]
    return f"chance of {outcome.replace('flipped', 'a flip')}" if outcome in _CHANCES else outcome.replace("_", " ")


def of_contrast(result: xr.Dataset) -> str:
    """Give the expected difference with its interval, and then the range of one pair of runs."""
    names, means, level = result["scenario"].values, result["mean"].values, result.attrs["level"]
    (low, high), (least, most) = result["interval"].values, result["single_run"].values
    each = [f"{mean:.3g} for {name}" for name, mean in zip(names, means, strict=True)]
    text = f"The {outcome_of(result)} is {'; '.join(each[:-1])}{';' * (len(each) > 2)} and {each[-1]}. "
    if len(names) == 2:
        text += "The second minus the first is expected to be"
    else:
        text += f"It changes by {means[1] - means[0]:+.3g} within the first pair, and by {means[3] - means[2]:+.3g} "
        text += "within the second. The second change minus the first is expected to be"
    sign = "is above 0" if low > 0 else "is below 0" if high < 0 else "includes 0"
    return (
        f"{text} {result['difference'].mean().item():+.3g} ({level:.0%} interval: {low:+.3g} to {high:+.3g}). That "
        f"interval holds the fit's uncertainty, and {sign}. Single runs on the same luck differ by {least:+.3g} to "
        f"{most:+.3g}."
    )


def labels(result: xr.Dataset) -> list[str]:
    """Name each variant of a check of robustness."""
    pairs = zip(result["assumption"].values, result["value"].values, strict=True)
    return [_NAMED.get(assumption, "{0} {1}").format(assumption, value) for assumption, value in pairs]


def of_robustness(result: xr.Dataset) -> str:
    """Say which conclusions hold, what overturns the others, and which figures move though nothing is overturned."""
    names, sentences = np.array(labels(result)), []
    for conclusion in result["conclusion"].values:
        against = names[result["overturns"].sel(conclusion=conclusion).values]
        fate = f"It is overturned with {', and with '.join(against)}" if len(against) else "That holds in every variant"
        sentences.append(f"The forecast says that {conclusion}. {fate}.")
    steady = []
    for assumption in dict.fromkeys(result["assumption"].values.tolist()):
        own = np.flatnonzero(result["assumption"].values == assumption)
        if moved := _largest_move(result, own, names):
            sentences.append(moved)
        elif assumption != "size" or len(own) > 1:
            steady.append(assumption)
    if steady:
        sentences.append(f"No figure clearly depends on the {' or the '.join(steady)}.")
    if result.attrs["size"] != result.attrs["agents"]:
        sentences.append(f"To save time, assumptions other than size were varied at {result.attrs['size']:,} agents.")
    return " ".join(sentences)


def _largest_move(result: xr.Dataset, variants: np.ndarray, names: np.ndarray) -> str:
    """Describe the clearest change among the variants of one assumption, or return nothing if none is clear."""
    against, chances, means = (result[name].values for name in ("against", "chance", "mean"))
    gaps = np.abs(chances - chances[against]) * result["moves_chance"].values
    shifts = np.abs(means - means[against]) * result["moves_mean"].values
    variant = variants[(gaps if gaps[variants].any() else shifts[:, None])[variants].max(axis=1).argmax()]
    moves = [
        f"the chance of {outcome} goes from {before:.0%} to {after:.0%}"
        for outcome, before, after, gap in zip(
            result["outcome"].values, chances[against[variant]], chances[variant], gaps[variant], strict=True
        )
        if gap
    ]
    if shifts[variant]:
        moves.append(f"{result.attrs['measure']} goes from {means[against[variant]]:.3g} to {means[variant]:.3g}")
    return f"With {names[variant]}, {', and '.join(moves)}." if moves else ""
