"""The section on fine-tuning, which shows how each level's adapter learned."""

import xarray as xr

from doxasim.report.figures import BLUE, GREY, ORANGE, WIDE, canvas
from doxasim.report.parts import Plot, Section, Table


def section(result: xr.Dataset) -> Section:
    """Plot each adapter's losses, and count those that beat the base model."""
    figure, panels = canvas(WIDE, 2.5, 1, result.sizes["level"], sharey=True)
    for axes, level in zip(panels, result["level"].values, strict=True):
        one = result.sel(level=level)
        tested = one["eval_loss"].dropna("step")
        axes.plot(one["step"], one["train_loss"], color=GREY, linewidth=0.7)
        axes.plot([0, *tested["step"].values], [one["base_loss"], *tested.values], "o-", color=BLUE, markersize=3)
        axes.axhline(one["base_loss"].item(), color=ORANGE, linestyle=":")
        axes.set(title=f"Level {level}", xlabel="Step")
    panels[0].set(ylabel="Loss, nats a token")
    caption = "Grey: each training batch. Blue: the tenth that was held out. Dotted: the base model on that tenth."
    losses = result[["messages", "base_loss", "best_loss"]].to_dataframe().reset_index()
    better = (losses["best_loss"] < losses["base_loss"]).sum()
    lead = f"{better} of {len(losses)} adapters predict their held-out messages better than the base model."
    facts = {"Base model": result.attrs["model"], "Levels": result.attrs["labels"]}
    return Section(lead, [Plot("Loss curves", caption, figure)], [Table("Losses by level", losses)], facts)
