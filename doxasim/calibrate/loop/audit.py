"""Where a fit is off on runs that it never saw, and what to collect about it."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from doxasim.calibrate import dyad_runs, fits
from doxasim.calibrate.debate_evidence import DISCUSSANT, OPPONENT, PAIR, PAIRS
from doxasim.records import dyads
from doxasim.records.debates import Seen
from doxasim.surrogate.discussion import GRID

_DRAWS = 400
_OFF = 2.5
_MOST_NAMED = 5


def transitions(fit: xr.DataTree, audit: xr.Dataset) -> pd.DataFrame:
    """For each cell that the audit met: what the LLMs did, what the fit expects, and their gap as a normal score."""
    table = _debates(fit, audit) if audit.attrs["kind"] == "debates" else _discussions(fit, audit)
    return table[table["meetings"] > 0]


def advice(table: pd.DataFrame) -> str:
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


def _debates(fit: xr.DataTree, audit: xr.Dataset) -> pd.DataFrame:
    posterior, tables = fits.draws(fit, _DRAWS, 0), []
    pair, count = PAIR[audit["tally_discussant"].values, audit["tally_opponent"].values], audit["tally_count"].values
    accept, reject = (posterior[name].reshape(_DRAWS, -1, PAIRS) for name in ("accept", "reject"))
    around = audit["tally_neighbourhood"].values * (accept.shape[1] > 1)
    met = np.zeros(accept.shape[1:])
    np.add.at(met, (around[pair >= 0], pair[pair >= 0]), count[pair >= 0])
    meetings = met.sum(axis=0)
    measures = {
        "the discussant's step toward": ("discussant", Seen.TOWARD, accept),
        "the discussant's step away": ("discussant", Seen.AWAY, reject * (DISCUSSANT % OPPONENT.max() > 0)),
    }
    if "opponent_accept" in posterior:
        measures["the opponent's step toward"] = "opponent", Seen.TOWARD, reject * posterior["opponent_accept"][:, None]
    for measure, (agent, step, rate) in measures.items():
        moved = (audit[f"tally_{agent}_step"].values == step) & (pair >= 0)
        chance = (rate * met).sum(axis=1) / np.maximum(meetings, 1)
        steps = np.bincount(pair[moved], count[moved], PAIRS)
        # Most cells meet once or twice, where only the exact tail tells a surprise from chance.
        below = stats.binom.cdf([[steps - 1], [steps]], meetings, chance.clip(0, 1)).mean(axis=(0, 1))
        columns = {
            "cell": [f"{i},{j}" for i, j in zip(DISCUSSANT, OPPONENT, strict=True)],
            "measure": measure,
            "meetings": meetings,
            "real": steps / np.maximum(meetings, 1),
            "expected": chance.mean(axis=0),
            "z": stats.norm.ppf(below.clip(1e-9, 1 - 1e-9)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def _discussions(fit: xr.DataTree, audit: xr.Dataset) -> pd.DataFrame:
    done = dyads.complete(audit)
    ends = GRID[dyad_runs.ends(fit, dyads.labels(done, "topic")[0], "plain", fits.size(fit), 0)]
    own, real, rows = dyads.levels(done), done["opinion"].values[:, -1], []
    for i, j in np.ndindex(ends.shape[1:3]):
        seen, expected = real[(own == dyads.ANSWERS[i]) & (own[:, ::-1] == dyads.ANSWERS[j])], ends[:, i, j]
        variance = expected.mean(axis=1).var() + expected.var(axis=1).mean() / max(len(seen), 1)
        cell = f"{dyads.ANSWERS[i]},{dyads.ANSWERS[j]}"
        mean = seen.sum() / max(len(seen), 1)
        z = (mean - expected.mean()) / np.sqrt(variance + 1e-6)
        rows.append((cell, "the end opinion", len(seen), mean, expected.mean(), z))
    return pd.DataFrame(rows, columns=["cell", "measure", "meetings", "real", "expected", "z"])
