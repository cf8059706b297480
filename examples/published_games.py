"""Makes society tables of the naming games of Ashery, Aiello and Baronchelli (2025), whose data are under MIT licence.

git clone https://github.com/Ariel-Flint-Ashery/AI-norms
python examples/published_games.py AI-norms published/ashery2025
"""

import pickle
import re
import sys
import zipfile
from pathlib import Path

import pandas as pd

# The runs from blank memories and those in which a committed minority challenges a convention, all fully mixed.
NAME = re.compile(
    r"(?P<model>llama[\d_.]*?)(?:_70b)?_(?:converged_baseline|swap_\d+_\d+cmtd)_(?P<choices>.+?)_-?\d+_-?\d+_"
    r"(?P<memory>\d+)mem_complete_\d+ps.*\.pkl"
)
MODELS = {"llama2": "llama2-70b", "llama3": "llama3-70b", "llama31": "llama3.1-70b"}


class PlainData(pickle.Unpickler):
    """A pickle can run any code that it names. This one builds only lists, dicts, text and numbers."""

    def find_class(self, module, name):
        raise pickle.UnpicklingError(f"The file asks for {module}.{name}, which is no plain data.")


def published_runs(clone):
    """Each run, with what its file's name says."""
    for path in sorted(clone.glob("data/*_data.zip")):
        with zipfile.ZipFile(path) as archive:
            for member in sorted(archive.namelist()):
                if named := NAME.fullmatch(Path(member).name):
                    model = re.sub(r"[._]", "", named["model"])
                    stated = {
                        "model": MODELS.get(model, model),
                        "choices": "_".join(sorted(named["choices"].split("_"))),
                        "memory": int(named["memory"]),
                    }
                    with archive.open(member) as file:
                        yield from ((stated, run) for run in PlainData(file).load().values())


def tables(clone):
    runs, agents, meetings, seen = [], [], [], set()
    for stated, run in published_runs(clone):
        played = [
            (*pair, *words) for pair, words in zip(run["tracker"]["players"], run["tracker"]["answers"], strict=True)
        ]
        # Some files repeat the runs of others.
        if not played or tuple(played) in seen:
            continue
        seen.add(tuple(played))
        name, players, challenger = f"r{len(runs):04}", run["simulation"], run["convergence"]["committed_to"]
        committed = [agent for agent, own in players.items() if own["committed_tag"]]
        convention = next(iter(players.values()))["partner_history"][0] if committed else None
        runs.append(
            {"run": name, **stated, "agents": len(players), "experiment": "committed" if committed else "baseline"}
            | {"convention": convention or "blank", "committed_agents": len(committed)}
        )
        agents += [(name, agent, convention, challenger if agent in committed else None) for agent in players]
        meetings += [(name, step, *meeting) for step, meeting in enumerate(played)]
    return {
        "runs": pd.DataFrame(runs),
        "agents": pd.DataFrame(agents, columns=["run", "agent", "start", "committed"]),
        "meetings": pd.DataFrame(meetings, columns=["run", "step", "agent", "partner", "opinion", "partner_opinion"]),
    }


if __name__ == "__main__":
    clone, folder = map(Path, sys.argv[1:])
    made = tables(clone)
    if made["runs"].empty:
        sys.exit(f"There are no runs in {clone}/data/*_data.zip.")
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in made.items():
        rows.to_csv(folder / f"{table}.csv", index=False)
    print(f"Wrote {len(made['runs']):,} runs to {folder}")
