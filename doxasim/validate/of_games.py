"""Plays held-out games from their start, with their committed agents, and scores what is said in each sweep."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import require_count
from doxasim.forecast import outcomes, scope
from doxasim.records import run_datasets, societies
from doxasim.records.debates import UNKNOWN
from doxasim.records.runs import SocietyRun
from doxasim.society.scenario import Scenario
from doxasim.validate import checks, of_runs, population_scores


def scorable(data: xr.Dataset, sweeps: int | None) -> NDArray:
    if sweeps is not None:
        require_count("sweeps", sweeps)
    return np.ones(data.sizes["run"], dtype=bool)


def score(fit: Fit, data: xr.Dataset, sweeps: int | None, draws: Draws) -> xr.Dataset:
    """By default on as many sweeps as the longest run has, since a run's own length gives its outcome away."""
    games, held_out, scored = run_datasets.societies_in(data), run_datasets.essentials(data), []
    rows = 1 + sweeps if sweeps else max(len(run.shares) for run in games)
    with progress.task("Simulating held-out games", len(games)) as advance:
        for index, run in enumerate(games):
            length = len(societies.continued(run.shares, rows))
            replay = of_runs.replay_of(run, length, fit.training)
            if not len(replay.shares) and len(games) > 1:
                replay = of_runs.replay_of(run, length, held_out.drop_isel(run=index))
            scored.append(_scored(fit, run, length, replay, draws))
            advance(1)
    return xr.concat(scored, "run", join="outer")


def _scored(fit: Fit, run: SocietyRun, length: int, replay: population_scores.Replay, draws: Draws) -> xr.Dataset:
    scenario, seen = Scenario.of(run), societies.continued(run.shares, length)
    played = of_runs.simulated(fit, run, length, draws)
    shares = outcomes.as_shares(played.counts.sum(axis=2))
    shares[:, 0] = seen[0]
    described = scenario.describe() | scenario.commitment() | scope.of_collected(run)
    real = population_scores.Real(run.name, seen[0], seen, False, described)
    scores = population_scores.compare(real, shares, replay, fit.grid).isel(run=0)

    wins = np.bincount(shares[:, -1].argmax(axis=-1), minlength=fit.scale.size) / len(shares)
    real_flip = flip_chance = np.nan
    if played.free is not None:
        challenger = fit.scale.labels.index(described["committed"]["opinion"])
        real_flip = float(outcomes.flipped(fit.scale, _said_freely(run, length - 1), challenger))
        flip_chance = outcomes.flipped(fit.scale, played.free[:, -1].sum(axis=1), challenger).mean()
    favourite = int(wins.argmax())
    more = {
        "check_real": ("check", np.append(scores["check_real"], checks.of_game(seen, favourite))),
        "check_forecast": (("draw", "check"), np.hstack([scores["check_forecast"], checks.of_game(shares, favourite)])),
        "win_chance": ("opinion", wins),
        "real_winner": ("opinion", np.arange(fit.scale.size) == seen[-1].argmax()),
        "flip_chance": flip_chance,
        "real_flip": real_flip,
    }
    return scores.drop_dims("check").assign(more).expand_dims("run")


def _said_freely(run: SocietyRun, sweep: int) -> NDArray:
    """How often the free agents said each opinion in this sweep, or in the run's last if it ended sooner."""
    log, agents = run.listed(), run.tables.agents
    end = min(sweep * agents, len(log.agent))
    meetings = slice(max(0, end - agents), end)
    free = run.tables.person["committed"][log.agent[meetings]] == UNKNOWN
    return np.bincount(log.after[meetings][free], minlength=run.scale.size)
