"""Time and peak memory of reading users' files, at three sizes. The files are synthetic.

python benchmarks/inputs.py
"""

import random
import tempfile
from pathlib import Path

import processes

MOST_RUNS = 10**6


def debates(rows):
    yield "run,sweep,discussant_opinion,opponent_opinion,discussant_step"
    for row in range(rows):
        own, other = random.randrange(7), random.randrange(7)
        yield f"run{row // 10_000},{row // 100 % 100},{own},{other},{random.randrange(2) * (other > own)}"


def runs(rows):
    """Each debate is a run of its own."""
    header, *_ = debates(0)
    yield header
    for row in range(rows):
        own, other = random.randrange(7), random.randrange(7)
        yield f"run{row},0,{own},{other},{random.randrange(2) * (other > own)}"


def dyads(rows):
    yield "discussion,round,role,opinion,topic"
    for row in range(rows):
        yield f"d{row // 10},{row // 2 % 5},{('initiator', 'responder')[row % 2]},{random.uniform(-2, 2):.3f},tea"


def edges(rows):
    yield "source,target"
    yield from (f"n{1 + row // 3},n{random.randrange(1 + row // 3)}" for row in range(rows))


def opinions(rows):
    yield "node,opinion"
    yield from (f"n{node},{random.randrange(7)}" for node in range(2 + (rows - 1) // 3))


def report(folder, rows):
    random.seed(0)
    for lines in debates, runs, dyads, edges, opinions:
        with (folder / f"{lines.__name__}.csv").open("w") as file:
            file.writelines(line + "\n" for line in lines(rows))
    society = f"--network={folder / 'edges.csv'}", f"--opinions={folder / 'opinions.csv'}", "--sweeps=1", "--draws=1"
    commands = {
        "debates": ("import", folder / "debates.csv"),
        "runs of one debate": ("import", folder / "runs.csv"),
        "dyads": ("import", folder / "dyads.csv"),
        "edges and start opinions": ("simulate", "llama3.1", *society),
    }
    if rows > MOST_RUNS:
        del commands["runs of one debate"]
    for name, command in commands.items():
        run = processes.doxasim(*command, "-o", folder / "result.nc")
        print(f"{name}, {rows:,} rows: {run.seconds:.1f} s, {run.gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for size in 10**5, 10**6, 10**7:
            report(Path(temporary), size)
