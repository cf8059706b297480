"""Where a fit is off on runs that it never saw, and what to collect about it."""

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.laws.discussions import free_runs
from doxasim.laws.discussions.starts import Subject
from doxasim.laws.transition import pairs
from doxasim.libraries import stats
from doxasim.records import dyads
from doxasim.records.debates import Seen

_DRAWS = 400
_OFF = 2.5
_MOST_NAMED = 5


def advice(table: pd.DataFrame) -> str:
    if table.empty:
        return "A larger budget helps if the answer still moves from round to round. If not, the law lacks something."
    off = table[table["z"].abs() > _OFF].sort_values("z", key=abs, ascending=False).head(_MOST_NAMED)
    if off.empty:
        return (
            "No single transition is clearly off, so the cause may be chance or something that the law lacks. "
            "Collect more whole runs, by a larger [audit] or with `collect network`."
        )
    named = "; ".join(
        f"{row.measure} in ({row.cell}) is {row.real:.2f}, not {row.expected:.2f}" for row in off.itertuples()
    )
    return f"In the audit, {named}. Collect more in the cells {' '.join(f'({cell})' for cell in off['cell'].unique())}."


def of_debates(fit: Fit, audit: xr.Dataset) -> pd.DataFrame:
    posterior, unequal, tables = fit.draws(_DRAWS, 0), pairs.of(fit.scale), []
    pair = unequal.number[audit["tally_discussant"].values, audit["tally_opponent"].values]
    count = audit["tally_count"].values
    accept, reject = (posterior[name].reshape(_DRAWS, -1, unequal.size) for name in ("accept", "reject"))
    around = audit["tally_neighbourhood"].values if accept.shape[1] > 1 else np.zeros_like(pair)
    met = np.zeros(accept.shape[1:])
    np.add.at(met, (around[pair >= 0], pair[pair >= 0]), count[pair >= 0])
    meetings = met.sum(axis=0)
    measures = {
        "the discussant's step toward": ("discussant", Seen.TOWARD, accept),
        "the discussant's step away": ("discussant", Seen.AWAY, reject * unequal.can_step_away),
    }
    if "opponent_accept" in posterior:
        measures["the opponent's step toward"] = "opponent", Seen.TOWARD, reject * posterior["opponent_accept"][:, None]
    for measure, (agent, step, rate) in measures.items():
        moved = (audit[f"tally_{agent}_step"].values == step) & (pair >= 0)
        chance = (rate * met).sum(axis=1) / np.maximum(meetings, 1)
        steps = np.bincount(pair[moved], count[moved], unequal.size)
        # Most cells meet once or twice, where only the exact tail tells a surprise from chance.
        below = stats.binom.cdf([[steps - 1], [steps]], meetings, chance.clip(0, 1)).mean(axis=(0, 1))
        columns = {
            "cell": unequal.names,
            "measure": measure,
            "meetings": meetings,
            "real": steps / np.maximum(meetings, 1),
            "expected": chance.mean(axis=0),
            "z": stats.norm.ppf(below.clip(1e-9, 1 - 1e-9)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).query("meetings > 0")


def of_discussions(fit: Fit, audit: xr.Dataset) -> pd.DataFrame:
    done, values = dyads.complete(audit), fit.scale.values
    ends = fit.grid.values[free_runs.ends(fit, Subject(dyads.labels(done, "topic")[0]), Draws(fit.size, 0))]
    own_level = dyads.levels(done)
    other_level = own_level[:, ::-1]
    rows = []
    for own, other in np.ndindex(ends.shape[1:3]):
        seen = done["opinion"].values[:, -1][(own_level == values[own]) & (other_level == values[other])]
        if len(seen):
            expected = ends[:, own, other]
            variance = expected.mean(axis=1).var() + expected.var(axis=1).mean() / len(seen)
            z = (seen.mean() - expected.mean()) / np.sqrt(variance + 1e-6)
            rows.append(
                (f"{values[own]},{values[other]}", "the end opinion", len(seen), seen.mean(), expected.mean(), z)
            )
    return pd.DataFrame(rows, columns=["cell", "measure", "meetings", "real", "expected", "z"])
