"""The sentences and plots of the conformity law: its curves with the probes, and what the crowd's size does."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY
from doxasim.forecast.bands import Band
from doxasim.records import conditions
from doxasim.report import marks
from doxasim.report.figures import BLUE, GREY, HALF, INK, canvas, panels
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section, shortened
from doxasim.surrogate.behaviour import Situation

_MOST_CURVES, _DRAWS = 12, 100
_LEAD = 0.8


def section(fit: Fit) -> Section:
    """Describe how far agents follow a crowd. Where conditions have laws of their own, each is drawn."""
    laws = {conditions.describe(part.conditions.iloc[0][fit.split_by]): part for part in fit.parts} or {"": fit}
    follows = [
        f"{law.posterior['follows'].mean().item():.0%}{f' with {name}' * bool(name)}" for name, law in laws.items()
    ]
    lead = f"When four in five others hold an opinion, an agent's chance of answering with it is {'; '.join(follows)}."
    return Section(lead, [_curves(laws), _by_size(laws)])


def _chance_of_last(law: Fit, topic: str, shares: NDArray, voices: NDArray | float) -> NDArray:
    """Return by (draw, crowd) the chance of the last opinion, if this share holds it and the rest the first."""
    behaviour, params = law.law.behaviour(law, Draws(_DRAWS, 0), NOBODY._replace(topic=topic))
    options, heard = jnp.asarray(law.scale.values), np.zeros((len(shares), law.scale.size), np.float32)
    heard[:, 0], heard[:, -1] = voices * (1 - shares), voices * shares

    def chance(params: object, heard: jax.Array) -> jax.Array:
        view = Situation("", options[0], options[:0], options[:0], options, (), heard=heard)
        return jax.nn.softmax(behaviour.predict(params, view))[-1]

    return np.asarray(jax.jit(jax.vmap(jax.vmap(chance, (None, 0)), (0, None)))(params, heard))


def _draw(axes: Axes, x: NDArray, chances: NDArray, **style: Any) -> None:
    axes.plot(x, chances.mean(axis=0), **style)
    axes.fill_between(x, *Band(_DRAWS).bounds(chances), color=style["color"], alpha=0.18, linewidth=0)


def _curves(laws: dict[str, Fit]) -> Plot:
    """Plot the curve of each topic, or of a spread of them by their pull, with the probes of its usual crowd."""
    pulls = [
        (pull, name, topic)
        for name, law in laws.items()
        for topic, pull in law.posterior["pull"].mean(("chain", "draw"))[:, -1].to_series().items()
    ]
    shown = [sorted(pulls)[index] for index in marks.spread_evenly(len(pulls), _MOST_CURVES)]
    figure, listed = panels(len(shown), 4, 1.9) if len(shown) > 1 else panels(1, 1, 2.5, HALF)
    for axes, (_, name, topic) in zip(listed, shown, strict=True):
        law, shares = laws[name], np.linspace(0, 1, 51)
        crowd, labels = law.tree.attrs["usual_crowd"], law.scale.labels
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
        _draw(axes, shares, _chance_of_last(law, topic, shares, crowd), color=BLUE)
        for run in law.data.listed:
            if run.counts and conditions.show(run.conditions.get("topic")) == topic:
                own, heard, chose = run.counts
                alike = (
                    (own <= 0)
                    & (heard[:, 0] + heard[:, -1] == heard.sum(axis=1))
                    & (abs(heard.sum(axis=1) / crowd - 1) < 0.25)
                )
                axes.plot(
                    *(x[alike, -1] / x[alike].sum(axis=1) for x in (heard, chose)), "o", color=INK, markersize=2.5
                )
        marks.label(axes, Measure.share(""), Measure.share(""))
        axes.set_title(shortened(", ".join(filter(None, [name.partition("=")[2], topic])), 30), size=8)
    figure.supxlabel(f"Share of the others who hold {labels[-1]}")
    figure.supylabel(f"Chance of answering {labels[-1]}")
    caption = (
        f"Lines: the law with its 90% band, where the rest hold {labels[0]}, as does an agent who is shown its own."
    )
    cut = f" {len(shown)} of {len(pulls):,} curves are drawn." if len(shown) < len(pulls) else ""
    return Plot(
        "How agents follow a crowd", f"{caption} Dots: real probes, at the fit's usual size of crowd.{cut}", figure
    )


def _by_size(laws: dict[str, Fit]) -> Plot:
    """Plot the chance of following a clear majority against the crowd's size, on the topic with the least pull."""
    (figure, axes), sizes = canvas(5.0, 2.9), np.geomspace(5, 10**6, 40)
    for index, law in enumerate(laws.values()):
        pull = law.posterior["pull"].mean(("chain", "draw"))
        topic, style = str(pull["topic"].values[pull.values.max(axis=1).argmin()]), marks.line(index)
        _draw(axes, sizes, _chance_of_last(law, topic, np.full(len(sizes), _LEAD), sizes), **style)
        axes.axvline(law.tree.attrs["most_neighbours"], color=style["color"], linestyle=":", linewidth=0.9)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    marks.label(axes, "Others who are heard", Measure.share("Chance of following four in five"))
    marks.name_series(figure, laws)
    return Plot("The crowd's size", "With 90% bands. A dotted line marks the largest crowd in the data.", figure)
