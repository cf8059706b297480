"""A fit of the kernel law, by what it forecasts."""

from doxasim.calibrate.fit import Fit
from doxasim.report import fit_section, posterior_plots
from doxasim.report.parts import Plot, Section, Table
from doxasim.report.posterior_plots import Fits

_SHOWN = {
    "end_opinion": ("Where discussions end", "Mean opinion after the last round"),
    "stays": ("How often an agent stays", "Share of rounds without a shift"),
}


def sections(fits: Fits) -> list[Section]:
    return [_section(name, fit) for name, fit in fits.items()]


def _section(name: str, fit: Fit) -> Section:
    caption = "Over all stance pairs. Means with 94% intervals across the ensemble."
    plots = []
    for variable, (title, unit) in _SHOWN.items():
        figure, _, _ = posterior_plots.intervals({name: fit}, variable, unit, width=8.4)
        plots.append(Plot(title, caption, figure))
    forecasts = fit.parameters[["mean", "hdi_low", "hdi_high"]].reset_index()
    return Section(
        f"Fit: {name}",
        f"{fit_section.lead(fit)} It forecasts and does not explain; for what drives a model, fit the influence law.",
        facts=fit_section.facts(fit),
        notices=fit.notices,
        plots=plots,
        tables=[Table("Forecasts by topic and framing", forecasts, folded=True)],
    )
