"""Forecasts of the published naming games, at another size and under committed minorities, for docs/evidence.md.

python benchmarks/games.py TABLES [cost] [sizes] [committed] [choices] [tipping] [figures]

TABLES is the folder that `examples/published_games.py` writes.
"""

import functools
import logging
import string
import sys
import tempfile
from pathlib import Path

import numpy as np
import processes
from fidelity import HEADER, show

from doxasim import api

BASELINE = {"experiment": "baseline", "agents": 24}
CHALLENGED = {"llama2-70b": (5, 24), "llama3-70b": (3, 48), "llama3.1-70b": (5, 24)}
"""Each model's memory, and the size at which its real thresholds are known."""
TEN = "C,D,F,J,M,P,Q,R,X,Y"
DOCS = Path(__file__).parents[1] / "docs"


@functools.cache
def runs(tables, choices):
    return api.import_data(tables, choices=choices, where={"choices": choices.replace(",", "_")})


@functools.cache
def fitted(tables, model, memory, choices="M,Q"):
    return api.calibrate(runs(tables, choices), where=BASELINE | {"model": model, "memory": memory})


@functools.cache
def challenged(tables, model):
    memory, _ = CHALLENGED[model]
    where = {"model": model, "memory": memory, "experiment": "committed"}
    return api.validate(fitted(tables, model, memory), runs(tables, "M,Q"), where=where, sweeps=20)


def sizes(tables):
    for choices in "M,Q", "F,J":
        fit, where = fitted(tables, "llama3-70b", 5, choices), {"model": "llama3-70b", "agents": 200}
        show(f"{choices}, 200 agents", api.validate(fit, runs(tables, choices), where=where, sweeps=10))


def committed(tables):
    for model in CHALLENGED:
        validation = challenged(tables, model)
        show(f"{model}, {validation.attrs['units']} committed runs", validation)


def choices(tables):
    data, where = runs(tables, TEN), {"model": "llama3-70b"}
    show("ten choices", api.validate(api.calibrate(data, where=where, holdout=0.2), data, where=where))


def real_threshold(tables, model, convention):
    """The fewest committed agents that flipped at least half of their runs, and the next fewer that were tried."""
    validation = challenged(tables, model)
    rows = validation["real_flip"].to_dataframe().query(f"convention == '{convention}'")
    flips = rows[rows["agents"] == CHALLENGED[model][1]].groupby("committed_agents")["real_flip"].mean()
    enough = min(flips.index[flips >= 0.5], default=np.inf)
    return max(flips.index[flips.index < enough], default=0) + 1, enough


def tipping(tables):
    print("| model | convention | agents | real | median | 90% interval | holds |")
    widths = []
    for model, (memory, agents) in CHALLENGED.items():
        for convention, challenger, start in ("M", "Q", [1, 0]), ("Q", "M", [0, 1]):
            fit = fitted(tables, model, memory)
            found = api.tipping(fit, committed_opinion=challenger, agents=agents, start=start, sweeps=20)
            low, median, high = (round(agents * found.attrs[name], 6) for name in ("low", "median", "high"))
            least, most = real_threshold(tables, model, convention)
            holds = low <= most and least <= high
            real, forecast = f"{least:g} to {most:g}", f"{median:g} | {low:g} to {high:g}"
            print(f"| {model} | {convention} | {agents} | {real} | {forecast} | {holds} |")
            widths.append((high - low) / agents)
    print(f"The median width is {np.median(widths):.1%} of the population.")


def cost(tables):
    """Whole commands, beside a plain read of the same tables by pandas."""

    def show_cost(name, measured):
        print(f"| {name} | {measured.seconds:.0f} s | {measured.gigabytes:.2f} GB |", flush=True)

    read = f"import pandas; pandas.read_csv(r'{tables / 'meetings.csv'}')"
    show_cost("pandas reads the tables", processes.measure(sys.executable, "-c", read))
    with tempfile.TemporaryDirectory() as folder:
        data, fit = Path(folder) / "data.nc", Path(folder) / "fit.nc"
        for words in "M,Q", TEN, ",".join(string.ascii_uppercase):
            where = f"--where choices={words.replace(',', '_')} --where model=llama3-70b --where agents=24".split()
            processes.doxasim("import", tables, "--choices", words, *where, "--where", "memory=5", "-o", data)
            show_cost(f"a fit of {words.count(',') + 1} choices", processes.doxasim("calibrate", data, "-o", fit))
        hubs = "tipping llama3.1-70b --agents 1e5 --homophily 0.5 --start 1,0 --committed-opinion Q --committed-on hubs"
        measured = processes.doxasim(*hubs.split(), "--figure", Path(folder) / "tipping.png")
        show_cost("tipping by hubs", measured)
        print(measured.output)


def figures(_):
    for name, file in {"llama3-70b": "size.svg", "llama3.1-70b": "tipping.svg"}.items():
        api.plot(api.load(name)["validation"].to_dataset(), "Real and forecast", output=DOCS / file)


PARTS = {part.__name__: part for part in (cost, sizes, committed, choices, tipping, figures)}

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print(HEADER)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
