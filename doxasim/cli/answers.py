"""Answers that two commands give alike."""

from typing import Any

from doxasim.cli.running import Answer


def forecast(run: Any) -> Answer:
    final = run.isel(sweep=-1)
    shares, mean = final["shares"].mean("draw").values, float(final["mean_opinion"].mean())
    low, high = final["mean_opinion"].quantile([0.05, 0.95]).values
    text = (
        f"Mean opinion after {run.sizes['sweep'] - 1:,} sweeps: {mean:.2f} (90% band: {low:.2f} to {high:.2f})\n"
        f"Shares of opinions 0 to 6: {' '.join(f'{share:.1%}' for share in shares)}"
    )
    fields = {"final_shares": shares, "final_mean": mean, "final_mean_90": [low, high]}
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
