"""Whether a society's opinion depends on its history: joiners push it from one side to the other, and back.

The *pressure* is the number of joiners for each agent of the society. It is negative while they hold the first of the
two opinions. It rests at 0 on the way up and on the way down, which shows whether a side lasts by itself.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.forecast.bands import Band
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.experiments import Experiment, Run
from doxasim.records.joiners import Joiners
from doxasim.scales.scale import Scale

if TYPE_CHECKING:
    # It loads JAX, which a report does without.
    from doxasim.forecast.simulation import Forecast

# The pressure, as a share of its greatest, at these shares of the run.
_COURSE = np.array([0, 5, 7, 12, 17, 19, 24]) / 24, [-1, 0, 0, 1, 0, 0, -1]
LEAST_SWEEPS = 24
_MOST_NAMED = 8


def two_opinions(scale: Scale, given: Sequence[object]) -> tuple[int, int]:
    """Return the indices of the opinions that the joiners hold, which by default are the scale's first and last."""
    if not given and not scale.ordered and scale.size > 2:
        raise InputError(
            f"Say which two of the choices {scale} the joiners hold, as in --between {','.join(scale.labels[:2])}."
        )
    chosen = [scale.index_of(one, "An opinion of --between") for one in given] or [0, scale.top]
    if len(chosen) != 2 or len({scale.sides[one] for one in chosen}) != 2:
        raise InputError("--between needs two opinions, on different sides of the scale.")
    return chosen[0], chosen[1]


def trace(forecast: "Forecast", between: tuple[int, int], most: float, data: Experiment | None = None) -> xr.Dataset:
    """Run the loop in each draw of a forecast, and keep beside it those runs of `data` that had joiners."""
    scenario, sweeps, scale = forecast.scenario, forecast.request.sweeps, forecast.fit.scale
    times = np.arange(sweeps + 1)
    pressure = most * np.interp(times, (_COURSE[0] * sweeps).round(), _COURSE[1])
    agents = np.zeros((sweeps, scale.size), int)
    agents[:, between] = (scenario.agents * np.outer(pressure[1:], [-1, 1]).clip(0)).round()
    run = replace(forecast, scenario=replace(scenario, joiners=Joiners(times[:-1], agents))).run()
    share, peak = _second_side(scale, between, run["shares"].values), int(pressure.argmax())
    legs = {"up": times[1 : peak + 1], "down": times[peak:]}
    # Whether the society is still on the side that it is being pushed from.
    holds = [share[:, legs["up"]] < 0.5, share[:, legs["down"]] > 0.5]
    tips = [_tipping_pressure(own, pressure[leg]) for own, leg in zip(holds, legs.values(), strict=True)]
    lasts = [own[:, pressure[leg] == 0].all(axis=1) for own, leg in zip(holds, legs.values(), strict=True)]
    found = {
        "share": (("draw", "sweep"), share),
        "tips_at": (("draw", "direction"), np.column_stack(tips)),
        "outlasts": (("draw", "side"), np.column_stack(lasts)),
        "locked_in": ("draw", lasts[0] & lasts[1]),
    }
    coords = {"pressure": ("sweep", pressure), "direction": list(legs), "side": scale.coordinate[list(between)]}
    result = run[["shares"]].assign(found).assign_coords(coords).assign_attrs(kind="hysteresis")
    if data is None:
        return result
    fitted = forecast.fit.conditions
    shared = {key: fitted[key].iloc[0] for key in fitted if conditions.sets_llm(key) and fitted[key].nunique() == 1}
    wanted = [shared | turn.stated | turn.conditions for turn in forecast.turns]
    real = [one for one in data.runs if one.joiners and any(_agrees(one, stated) for stated in wanted)]
    if not real:
        text = "No run of these data had joiners under the forecast's conditions, so none is drawn."
        files.put_notices(result, [*files.notices_of(result), Notice("no-real-runs", text)])
    return result.merge(_real_loops(real, between, keys_of(result)), combine_attrs="override") if real else result


def _second_side(scale: Scale, between: tuple[int, int], shares: NDArray) -> NDArray:
    """Return the share of the second opinion's side, among the agents who are on either side."""
    first, second = (shares @ (scale.sides == scale.sides[opinion]) for opinion in between)
    return (second + 1e-12) / (first + second + 2e-12)


def _tipping_pressure(holds: NDArray, pressure: NDArray) -> NDArray:
    """Return the pressure at which each draw leaves its side for good, or an infinity if that lies outside the leg."""
    lost = holds.shape[1] - holds[:, ::-1].argmax(axis=1)
    beyond = np.sign(pressure[-1]) * np.inf
    return np.where(holds.any(axis=1), np.append(pressure, beyond)[lost], -beyond)


def _agrees(run: Run, stated: dict[str, str]) -> bool:
    return all(
        value in (conditions.show(run.conditions.get(key, value)), conditions.UNSTATED) for key, value in stated.items()
    )


def _real_loops(runs: Sequence[Run], between: tuple[int, int], keys: Sequence[str]) -> xr.Dataset:
    """Lay out each real run's pressure and share by (run, observation), with the label of its case."""
    loops = []
    for run in runs:
        assert run.joiners is not None
        agents = run.conditions["agents"] if run.roster is None else len(run.roster.name)
        joined = run.joiners.at((run.times - 1e-6).clip(0))[:, between] @ [-1, 1] / agents
        own = {"real_pressure": joined, "real_share": _second_side(run.scale, between, run.tallies.shares)}
        loop = xr.Dataset({name: ("observation", x) for name, x in own.items()}, {"observation": range(len(joined))})
        loops.append(loop.assign(real_case=", ".join(conditions.show(run.conditions.get(key)) for key in keys)))
    return xr.concat(loops, pd.Index([run.name for run in runs], name="run"), join="outer", data_vars="all")


def keys_of(result: xr.Dataset) -> list[str]:
    """List the conditions that differ between a result's draws, such as the topic."""
    return [str(key) for key, values in result.coords.items() if values.dims == ("draw",) and key != "draw"]


def cases(result: xr.Dataset) -> pd.Series:
    """Label each draw with its values of those conditions."""
    labels = zip(*(result[key].values.astype(str) for key in keys_of(result)), strict=True)
    return pd.Series(list(map(", ".join, labels)) or [""] * result.sizes["draw"])


def by_case(result: xr.Dataset) -> pd.DataFrame:
    """Tabulate each case's chances and tipping pressures, from the likeliest to be locked in."""
    rows, sides = {}, result["side"].values.tolist()
    for label, draws in cases(result).groupby(cases(result)).indices.items():
        tips, outlasts = result["tips_at"].values[draws], result["outlasts"].values[draws].mean(axis=0)
        rows[label] = {"locked_in": result["locked_in"].values[draws].mean()}
        rows[label] |= {f"outlasts_{side}": chance for side, chance in zip(sides, outlasts, strict=True)}
        for direction, own in zip(result["direction"].values, tips.T, strict=True):
            low, high = Band(len(own)).bounds(own.clip(-1e9, 1e9))
            figures = {"": np.quantile(own, 0.5, method="inverted_cdf"), "_low": low, "_high": high}
            outside = abs(result["pressure"]).max().item()
            rows[label] |= {
                f"tips_{direction}{end}": x if abs(x) <= outside else np.sign(x) * np.inf for end, x in figures.items()
            }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(", ".join(keys_of(result)) or "case")
    return table.sort_values("locked_in", ascending=False, kind="stable")


def in_words(result: xr.Dataset) -> str:
    """Say where the society tips each way and whether a flip lasts or, of many cases, which can be locked in."""
    table, (first, second) = by_case(result), result["side"].values.tolist()
    rest, agents = int((result["pressure"] == 0).sum()) // 2 - 1, files.get(result, "scenario")["agents"]
    meaning = f"either side holds for {rest:,} sweeps after its joiners have left"
    if len(table) > 1:
        locked = table.index[table["locked_in"] > 0.5].tolist()
        named = "; ".join(locked[:_MOST_NAMED]) + (
            f"; and {len(locked) - _MOST_NAMED:,} more" * (len(locked) > _MOST_NAMED)
        )
        text = (
            f"Among {agents:,} agents, {len(locked):,} of {len(table):,} values of {table.index.name} can be locked in"
        )
        return f"{text}: in most draws, {meaning}." + f" They are: {named}." * bool(locked)
    row, band = table.iloc[0], Band(result.sizes["draw"])

    def tips(direction: str) -> str:
        middle, low, high = (_pressure_in_words(row[f"tips_{direction}{end}"], result) for end in ("", "_low", "_high"))
        return f"{middle} ({band.name}: {low} to {high})"

    return (
        f"These {agents:,} agents tip toward {second} at a pressure of {tips('up')}, and back toward {first} at "
        f"{tips('down')}. The pressure is the number of joiners as a percentage of the agents, and is negative while "
        f"they hold {first}. {second} outlasts its joiners in {row[f'outlasts_{second}']:.0%} of draws, and {first} in "
        f"{row[f'outlasts_{first}']:.0%}. The chance of a lock-in, in which {meaning}, is {row['locked_in']:.0%}."
    )


def _pressure_in_words(pressure: float, result: xr.Dataset) -> str:
    most = abs(result["pressure"]).max().item()
    return f"{pressure:+.0%}" if np.isfinite(pressure) else f"{'over +' if pressure > 0 else 'under -'}{most:.0%}"
