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
    # All figures get the decimals that the interval's width calls for.
    digits = int(np.clip(1 - np.floor(np.log10(high - low)), 1, 5)) if high > low else 3
    each = [f"{mean:.{digits}f} for {name}" for name, mean in zip(names, means, strict=True)]
    text, form = f"The {outcome_of(result)} is {each[0]}, and {each[1]}", f"+.{digits}f"
    if len(names) == 2:
        text += ". The second minus the first is expected to be"
    else:
        text += f": a change of {means[1] - means[0]:{form}}. It is {each[2]}, and {each[3]}: a change of "
        text += f"{means[3] - means[2]:{form}}. The second change minus the first is expected to be"
    sign = "is above 0" if low > 0 else "is below 0" if high < 0 else "includes 0"
    return (
        f"{text} {result['difference'].mean().item():{form}} ({level:.0%} interval: {low:{form}} to {high:{form}}). "
        f"That interval holds the fit's uncertainty, and {sign}. Single runs on the same luck differ by "
        f"{least:{form}} to {most:{form}}."
    )


def labels(result: xr.Dataset) -> list[str]:
    """Name each variant of a check of robustness."""
    pairs = zip(result["assumption"].values, result["value"].values, strict=True)
    return [_NAMED.get(assumption, "{0} {1}").format(assumption, value) for assumption, value in pairs]


def of_robustness(result: xr.Dataset) -> str:
    """Say which conclusions hold, what overturns the others, and which figures move though nothing is overturned."""
    names, assumptions = np.array(labels(result)), result["assumption"].values.tolist()
    varied = [x for x in dict.fromkeys(assumptions) if x != "size" or assumptions.count(x) > 1]
    if not varied:
        return "No assumption of this forecast could be varied, so nothing was checked."
    words = {"chance": "kind of chance", "network": "family of networks"}
    tried = "1 variant" if len(names) == 2 else f"{len(names) - 1} variants"
    listed = ", the ".join(words.get(x, x) for x in varied)
    sentences = [f"In {tried}, these were changed, and nothing else: the {listed}."]
    for conclusion in result["conclusion"].values:
        against = names[result["overturns"].sel(conclusion=conclusion).values]
        fate = f"It is overturned with {', and with '.join(against)}" if len(against) else "No variant overturns that"
        sentences.append(f"The forecast says that {conclusion}. {fate}.")
    if "effect" in result:
        least, most = result["effect"].min().item(), result["effect"].max().item()
        sentences.append(f"The what-if's mean effect lies between {least:+.3g} and {most:+.3g}.")
    steady = []
    for assumption in varied:
        own = np.flatnonzero(result["assumption"].values == assumption)
        if moved := _largest_move(result, own, names):
            sentences.append(moved)
        else:
            steady.append(words.get(assumption, assumption))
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
