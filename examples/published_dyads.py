"""Tables 3 and 4 of Brockers et al. from their published discussions, with a report on all four fits.

python examples/published_dyads.py FOLDER_WITH_raw_AND_processed [OUTPUT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim import api

published, folder = Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else "out/dyads")
SOURCES = {
    "Mixtral": "raw/mixtral_8x7b",
    "Dolphin": "processed/dolphin_mixtral_data.csv",
    "GPT-4o-mini": "raw/gpt_4o_mini",
    "tuned Mixtral": "processed/mixtral_tuned_clim_data.csv",
}

TOPICS = ("climate_change", "ai_dangers", "wealth_distribution")
PRIORS = {"gamma": "HalfNormal(1)"}


def relabelled(data):
    """Blocks stacked as (three topics, three negated), but labelled as (topic, its negation, next topic, ...)."""
    block = np.array([TOPICS.index(topic) for topic in data["topic"].values]) + 3 * (
        data["framing"].values == "negated"
    )
    topic, framing = np.take(TOPICS, block // 2), np.take(["plain", "negated"], block % 2)
    return data.assign_coords(topic=("discussion", topic), framing=("discussion", framing))


fits = {}
with api.show_progress():
    for name, source in SOURCES.items():
        data = api.import_data([published / source, *published.glob("topic_priors")])
        fits[name] = api.calibrate(data, "influence", priors=PRIORS, by_level="tuned" in name)
    api.report(fits, output=folder / "report.html")
    fits["GPT-4o-mini, relabelled"] = api.calibrate(
        relabelled(api.import_data(published / SOURCES["GPT-4o-mini"])), "influence", priors=PRIORS
    )

tables = {name: fit["summary"].to_dataset().to_dataframe() for name, fit in fits.items()}
print(pd.DataFrame({name: table["mean"] for name, table in tables.items()}).round(3).to_string(na_rep=""))
print("Largest R-hat:", {name: round(float(table["r_hat"].max()), 4) for name, table in tables.items()})
