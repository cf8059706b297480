"""Scores forecasts of accuracy on synthetic truths and on published groups, and times a sweep of designs.

Usage: python benchmarks/questions.py DATA, where the folder DATA holds ferreira2025 and guilbeault2021.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from doxasim import api
from doxasim.forecast.accuracy_words import band_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import synthetic_questions as made

DESIGNS = {
    "15 agents, 6 rounds": ({"agents": 15, "sweeps": 6}, {"agents": 15, "rounds": 6}),
    "a ring of 15": ({"agents": 15, "sweeps": 6, "family": "ring"}, {"agents": 15, "rounds": 6, "ring": True}),
    "1 of 5 stubborn": ({"agents": 5, "sweeps": 3, "committed": 0.2, "committed_opinion": "wrong"}, {"stubborn": 1}),
}
STUDY = """
[simulate]
fit = "fit.nc"
sweeps = 6
[sweep]
agents = [3, 5, 7, 9, 15]
family = ["complete", "ring"]
order = ["synchronous", "sequential"]
"""


def synthetic(seeds=range(3)):
    for rule in made.conformist, made.persuadable:
        for seed in seeds:
            chances = made.questions(200, seed)
            fit = api.calibrate(api.import_data(made.log(chances, rule, seed)))
            for name, (options, design) in DESIGNS.items():
                result = api.simulate(fit, **options)
                final, truth = result["vote_accuracy"][:, -1], made.accuracy(chances, rule, **design)
                low, high = band_of(result).bounds(final)
                print(
                    f"{rule.__name__} {seed}, {name}: {final.mean():.3f} ({low:.3f} to {high:.3f}), truth {truth:.3f}"
                )


def published(folder):
    teams = [str(team) for team in range(1, 60, 3)]
    people = api.import_data(folder / "guilbeault2021" / "yes-no")
    held_out = {"team": sorted({str(int(team)) for team in people["team"].values} & {*teams})}
    for data, where in (api.import_data(folder / "ferreira2025"), {"agents": 7}), (people, held_out):
        scores = api.validate(api.calibrate(data, holdout_where=where), data)
        print(where, scores.sizes["run"], scores.attrs["verdict"], f"Brier {scores.attrs['vote_brier']:.3f}")
        for rival in "first_vote", "replay":
            gap = scores["vote_brier"] - scores[f"vote_brier_{rival}"]
            error = gap.std(ddof=1) / gap.size**0.5
            print(f"  {rival} {scores.attrs[f'vote_brier_{rival}']:.3f}; behind it by {gap.mean():+.3f} ± {error:.3f}")


def speed():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        api.calibrate(api.import_data(made.log(made.questions(1000), made.conformist)), output=Path(folder) / "fit.nc")
        print(f"1,000 questions: {time.perf_counter() - start:.0f} s to import and fit")
        (Path(folder) / "study.toml").write_text(STUDY)
        settings = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        for when in "at first", "once compiled":
            start = time.perf_counter()
            command = [sys.executable, "-m", "doxasim", "sweep", str(Path(folder) / "study.toml")]
            subprocess.run(command, env=settings, check=True, capture_output=True)
            print(f"  {time.perf_counter() - start:.0f} s to sweep {when}")


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    synthetic()
    published(Path(sys.argv[1]))
    speed()
