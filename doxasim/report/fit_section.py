"""The general section on a fit, which suits any law. Laws with a section of their own borrow its parts."""

from doxasim.calibrate.fit import Fit
from doxasim.report import posterior_plots, scale_styles, tie_plots
from doxasim.report.parts import Section, Table, counted
from doxasim.report.posterior_plots import Fits


def sections(fits: Fits) -> list[Section]:
    return [_section(name, fit) for name, fit in fits.items()]


def _section(name: str, fit: Fit) -> Section:
    plots = []
    if posterior_plots.with_priors(fit):
        plots.append(posterior_plots.over_priors({name: fit}))
        if _has_chains(fit):
            plots.append(posterior_plots.traces(name, fit))
    return Section(
        f"Fit: {name}",
        lead(fit) + tie_plots.in_words(fit),
        facts=facts(fit),
        notices=fit.notices,
        plots=plots + tie_plots.of_fit(fit),
        tables=[Table("Parameters, with 94% HDIs", fit.parameters.reset_index())],
    )


def lead(fit: Fit) -> str:
    """Which law this is, and how much it was fitted to."""
    # A user's law is stored as a variant, under the user's name for it.
    variant = fit.tree.attrs.get("variant")
    law = fit.law.name if variant is None or variant in fit.law.variants else variant
    training = fit.training
    kind = "debates" if fit.protocol.is_debate else "meetings"
    if fit.protocol.has_rounds:
        return f"The {law} law, fitted to {int(training['complete'].sum()):,} discussions."
    fitted = f"{fit.tree.attrs['answers']:,} answers" if fit.protocol.reads else f"{int(training[kind].sum()):,} {kind}"
    return f"The {law} law, fitted to {fitted} in {counted(training.sizes['run'], 'run')}."


def facts(fit: Fit) -> dict[str, str]:
    attrs = fit.tree.attrs
    listed = {"Protocol": fit.protocol.name, "Scale": scale_styles.in_brief(fit.scale)}
    listed["Sampling" if _has_chains(fit) else "Uncertainty"] = attrs["diagnosis"]
    if fit.protocol.is_debate:
        listed["Chance"] = fit.chance
    if fit.protocol.reads:
        listed["Most neighbours read"] = f"{attrs['most_neighbours']:,}"
    if "inference" in attrs:
        listed["Fitted by"] = attrs["inference"]
    if "source" in attrs:
        listed["Data"] = attrs["source"]
    return listed


def _has_chains(fit: Fit) -> bool:
    return "approximation" not in fit.tree.attrs
