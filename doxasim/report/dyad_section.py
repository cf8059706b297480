"""Discussions as they are, before any law is fitted."""

import xarray as xr

from doxasim.records import dyads, entropy
from doxasim.report import dyad_plots
from doxasim.report.parts import Plot, Section, Table, first_drawn

_LEAST_BINS = 3


def section(name: str, data: xr.Dataset) -> Section:
    usable = dyads.complete(data)
    topics = sorted(set(dyads.labels(data, "topic")))
    result = Section(
        f"Data: {name}",
        f"{dyads.shifts(data):,} opinion shifts in {usable.sizes['discussion']:,} discussions of {', '.join(topics)}."
        + first_drawn(dyad_plots.MOST_TOPICS, len(topics), "topics"),
        notices=dyads.failure_notices(data),
    )
    if not usable.sizes["discussion"]:
        return result
    caption = (
        "The mean shift of a pair of opinions in one round, smoothed; blank where there are no data. The star is the "
        "attractor, the slowest point at which the flow converges and many discussions end."
    )
    if dyads.topic_priors(data):
        caption += " The cross is the topic prior, the model's opinion without a persona."
    result.plots.append(Plot("Where discussions flow", caption, dyad_plots.flow_fields(usable)))
    if usable["entropy"].notnull().any():
        caption = "Each dot is a probe. The lines are the greatest and least entropy that its opinion allows."
        result.plots.append(Plot("How sure the agents are", caption, dyad_plots.entropy_by_opinion(usable)))
        bins = entropy.next_shift_variance(usable)
        if len(bins) >= _LEAST_BINS:
            figure, line = dyad_plots.variance_by_entropy(bins)
            caption = f"From the second round on. Bars are 95% intervals from resampling discussions. {line}"
            result.plots.append(Plot("Entropy and the next shift", caption, figure))
            result.tables.append(Table("Variance of the next shift by entropy in nats", bins, folded=True))
    return result
