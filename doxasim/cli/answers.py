"""The answers to forecasts, validations and data, which several commands print."""

import json
from typing import TYPE_CHECKING, Any

from doxasim.cli.running import Answer

if TYPE_CHECKING:
    import xarray as xr
    from numpy.typing import NDArray


def forecast(run: "xr.Dataset") -> Answer:
    from doxasim.forecast import trust
    from doxasim.records import chance

    final = run.isel(sweep=-1)
    outcomes = run["outcome"].attrs["flag_meanings"].split()
    chances = {name: float((run["outcome"] == index).mean()) for index, name in enumerate(outcomes)}
    has_mean = "mean_opinion" in run
    fields: dict[str, Any] = {
        "opinions": run["opinion"].values,
        "final_shares": final["shares"].mean("draw").values,
        "outcomes": chances,
        "final_shares_90": _band(final["shares"]),
        "final_mean": float(final["mean_opinion"].mean()) if has_mean else None,
        "final_mean_90": _band(final["mean_opinion"]) if has_mean else None,
    }
    after = f"after {run.sizes['sweep'] - 1:,} sweeps"
    lines = _ordered_lines(final, after) if has_mean else _choice_lines(final, after)
    among = ""
    if "free_shares" in run:
        fields["final_free_shares"] = final["free_shares"].mean("draw").values
        among = " among the free agents"
    if committed := json.loads(run.attrs["scenario"]).get("committed"):
        fields |= {"committed": committed, "flip_chance": float(run["flipped"].mean())}
        lines.append(
            f"These figures include {committed['agents']:,} agents committed to {committed['opinion']}. Most of the "
            f"others end on their side in {fields['flip_chance']:.0%} of draws"
        )
    lines.append(f"Outcomes{among}: " + ", ".join(f"{name} {share:.0%}" for name, share in chances.items()))

    if "difference" in run:
        change = final["difference"]
        fields |= {"difference": change.mean("draw").values, "difference_90": _band(change)}
        lines += _what_if_lines(change)
    if "free_difference" in run:
        fields["free_difference"] = float(final["free_difference"].mean())
        lines.append(f"Among the free agents alone, by {_interval(final['free_difference'], '+.2f')}")
    fields["trust"] = trust.of_run(run, [])
    lines += [f"{heading}: {fact}" for heading, fact in trust.in_words(fields["trust"]).items()]
    fields |= {"protocol": run.attrs["protocol"], "order": run.attrs["order"], "chance": chance.of(run.attrs)}
    return Answer("\n".join(lines), fields, run)


def _ordered_lines(final: "xr.Dataset", after: str) -> list[str]:
    opinions = final["opinion"].values.tolist()
    counted = f", counting {opinions[0]} as 0" if isinstance(opinions[0], str) else ""
    shares = " ".join(f"{share:.1%}" for share in final["shares"].mean("draw").values)
    return [
        f"Mean opinion {after}{counted}: {_interval(final['mean_opinion'], '.2f')}",
        f"Shares of opinions {opinions[0]} to {opinions[-1]}: {shares}",
    ]


def _choice_lines(final: "xr.Dataset", after: str) -> list[str]:
    return [
        f"Share of {choice} {after}: {_interval(final['shares'].sel(opinion=choice), '.1%')}"
        for choice in final["opinion"].values
    ]


def _what_if_lines(change: "xr.DataArray") -> list[str]:
    if "opinion" not in change.dims:
        return [f"The what-if changes that mean by {_interval(change, '+.2f')}"]
    return [
        f"The what-if changes {choice} by {_interval(change.sel(opinion=choice), '+.1%')}"
        for choice in change["opinion"].values
    ]


def _band(values: "xr.DataArray") -> "NDArray":
    return values.quantile([0.05, 0.95], "draw").values


def _interval(values: "xr.DataArray", form: str) -> str:
    low, high = _band(values)
    return f"{float(values.mean()):{form}} (90% band: {low:{form}} to {high:{form}})"


def validation(result: "xr.Dataset") -> Answer:
    attrs = result.attrs
    keys = "score", "score_se", "crps", "crps_se", "coverage_90", "share_coverage_90", "width_90"
    fields = {key: attrs[key] for key in (*keys, "verdict", "reason", "units")}
    fields["baselines"] = {key: attrs[key] for key in ("no_change", "replay")}
    rivals = "no_change", "replay", "plain_replay", "matched_replay"
    fields["crps_baselines"] = {key: attrs[f"crps_{key}"] for key in rivals}
    text = (
        f"Verdict: {attrs['verdict']}. {attrs['reason']}\n"
        f"CRPS {attrs['crps']:.3f} on {attrs['units']:,} held-out units, lower is better "
        f"(the better replay {attrs['crps_replay']:.3f}, no change {attrs['crps_no_change']:.3f})\n"
        f"The 90% band holds {attrs['coverage_90']:.0%} of the time and is {attrs['width_90']:.2f} wide"
    )
    return Answer(text, fields, result)


def data(result: "xr.Dataset") -> Answer:
    from doxasim.records import chance

    fields = {key: result.attrs[key] for key in ("kind", "observations")}
    if "discussion" in result.dims:
        complete = int(result["complete"].sum())
        fields |= {"discussions": complete, "dropped_discussions": result.sizes["discussion"] - complete}
        return Answer(f"{fields['observations']:,} opinion shifts in {complete:,} discussions", fields, result)
    if "debates" not in result:
        what = "meetings" if "log" in result.dims else "opinions"
        fields |= {"runs": result.sizes["run"], "protocol": result.attrs["protocol"]}
        text = f"{fields['observations']:,} {what} in {fields['runs']:,} runs of the {fields['protocol']} protocol"
        if "person" in result.dims:
            starting, committed = (int((result[name] >= 0).sum()) for name in ("person_start", "person_committed"))
            networks = len(set(result["tie_run"].values)) if "tie" in result.dims else 0
            text += (
                f"; {result.sizes['person']:,} agents in all, {starting:,} with a start and {committed:,} committed; "
                f"{networks:,} of the runs on a network"
            )
        return Answer(text, fields, result)
    steps = {name: sorted(set(result[name].values.tolist())) for name in ("discussant_steps", "opponent_steps")}
    listed = "; ".join(f"{name.replace('_', ' ')}: {', '.join(kinds)}" for name, kinds in steps.items())
    fields |= {"runs": result.sizes["run"], **steps, "chance": chance.of_units(result)}
    listed += f"; chance: {', '.join(fields['chance'])}"
    return Answer(f"{fields['observations']:,} debates in {fields['runs']:,} runs ({listed})", fields, result)
