"""Makes society tables from a clone of either of two published studies, whose data are under MIT licence.

The specialists on fixed graphs of Savcisens, Dies, Maynard and Eliassi-Rad (2026):

git clone https://github.com/carlomarxdk/coevolve-sim
python examples/published_societies.py coevolve-sim published/savcisens2026

The agents with changing ties of Piao et al. (arXiv:2501.05171):

git clone https://github.com/tsinghua-fib-lab/LLM_for_Polarization
python examples/published_societies.py LLM_for_Polarization published/piao2026

The topics of Piao et al. seem not all to have the same kind of agent, and the files do not say. Fit each topic alone.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

SCENARIOS = ["experts", "random_experts"]
BELIEFS = {0: "incorrect", -1: "neither", 1: "correct"}
PANDAS_NAMES = {
    "pandas.core.frame.DataFrame",
    "pandas.core.internals.managers.BlockManager",
    "pandas._libs.internals._unpickle_block",
    "pandas.core.indexes.base._new_Index",
    "pandas.core.indexes.base.Index",
    "pandas.core.indexes.range.RangeIndex",
}


def specialist_folders(clone):
    """One folder for each run: SCENARIO/FAMILY/PROMPT/TOPIC/TIME."""
    root = clone / "data" / "outputs" / "runs" / "zeroshot"
    found = [path for scenario in SCENARIOS for path in root.glob(f"{scenario}/*/*/*/*/results/agents_data.json")]
    return sorted(path.parents[1] for path in found)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def specialist_tables(folders):
    runs, agents, edges, opinions, seeds = [], [], [], [], set()
    for number, folder in enumerate(folders):
        name, config = f"r{number:03}", read_json(folder / "config.json")
        scenario, family, _, topic, _ = folder.parts[-5:]
        runs.append((name, scenario, family, topic, config["seed"]))
        # A run lists the seeds of the whole study, so a part of the clone numbers its graphs as the whole does.
        seeds.update([config["seed"]], map(int, config["network"].get("seed_map", {})))
        edges += [(name, *edge) for edge in read_json(folder / "results" / "network_edges.json")["edges"]]
        for agent, own in read_json(folder / "results" / "agents_data.json").items():
            agents.append((name, int(agent), own["model"], own["role"]))
            for sweep, belief in own["beliefs"].items():
                correct, incorrect, neither = own["complete_scores"][sweep]
                opinions.append((name, int(sweep), int(agent), BELIEFS[belief], incorrect, neither, correct))
    runs = pd.DataFrame(runs, columns=["run", "scenario", "family", "topic", "seed"])
    runs["graph"] = runs.pop("seed").map(sorted(seeds).index)
    columns = ["run", "sweep", "agent", "opinion", "p_incorrect", "p_neither", "p_correct"]
    return {
        "runs": runs,
        "agents": pd.DataFrame(agents, columns=["run", "agent", "model", "role"]),
        "edges": pd.DataFrame(edges, columns=["run", "source", "target"]),
        "opinions": pd.DataFrame(opinions, columns=columns).sort_values(["run", "sweep", "agent"]).round(3),
    }


class StandIn:
    """Keeps what a pickle would have given to a class or a function, and does nothing with it."""

    def __init__(self, *arguments):
        self.arguments = arguments

    def __setstate__(self, state):
        self.state = state


def empty_array(*_):
    """The pickle then sets the array's shape, type and values."""
    return np.empty(0)


class PlainFrame(pickle.Unpickler):
    """A pickle can run any code that it names. This one builds only plain data, arrays and stand-ins for pandas."""

    def find_class(self, module, name):
        asked = f"{module}.{name}"
        # The array class is only passed to _reconstruct. Called itself, it could take raw bytes for objects.
        if asked in PANDAS_NAMES or asked == "numpy.ndarray":
            return StandIn
        if asked in {"numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct"}:
            return empty_array
        if asked == "numpy.dtype":
            return np.dtype
        if asked == "builtins.slice":
            return slice
        raise pickle.UnpicklingError(f"it asks for {asked}, which is no part of a plain table.")


def read_columns(path):
    """The columns of a pickled frame of whole numbers, by name."""
    with path.open("rb") as file:
        try:
            frame = PlainFrame(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise pickle.UnpicklingError(f"Cannot read {path}: {error}") from error
    # pandas stores columns in blocks. Each has its values, and the places of its columns among the names.
    blocks, (header, _) = frame.state["_mgr"].arguments
    names = header.arguments[1]["data"]
    columns = {}
    for block in blocks:
        values, places, _ = block.arguments
        columns.update(zip(names[places], values.astype(int), strict=True))
    return columns


def epoch_number(path):
    return int(path.stem.removeprefix("epoch_run"))


def epoch_files(clone):
    """One file for each topic and sweep, which lists the edges with the opinions at both ends."""
    return sorted(clone.glob("source_data/*/epoch_run*.pkl"), key=lambda path: (path.parent, epoch_number(path)))


def changing_tie_tables(files):
    opinions, edges = [], []
    for path in files:
        columns = read_columns(path)
        when = {"run": path.parent.name.lower().replace(" ", "_"), "sweep": epoch_number(path)}
        speaker, listener = columns["source node Id"], columns["target node Id"]
        edges.append(pd.DataFrame({**when, "speaker": speaker, "listener": listener}))
        opinions.append(pd.DataFrame({**when, "agent": speaker, "opinion": columns["source node state"]}))
        opinions.append(pd.DataFrame({**when, "agent": listener, "opinion": columns["target node state"]}))
    opinions = pd.concat(opinions).drop_duplicates().sort_values(["run", "sweep", "agent"])
    topics = opinions["run"].unique()
    return {"runs": pd.DataFrame({"run": topics, "topic": topics}), "opinions": opinions, "edges": pd.concat(edges)}


def tables(clone):
    if folders := specialist_folders(clone):
        return specialist_tables(folders)
    if files := epoch_files(clone):
        return changing_tie_tables(files)
    sys.exit(f"{clone} has neither the runs of coevolve-sim (data/outputs) nor of LLM_for_Polarization (source_data).")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Usage: python examples/published_societies.py CLONE OUTPUT_FOLDER")
    clone, folder = map(Path, sys.argv[1:])
    try:
        made = tables(clone)
    except (FileNotFoundError, pickle.UnpicklingError) as error:
        sys.exit(str(error))
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in made.items():
        rows.to_csv(folder / f"{table}.csv", index=False)
    print(f"Wrote {len(made['runs']):,} runs to {folder}")
