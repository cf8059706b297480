"""A fit of the kernel law, by what it forecasts."""

import xarray as xr

from doxasim.calibrate import fits
from doxasim.records import files
from doxasim.report import posterior_plots
from doxasim.report.parts import Plot, Section, Table

_SHOWN = {
    "end_opinion": ("Where discussions end", "Mean opinion after the last round"),
    "stays": ("How often an agent stays", "Share of rounds without a shift"),
}


def section(name: str, fit: xr.DataTree) -> Section:
    caption = "Over all stance pairs. Means with 94% intervals across the ensemble."
    return Section(
        f"Fit: {name}",
        f"The kernel law, fitted to {int(fit['training']['complete'].sum()):,} discussions. It forecasts and does "
        "not explain; for what drives a model, fit the influence law.",
        facts={
            "Uncertainty": fit.attrs["diagnosis"],
            **({"Data": fit.attrs["source"]} if "source" in fit.attrs else {}),
        },
        notices=files.get(fit, "notices"),
        plots=[
            Plot(title, caption, posterior_plots.intervals({name: fit}, variable, unit, 8.4)[0])
            for variable, (title, unit) in _SHOWN.items()
        ],
        tables=[Table("Forecasts by topic and framing", fits.parameters(fit).iloc[:, :3].reset_index(), folded=True)],
    )
