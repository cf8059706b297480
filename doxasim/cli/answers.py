"""Answers that several commands give alike."""

from typing import Any

from doxasim.cli.running import Answer


def forecast(run: Any) -> Answer:
    final, names = run.isel(sweep=-1), run["outcome"].attrs["flag_meanings"].split()
    chances = {name: float((run["outcome"] == index).mean()) for index, name in enumerate(names)}
    shares = final["shares"].mean("draw")
    fields = {"opinions": run["opinion"].values, "final_shares": shares.values, "outcomes": chances}
    fields |= {"final_shares_90": _band(final["shares"]), "final_mean": None, "final_mean_90": None}
    after = f"after {run.sizes['sweep'] - 1:,} sweeps"
    if "mean_opinion" in run:
        fields |= {"final_mean": float(final["mean_opinion"].mean()), "final_mean_90": _band(final["mean_opinion"])}
        counted = f", counting {run['opinion'].values[0]} as 0" if run["opinion"].dtype.kind in "OUT" else ""
        lines = [
            f"Mean opinion {after}{counted}: {_interval(final['mean_opinion'], '.2f')}",
            f"Shares of opinions {' to '.join(map(str, run['opinion'].values[[0, -1]]))}: "
            + " ".join(f"{share:.1%}" for share in shares.values),
        ]
    else:
        lines = [f"Share of {one['opinion'].item()} {after}: {_interval(one, '.1%')}" for one in final["shares"].T]
    lines.append(f"Outcomes: {', '.join(f'{name} {chance:.0%}' for name, chance in chances.items())}")

    if "difference" in run:
        change = final["difference"]
        fields |= {"difference": change.mean("draw").values, "difference_90": _band(change)}
        if "opinion" in change.dims:
            lines += [f"The what-if changes {one['opinion'].item()} by {_interval(one, '+.1%')}" for one in change.T]
        else:
            lines.append(f"The what-if changes that mean by {_interval(change, '+.2f')}")
    return Answer("\n".join(lines), fields | {key: run.attrs[key] for key in ("protocol", "order")}, run)


def _band(values: Any) -> Any:
    return values.quantile([0.05, 0.95], "draw").values


def _interval(values: Any, form: str) -> str:
    low, high = _band(values)
    return f"{float(values.mean()):{form}} (90% band: {low:{form}} to {high:{form}})"


def validation(result: Any) -> Answer:
    attrs = result.attrs
    keys = "score", "score_se", "coverage_90", "width_90", "verdict", "reason", "units"
    text = (
        f"Verdict: {attrs['verdict']}. {attrs['reason']}\n"
        f"Score {attrs['score']:.3f} on {attrs['units']:,} held-out units, lower is better "
        f"(replay {attrs['replay']:.3f}, no change {attrs['no_change']:.3f})\n"
        f"The 90% band holds {attrs['coverage_90']:.0%} of the time and is {attrs['width_90']:.2f} wide"
    )
    baselines = {key: attrs[key] for key in ("no_change", "replay")}
    return Answer(text, {key: attrs[key] for key in keys} | {"baselines": baselines}, result)


def data(result: Any) -> Answer:
    fields = {key: result.attrs[key] for key in ("kind", "observations")}
    if "discussion" in result.dims:
        complete = int(result["complete"].sum())
        fields |= {"discussions": complete, "dropped_discussions": result.sizes["discussion"] - complete}
        return Answer(f"{fields['observations']:,} opinion shifts in {complete:,} discussions", fields, result)
    steps = {name: sorted(set(result[name].values.tolist())) for name in ("discussant_steps", "opponent_steps")}
    listed = "; ".join(f"{name.replace('_', ' ')}: {', '.join(kinds)}" for name, kinds in steps.items())
    fields |= {"runs": result.sizes["run"], **steps}
    return Answer(f"{fields['observations']:,} debates in {fields['runs']:,} runs ({listed})", fields, result)
