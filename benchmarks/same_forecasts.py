"""Checks that a release's ready fits and the stored fits forecast exactly what they did in it, seed for seed.

git worktree add ../release 2f8b292
python benchmarks/same_forecasts.py ../release
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
STORED = ROOT / "tests" / "stored" / "v1"
DEBATE_FITS = ["llama3.1", "llama3.1-aware", "gemma3-aware", str(STORED / "fit-transition.nc")]
DYAD_FITS = ["gpt-4o-mini", "mixtral-8x7b", "dolphin-mixtral"]
DYAD_FITS += [str(STORED / "fit-kernel.nc"), str(STORED / "fit-influence.nc")]

FOR_ALL = [
    {"agents": 200, "homophily": 0.7, "history": True},
    {"agents": 60, "reverse": True, "symmetric": True},
    {"agents": 90, "family": "block", "committed": 0.1, "committed_opinion": 1, "committed_on": "hubs"},
    {"network": str(STORED / "network.nc")},
]
FOR_DEBATES = [
    {"agents": 80, "start": [1, 2, 3, 1, 0, 1, 4], "mix": {"gemma3-aware": 0.3}},
    {"agents": 300, "homophily": 0.3, "protocol": "stubborn"},
    {"agents": 40_000, "homophily": 0.3, "order": "blocked"},
]
FOR_DYADS = [{"agents": 80, "start": [1, 2, 0, 1, 4]}]


def fingerprints(ready):
    """`ready` is the release's folder of ready fits. They are opened as files, as the package's own may be newer."""
    from doxasim import api
    from doxasim.records import files

    def path(fit):
        return str(ready / f"{fit}.nc") if (ready / f"{fit}.nc").exists() else fit

    found = {}
    for fits, more in (DEBATE_FITS, FOR_DEBATES), (DYAD_FITS, FOR_DYADS):
        for fit in fits:
            for options in FOR_ALL + more:
                mix = {path(other): share for other, share in options.get("mix", {}).items()}
                run = api.simulate(path(fit), sweeps=6, draws=5, seed=3, **options | {"mix": mix})
                if "committed" in options:
                    # Format 1 wrongly counted committed agents in these.
                    run = run.drop_vars(["outcome", "consensus_time", "minority_survival"])
                for name, values in run.variables.items():
                    content = repr((values.dims, values.values.tolist()))
                    found[f"{Path(fit).name} {options} {name}"] = files.fingerprint(content)
                found[f"{Path(fit).name} {options} inputs"] = run.attrs["inputs"]
    return found


def fingerprints_of(checkout, release):
    environment = os.environ | {"PYTHONPATH": str(Path(checkout).resolve())}
    command = [sys.executable, __file__, "--print", str(Path(release).resolve() / "doxasim" / "ready")]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(printed.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "--print":
        print(json.dumps(fingerprints(Path(sys.argv[2]))))
        sys.exit()
    released, current = fingerprints_of(sys.argv[1], sys.argv[1]), fingerprints_of(ROOT, sys.argv[1])
    changed = [name for name in released if current.get(name) != released[name]]
    print(*changed, f"{len(changed)} of {len(released)} variables differ.", sep="\n")
    sys.exit(bool(changed))
