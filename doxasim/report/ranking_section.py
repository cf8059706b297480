"""Sections that rank laws by their forecasts of held-out data, or the influence law's variants by PSIS-LOO."""

import pandas as pd
import xarray as xr

from doxasim.forecast.trust import tested_on
from doxasim.records import files
from doxasim.report import marks
from doxasim.report.figures import WIDE
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, Table
from doxasim.report.validation_section import errors_plot


def laws(ranking: xr.Dataset) -> Section:
    """Describe a ranking of laws."""
    # Only here, since it loads JAX, which the other sections do without.
    from doxasim.validate.ranking import in_words

    unit = str(ranking["unit_crps"].dims[1])
    facts = {"Tested on": tested_on(ranking.attrs["units"], unit, ranking.attrs["method"])}
    table = Table("Scores", ranking.drop_dims(unit).to_dataframe().reset_index(), folded=False)
    return Section(in_words(ranking), [plot(ranking)], [table], facts)


def plot(ranking: xr.Dataset) -> Plot:
    """Plot each law's error beside those of the baselines."""
    errors = pd.DataFrame({"mean": ranking["crps"].to_series(), "sem": ranking["behind_se"].values})
    for key, name in {"crps_replay": "(replay)", "crps_no_change": "(no change)"}.items():
        errors.loc[name, "mean"] = ranking.attrs[key]
    title, whisker = "Laws on the same held-out data", "the paired difference from the best law"
    return errors_plot(title, errors.dropna(subset="mean"), files.scale_of(ranking), whisker)


def variants(comparison: xr.Dataset) -> Section:
    """Describe a comparison of the influence law's variants."""
    parts = {f"leaving out {x}": comparison.sel(left_out=x).to_dataframe() for x in comparison["left_out"].values}
    scores = {name: marks.with_errors(part["difference"], part["difference_se"]) for name, part in parts.items()}
    what = "Expected log predictive density, against the full law (logarithmic past 10)"
    figure = marks.intervals(scores, Measure(what, "symlog"), WIDE, mark=0)
    caption = "Further left is worse. A whisker is one paired standard error. Rows of one discussion are dependent."
    best, worst = comparison["variant"].values[[0, -1]]
    lead = f"Leaving out whole discussions, {best} predicts best and {worst} worst."
    table = Table("Scores", comparison.to_dataframe(["left_out", "variant"]).reset_index())
    return Section(lead, [Plot("Ablations and variants by PSIS-LOO", caption, figure)], [table])
