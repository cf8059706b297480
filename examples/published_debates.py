"""From the published Llama 3.1 debates to a checked forecast for a million agents.

python examples/published_debates.py PATH/TO/opinion_proba_results.json [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

from doxasim import api

source, folder = sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "out/debates")

with api.show_progress():
    data = api.import_data(source, where={"model": "llama3.1", "aware": False}, output=folder / "data.nc")
    fit = api.calibrate(data, "transition", holdout_where={"homophily": [0.25, 0.75]}, output=folder / "fit.nc")
    validation = api.validate(fit, data, output=folder / "validation.nc")
    run = api.simulate(fit, agents=1_000_000, minority=0.3, homophily=0.75, sweeps=50, draws=32, validation=validation)
    page = api.report(
        {"a million agents": run, "held out": validation, "Llama 3.1": fit}, output=folder / "report.html"
    )

print(f"Verdict: {validation.attrs['verdict']}. {validation.attrs['reason']}")
print(f"Mean opinion at the end: {float(run['mean_opinion'].isel(sweep=-1).mean()):.2f}. See {page}.")
