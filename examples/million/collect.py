"""Collects the runs with which `doxasim demo` begins: eight societies, each with 24 agents and with a million.

python examples/million/collect.py [FOLDER]

It takes about ten minutes on two cores. Each collection reuses the prompts that the earlier ones have paid for.
"""

import sys
from pathlib import Path

from doxasim import api

LLM = api.LLM("HuggingFaceTB/SmolLM2-1.7B-Instruct", dtype="bfloat16", prompts=Path(__file__).with_name("prompts.toml"))
VIEW = {"topic": "commute", "statement": "How should people get to work?", "choices": "bus,bike,car", "reads": 5}
BUS_AND_BIKE, BIKE_AND_CAR = {"majority": "bus", "minority": "bike"}, {"majority": "bike", "minority": "car"}
HUBS = {"committed_on": "hubs"}
SOCIETIES = [
    {"homophily": 0.1, "group_start": BUS_AND_BIKE},
    {"homophily": 0.9, "group_start": BUS_AND_BIKE},
    {"homophily": 0.5, "start": [1, 1, 1]},
    {"homophily": 0.9, "group_start": BIKE_AND_CAR},
    {"homophily": 0.1, "group_start": BIKE_AND_CAR, "committed": 0.04, "committed_opinion": "bus", **HUBS},
    {"homophily": 0.5, "start": [0, 1, 0], "committed": 0.04, "committed_opinion": "car", **HUBS},
    {"homophily": 0.5, "start": [0, 0, 1], "committed": 0.125, "committed_opinion": "bus", **HUBS},
    {"homophily": 0.9, "group_start": BUS_AND_BIKE, "committed": 0.125, "committed_opinion": "bike", **HUBS},
]

if __name__ == "__main__":
    folder, done = Path(sys.argv[1] if len(sys.argv) > 1 else "out/million"), []
    for name, agents, repeats in ("small", 24, 3), ("million", 10**6, 1):
        calls = 0
        for society in SOCIETIES:
            own, size = folder / f"{name}-{len(done)}", {"agents": agents, "repeats": repeats, "seed": len(done)}
            with api.show_progress():
                calls += api.collect_view(LLM, own, **VIEW, **society, **size, reuse=done).attrs["calls"]
            done.append(own)
        api.import_data([own / "data.nc" for own in done[-len(SOCIETIES) :]], output=folder / f"commute-{name}.nc")
        print(f"The runs of {agents:,} agents paid for {calls:,} calls.")
