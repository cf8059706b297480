"""Answers that several commands give alike."""

from typing import Any

from doxasim.cli.running import Answer


def forecast(run: Any) -> Answer:
    final, opinions, names = run.isel(sweep=-1), run["opinion"].values, run["outcome"].attrs["flag_meanings"].split()
    chances = {name: float((run["outcome"] == index).mean()) for index, name in enumerate(names)}
    shares, mean = final["shares"].mean("draw").values, float(final["mean_opinion"].mean())
    low, high = final["mean_opinion"].quantile([0.05, 0.95]).values
    text = (
        f"Mean opinion after {run.sizes['sweep'] - 1:,} sweeps: {mean:.2f} (90% band: {low:.2f} to {high:.2f})\n"
        f"Shares of opinions {opinions[0]} to {opinions[-1]}: {' '.join(f'{share:.1%}' for share in shares)}\n"
        f"Outcomes: {', '.join(f'{name} {chance:.0%}' for name, chance in chances.items())}"
    )
    fields = {"final_shares": shares, "final_mean": mean, "final_mean_90": [low, high], "outcomes": chances}
    if "difference" in run:
        change, (low, high) = float(final["difference"].mean()), final["difference"].quantile([0.05, 0.95]).values
        text += f"\nThe what-if changes that mean by {change:+.2f} (90% band: {low:+.2f} to {high:+.2f})"
        fields |= {"difference": change, "difference_90": [low, high]}
    return Answer(text, fields | {key: run.attrs[key] for key in ("protocol", "order")}, run)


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
    if fields["kind"] == "dyads":
        complete = int(result["complete"].sum())
        fields |= {"discussions": complete, "dropped_discussions": result.sizes["discussion"] - complete}
        return Answer(f"{fields['observations']:,} opinion shifts in {complete:,} discussions", fields, result)
    steps = {name: sorted(set(result[name].values.tolist())) for name in ("discussant_steps", "opponent_steps")}
    listed = "; ".join(f"{name.replace('_', ' ')}: {', '.join(kinds)}" for name, kinds in steps.items())
    fields |= {"runs": result.sizes["run"], **steps}
    return Answer(f"{fields['observations']:,} debates in {fields['runs']:,} runs ({listed})", fields, result)
