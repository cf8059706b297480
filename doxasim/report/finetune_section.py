"""How each level's adapter learned."""

import xarray as xr

from doxasim.records import files
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas


def section(name: str, result: xr.Dataset) -> Section:
    figure, panels = canvas(8.4, 2.5, 1, result.sizes["level"], sharey=True)
    for axes, level in zip(panels, result["level"].values, strict=True):
        one = result.sel(level=level)
        evaluated = one["eval_loss"].dropna("step")
        axes.plot(one["step"], one["train_loss"], color=GREY, linewidth=0.7)
        steps = [0, *evaluated["step"].values]
        axes.plot(steps, [one["base_loss"], *evaluated.values], "o-", color=SERIES[0], markersize=3)
        axes.axhline(one["base_loss"].item(), color=SERIES[1], linestyle=":")
        axes.set(title=f"Level {level}", xlabel="Step")
    panels[0].set(ylabel="Loss, nats a token")
    caption = "Grey: each training batch. Blue: the tenth that was held out. Dotted: the base model on that tenth."
    better = int((result["best_loss"] < result["base_loss"]).sum())
    return Section(
        f"Adapters: {name}",
        f"{better} of {result.sizes['level']} adapters predict their held-out messages better than the base model.",
        answers=True,
        facts={"Base model": result.attrs["model"], "Levels": result.attrs["labels"]},
        notices=files.notices_of(result),
        plots=[Plot("Loss curves", caption, figure)],
        tables=[Table("Losses by level", result[["messages", "base_loss", "best_loss"]].to_dataframe().reset_index())],
    )
