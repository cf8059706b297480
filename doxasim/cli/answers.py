"""What several commands print of forecasts, tipping points, validations and comparisons."""

import json
import math
from typing import TYPE_CHECKING, Any

from doxasim.cli.running import Answer

if TYPE_CHECKING:
    import xarray as xr

    from doxasim.forecast.bands import Band

_MOST_LINES = 12


def forecast(run: "xr.Dataset") -> Answer:
    """Describe the end of a forecast: its shares, outcomes and any what-if, and how far it can be trusted."""
    from doxasim.forecast import trust
    from doxasim.forecast.bands import Band
    from doxasim.forecast.outcomes import by_fit, flip_in_words
    from doxasim.records import chance, files

    if run.attrs["kind"] == "accuracy":
        return _accuracy(run)
    final, band = run.isel(sweep=-1), Band.from_run(run)
    outcomes = run["outcome"].attrs["flag_meanings"].split()
    chances = {name: float((run["outcome"] == index).mean()) for index, name in enumerate(outcomes)}
    has_mean = "mean_opinion" in run
    fields: dict[str, Any] = {
        "opinions": run["opinion"].values,
        "final_shares": final["shares"].mean("draw").values,
        "outcomes": chances,
        "final_shares_band": _bounds(final["shares"], band),
        "final_mean": float(final["mean_opinion"].mean()) if has_mean else None,
        "band": _bounds(final["mean_opinion" if has_mean else "shares"], band) | {"distinct_draws": band.distinct},
    }
    after = f"after {run.sizes['sweep'] - 1:,} sweeps"
    lines = _ordered_lines(final, after, band) if has_mean else _choice_lines(final, after, band)
    among = ""
    if "free_shares" in run:
        fields["final_free_shares"] = final["free_shares"].mean("draw").values
        among = " among the free agents"
    if committed := json.loads(run.attrs["scenario"]).get("committed"):
        fields["committed"] = committed
        lines.append(f"These figures include {committed['agents']:,} agents committed to {committed['opinion']}")
    if "flipped" in run:
        fields |= {"flip_chance": float(run["flipped"].mean()), "flip_time": _time(run["flip_time"], band)}
        lines.append(flip_in_words(run))
    fields["unanimity_time"] = times = _time(run["unanimity_time"], band)
    if 0 < times["median"] < math.inf:
        high = f"{times['high']:.3g}" if math.isfinite(times["high"]) else "not within the run"
        lines.append(
            f"Sweeps until all agree: {times['median']:.3g} in the median ({band.name}: {times['low']:.3g} to {high})"
        )
    lines.append(f"Outcomes{among}: " + ", ".join(f"{name} {share:.0%}" for name, share in chances.items()))

    if "same_side" in run and final["same_side"].notnull().all():
        fields |= {
            f"final_{key}": float(final[key].mean()) for key in ("same_side", "mean_neighbours", "most_neighbours")
        }
        start = float(run["same_side"].isel(sweep=0).mean())
        lines.append(f"Ties within one side go from {start:.0%} to {band.around(final['same_side'], '.0%')}")
        if "baseline_same_side" in run:
            lines[-1] += f", and to {float(final['baseline_same_side'].mean()):.0%} without the what-if"
    if "share_beyond_fit" in run:
        fields["share_beyond_fit"] = float(run["share_beyond_fit"].mean("draw").max())
    if "difference" in run:
        change = final["difference"]
        fields |= {"difference": change.mean("draw").values, "difference_band": _bounds(change, band)}
        lines += _what_if_lines(change, band)
    for name in (name for name in ("spread", "polarisation") if f"{name}_difference" in run):
        change = final[f"{name}_difference"]
        fields[f"{name}_difference"] = {"mean": change.mean().item()} | _bounds(change, band)
        lines.append(f"It changes the {name} by {band.around(change, '+.2f')}")
    if "free_difference" in run:
        fields["free_difference"] = float(final["free_difference"].mean())
        lines.append(f"Among the free agents alone, by {band.around(final['free_difference'], '+.2f')}")
    if "fit" in run.dims:
        measure, values = by_fit(run, files.scale_of(run))
        present = {own["fit"].item(): own for own in values.T if own.notnull().any()}
        fields["by_model"] = {name: {"mean": own.mean().item()} | _bounds(own, band) for name, own in present.items()}
        lines += [f"Among the {name} agents, the {measure} is {band.around(x, '.2f')}" for name, x in present.items()]
    lines += by_conditions(run, fields)
    fields["trust"] = trust.from_run(run, [])
    lines += [f"{heading}: {fact}" for heading, fact in trust.in_words(fields["trust"]).items()]
    fields |= {
        "protocol": run.attrs["protocol"],
        "order": run.attrs["order"],
        "chance": chance.from_conditions(run.attrs),
    }
    return Answer("\n".join(lines), fields, run)


def _accuracy(result: "xr.Dataset") -> Answer:
    """Describe how often a group is right in each round, what that costs, and how far it can be trusted."""
    from doxasim.forecast import accuracy_words, trust

    band, final, told = accuracy_words.band_of(result), result.isel(sweep=-1), trust.from_run(result, [])

    def summary(values: "xr.DataArray") -> dict[str, Any]:
        return {"mean": values.mean("draw").values} | _bounds(values, band)

    table = (
        result[["vote_accuracy", "agent_accuracy", "talked_out", "talked_into", "calls"]].mean("draw").to_dataframe()
    )
    fields = {"accuracy": {"vote": summary(final["vote_accuracy"]), "agents": summary(final["agent_accuracy"])}}
    fields |= {key: summary(final[key]) for key in ("talked_out", "talked_into", "difference") if key in final}
    if "trait" in final.dims:
        fields["by_trait"] = {own["trait"].item(): summary(own) for own in final["accuracy_by_trait"].T}
    lines = [
        accuracy_words.in_words(result),
        table.rename_axis("round").to_string(float_format="{:.3f}".format, max_rows=14),
    ]
    lines += [
        f"With {name}, an agent is right {own['mean']:.1%} of the time"
        for name, own in fields.get("by_trait", {}).items()
    ]
    lines += [f"{heading}: {fact}" for heading, fact in trust.in_words(told).items()]
    more = {"calls": final["calls"].item(), "questions": result.attrs["questions"], "by_sweep": table.to_dict("list")}
    return Answer("\n".join(lines), fields | more | {"trust": told}, result)


def _time(times: "xr.DataArray", band: "Band") -> dict[str, Any]:
    """Summarise the draws' times. One that never comes counts as the longest, and the chance says how many do come."""
    endless = times.fillna(math.inf)
    median = sorted(endless.values)[(times.size - 1) // 2]
    return {"median": median, "chance": float(times.notnull().mean())} | _bounds(endless, band)


def hysteresis(result: "xr.Dataset") -> Answer:
    """Describe where a society tips each way, whether that lasts, and how far it can be trusted."""
    from doxasim.forecast import trust
    from doxasim.forecast.hysteresis import by_case, in_words

    table, told = by_case(result), trust.from_run(result, [])
    fields = {"cases": table.to_dict("index")} if len(table) > 1 else table.iloc[0].to_dict()
    shown = table[["locked_in", "tips_up", "tips_down"]].to_string(float_format="{:.2f}".format, max_rows=_MOST_LINES)
    lines = [
        in_words(result),
        *[shown] * (len(table) > 1),
        *(f"{heading}: {fact}" for heading, fact in trust.in_words(told).items()),
    ]
    return Answer("\n".join(lines), fields | {"trust": told}, result)


def tipping(result: "xr.Dataset") -> Answer:
    """Describe a tipping point, and how far it can be trusted."""
    from doxasim.forecast import trust
    from doxasim.forecast.bands import Band
    from doxasim.forecast.tipping_points import in_words, placements_in_words

    if result.attrs["kind"] == "placements":
        table = result[["median", "low", "high"]].to_dataframe().to_dict("index")
        return Answer(placements_in_words(result), {"thresholds": table, "trust": trust.from_run(result, [])}, result)
    fields: dict[str, Any] = {
        "threshold": {name: result.attrs[name] for name in ("median", "low", "high")}
        | {"level": Band.from_run(result).level},
        "curve": {"share": result["share"].values, "flip_chance": result["flip_chance"].values},
        "trust": trust.from_run(result, []),
    }
    lines = by_conditions(result, fields)
    lines += [f"{heading}: {fact}" for heading, fact in trust.in_words(fields["trust"]).items()]
    return Answer("\n".join([in_words(result), *lines]), fields, result)


def by_conditions(result: "xr.Dataset", fields: dict[str, Any]) -> list[str]:
    """Return lines on each condition that differs between the draws, and add its keys to `fields`."""
    from doxasim.forecast import by_condition

    lines = []
    for finding in by_condition.findings(result):
        fields |= {f"{finding.key}_share": finding.share, f"by_{finding.key}": finding.table.to_dict("index")}
        lines.append(finding.in_words())
        for value, row in finding.table[:_MOST_LINES].iterrows():
            band = f"{row['level']:.0%} band: {row['low']:.3g} to {row['high']:.3g}"
            band = band if row["level"] else "one draw"
            lines.append(f"  {finding.key}={str(value)[:60]}: {row['mean']:.3g} ({band})")
        lines += [f"  and {len(finding.table) - _MOST_LINES:,} more, which --json lists"] * (
            len(finding.table) > _MOST_LINES
        )
    return lines


def _ordered_lines(final: "xr.Dataset", after: str, band: "Band") -> list[str]:
    """Write the final mean opinion and shares of a forecast on an ordered scale."""
    from doxasim.forecast import outcomes
    from doxasim.scales.scale import LONGEST_RATING

    opinions = final["opinion"].values.tolist()
    counted = f", counting {opinions[0]} as 0" if isinstance(opinions[0], str) else ""
    shares, what = final["shares"].mean("draw").values, "opinions"
    if len(shares) > LONGEST_RATING:
        shares, what = outcomes.in_stretches(shares, 10), "each tenth from"
    return [
        f"Mean opinion {after}{counted}: {band.around(final['mean_opinion'], '.2f')}",
        f"Shares of {what} {opinions[0]} to {opinions[-1]}: {' '.join(f'{share:.1%}' for share in shares)}",
    ]


def _choice_lines(final: "xr.Dataset", after: str, band: "Band") -> list[str]:
    """Write the final share of each unordered choice, with its band."""
    return [
        f"Share of {choice} {after}: {band.around(final['shares'].sel(opinion=choice), '.1%')}"
        for choice in final["opinion"].values
    ]


def _what_if_lines(change: "xr.DataArray", band: "Band") -> list[str]:
    if "opinion" not in change.dims:
        return [f"The what-if changes that mean by {band.around(change, '+.2f')}"]
    return [
        f"The what-if changes {choice} by {band.around(change.sel(opinion=choice), '+.1%')}"
        for choice in change["opinion"].values
    ]


def _bounds(values: "xr.DataArray", band: "Band") -> dict[str, Any]:
    low, high = band.bounds(values)
    return {"low": low, "high": high, "level": band.level}


def validation(result: "xr.Dataset") -> Answer:
    """Describe a validation: its verdict, and its scores beside those of the baselines."""
    from doxasim.forecast import trust

    attrs = result.attrs
    keys = "crps", "crps_se", "coverage_90", "share_coverage_90", "width_90"
    fields = {key: attrs[key] for key in (*keys, "verdict", "reason", "units")}
    rivals = "no_change", "replay", "plain_replay", "matched_replay"
    fields["crps_baselines"] = {key: attrs[f"crps_{key}"] for key in rivals}
    tested = trust.tested_on(attrs["units"], str(result["crps"].dims[0]), attrs["method"])
    text = (
        f"Verdict: {attrs['verdict']}. {attrs['reason']}\n"
        f"CRPS {attrs['crps']:.3f} on {tested}, lower is better "
        f"(the better replay {_or_none(attrs['crps_replay'])}, no change {attrs['crps_no_change']:.3f})\n"
        f"The 90% band holds {attrs['coverage_90']:.0%} of the time and is {attrs['width_90']:.2f} wide"
    )
    for key, what in {"agent_crps": "each agent's own opinion", "same_side_crps": "the ties within one side"}.items():
        if key in attrs:
            fields |= {key: attrs[key], f"{key}_no_change": attrs[f"{key}_no_change"]}
            text += f"\nCRPS of {what} {attrs[key]:.3f} (no change {attrs[f'{key}_no_change']:.3f})"
    if "vote_brier" in attrs:
        rivals_votes = {key: attrs[f"vote_brier_{key}"] for key in ("first_vote", "replay")}
        fields |= {"vote_brier": attrs["vote_brier"], "vote_brier_baselines": rivals_votes}
        text += "\nBrier score of the final vote {:.3f} (the first vote stands {:.3f}, replay {:.3f})".format(
            attrs["vote_brier"], *rivals_votes.values()
        )
    return Answer(text, fields | {"method": attrs["method"]}, result)


def ranking(result: "xr.Dataset") -> Answer:
    """Describe a comparison of laws, with a row for each."""
    from doxasim.validate.ranking import in_words

    attrs, table = result.attrs, result.drop_dims(result["unit_crps"].dims[1:]).to_dataframe()
    text = (
        f"{table.dropna(axis=1, how='all').rename_axis(None).to_string(float_format='{:.3f}'.format)}\n"
        f"Tested on {attrs['units']:,} units ({attrs['method']}); the better replay {_or_none(attrs['crps_replay'])}, "
        f"no change {attrs['crps_no_change']:.3f}\n{in_words(result)}"
    )
    baselines = {key: attrs[f"crps_{key}"] for key in ("no_change", "replay")}
    fields = {"ranking": result["law"].values, "laws": table.to_dict("index"), "crps_baselines": baselines}
    return Answer(text, fields | {"units": attrs["units"], "method": attrs["method"]}, result)


def _or_none(score: float) -> str:
    """Format a score, or give the word none if it is NaN."""
    return "none" if math.isnan(score) else f"{score:.3f}"
