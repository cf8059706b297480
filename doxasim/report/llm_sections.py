"""The sections on work with a real LLM: a calibration loop, fine-tuned adapters, and a collection's transcripts."""

import json

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import LogLocator, NullFormatter

from doxasim.llm.purse import shown
from doxasim.records import files, tidy
from doxasim.records.experiments import Experiment
from doxasim.report import marks
from doxasim.report.figures import BLUE, GREY, HALF, ORANGE, WIDE, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Excerpt, Plot, Section, Table, counted


def loop_section(loop: xr.Dataset) -> Section:
    """Describe a loop's answer, its rounds and its audit."""
    attrs, rounds = loop.attrs, loop[["calls", "tokens", "mean", "low", "high"]].to_dataframe().reset_index()
    outcome, last = attrs["outcome"].replace("_", " "), rounds.iloc[-1]
    lead = (
        f"The expected {outcome} is {last['mean']:.3f} ({attrs['level']:.0%} interval: {last['low']:.3f} to "
        f"{last['high']:.3f}). The audit: {attrs['reason']} {attrs['advice']}"
    )
    facts = {"Stopped by": attrs["stopped_by"], "Rounds": str(len(rounds))}
    facts |= {"Calls, with the audit's": f"{attrs['calls']:,.0f}", "Tokens written": f"{attrs['tokens']:,.0f}"}
    facts |= {"Money spent": shown(attrs["money"])} if attrs.get("money") else {}
    plots, tables = [_plot_uncertainty(loop), _plot_answer_by_round(loop, outcome)], [Table("Rounds", rounds)]
    plots += [_plot_spending(loop)] if {"cell_first", "cell_class"} & set(loop.coords) else []
    if loop.sizes.get("transition"):
        audit = tidy.table(loop, "audit_cell").rename(columns=lambda name: name.removeprefix("audit_"))
        plots.append(_plot_audit(audit))
        tables.append(Table("Transitions in the audit", audit))
    return Section(lead, plots, tables, facts)


def plan_in_words(plan: xr.Dataset) -> str:
    """Say how narrow an answer the budget is expected to buy, and what running the society itself would cost."""
    attrs, is_priced = plan.attrs, "most_money" in plan.attrs
    ours = f", for about {shown(attrs['money'])} and at most {shown(attrs['most_money'])}," if is_priced else ""
    theirs = f", or about {shown(attrs['society_money'])}" if is_priced else ""
    shared = f" Asking each distinct prompt once, that is at most {attrs.get('society_prompts', 0):,} calls."
    return (
        f"{attrs['calls']:,.0f} calls{ours} are expected to narrow the 90% interval of the "
        f"{attrs['outcome'].replace('_', ' ')} to a width of {attrs['width']:.2g}. One run of the society itself takes "
        f"up to {attrs['society_calls']:,.0f} calls{theirs}.{shared * ('society_prompts' in attrs)}"
    )


def plan_section(plan: xr.Dataset) -> Section:
    """Plot the expected width of a loop's answer against its calls and money."""
    (figure, axes), attrs = canvas(height=3.4), plan.attrs
    for own in plan.to_dataframe().dropna().groupby("truth"):
        rehearsed, *_ = axes.semilogx(own[1]["calls"], own[1]["width"], "o-", color=BLUE, markersize=3, lw=1)
    keys = {
        "rehearsals of the loop": rehearsed,
        "one real run of the society": axes.axvline(attrs["society_calls"], color=ORANGE),
    }
    if "society_prompts" in attrs:
        keys["all of its distinct prompts"] = axes.axvline(attrs["society_prompts"], color=ORANGE, linestyle=":")
    marks.label(axes, "Calls", marks.Measure("Width of the 90% interval", low=0))
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high < 100 * low else (1,)
    ticks = {"minor_formatter": NullFormatter(), "major_formatter": "{x:,.10g}"}
    axes.xaxis.set(major_locator=LogLocator(subs=steps, numticks=5), **ticks)
    if attrs.get("most_money") and (each := attrs["money"] / attrs["calls"]):
        above = axes.secondary_xaxis("top", functions=(lambda calls: calls * each, lambda money: money / each))
        above.xaxis.set(label_text="Money", major_locator=LogLocator(subs=steps, numticks=5), **ticks)
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=2)
    caption = "Each line is the loop on one draw of a fit, which answers in the model's place. No model was called."
    table = Table("Rehearsed rounds", plan.to_dataframe().dropna().reset_index())
    return Section(plan_in_words(plan), [Plot("What the budget buys", caption, figure)], [table])


def _plot_uncertainty(loop: xr.Dataset) -> Plot:
    figure, axes = canvas()
    axes.plot(loop["calls"], (loop["high"] - loop["low"]) / 2, "o-", color=BLUE, clip_on=False)
    caption = "The audit is paid for after the first round."
    if "widening" in loop.attrs:
        caption = "The last point also rests on the audit's sample, whose calls came after it."
    if tolerance := files.get(loop, "settings")["tolerance"]:
        axes.axhline(tolerance, color=GREY, linestyle=":")
        caption += " The dotted line is the tolerance."
    marks.label(axes, Measure("Calls spent", low=0), Measure("Half of the interval", low=0))
    return Plot("Uncertainty against calls", caption, figure)


def _plot_answer_by_round(loop: xr.Dataset, outcome: str) -> Plot:
    table = loop[["mean", "low", "high"]].to_dataframe()[["mean", "low", "high"]].rename(index="Round {}".format)
    caption = f"Intervals of the uncertainty that data can remove. The last holds {loop.attrs['level']:.0%} of it."
    return Plot("The forecast by round", caption, marks.intervals({"": table}, outcome.capitalize(), HALF))


def _plot_spending(loop: xr.Dataset) -> Plot:
    """Plot how many meetings the loop collected, by their two opinions if they have two, or else by class."""
    title, bought = "Where the calls went", loop["meetings"].isel(round=-1).to_dataframe()
    if "cell_first" in bought:
        scale, roles = files.scale_of(loop), ("first agent", "second agent")
        counts = bought.groupby(["cell_first", "cell_second"])["meetings"].sum().unstack()
        square = counts.reindex(index=range(scale.size), columns=range(scale.size)).to_numpy(float)
        return Plot(title, "Meetings by both opinions.", marks.pair_table(scale, roles, square, np.nan_to_num(square)))
    (figure, axes), counts = canvas(), bought.groupby("cell_class")["meetings"].sum()
    axes.bar(counts.index.map("{:,g}".format), counts, color=BLUE)
    marks.label(axes, loop["cell_class"].attrs["long_name"], "Situations asked")
    return Plot(title, "Each is asked in every wording.", figure)


def _plot_audit(table: pd.DataFrame) -> Plot:
    """Plot the transitions observed in the audit's real runs against those that the fit expects."""
    (figure, axes), measures = canvas(height=3.4), dict(list(table.groupby("measure")))
    for index, rows in enumerate(measures.values()):
        sizes, style = 8 + 80 * rows["meetings"] / table["meetings"].max(), marks.dot(index)
        axes.scatter(rows["expected"], rows["real"], sizes, style["color"], marker=style["marker"], alpha=0.6, lw=0)
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    marks.label(axes, "The fit expects", "The audit found")
    marks.name_series(figure, measures, marks.dot)
    return Plot("Transitions in the audit", "Each dot is a cell; a larger one met more often.", figure)


def finetune_section(result: xr.Dataset) -> Section:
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


def transcripts(name: str, data: Experiment) -> list[Section]:
    """Make a section on a collection's prompts, examples and failures, or none for data that were imported."""
    design, examples = data.settings, json.loads(data.attrs.get("examples", "[]"))
    if "collection" not in design:
        return []
    excerpts = [Excerpt("The prompts", list(data.prompts.items()))]
    for wording, own in design.get("wordings", {}).items():
        changed = [(name, text) for name, text in own.items() if name in (*data.prompts, "order")]
        excerpts.append(Excerpt(f"What the wording {wording} changes", changed))
    for one in examples:
        cause = f", by {one['cause']}" if "cause" in one else ""
        title = f"{one['result'].capitalize()}{cause} (one of {one['count']:,}): {one['cell']}"
        excerpts.append(Excerpt(title, one["said"]))

    lead = "Each example is drawn at random from the meetings with its result." if examples else ""
    facts = {"Model": design["model"], "Statement": " / ".join(topic[1] for topic in design["topics"]) or "none"}
    if "completed" in data.attrs:
        facts["Collected"] = f"{counted(data.attrs['completed'], 'meeting')}, and {data.attrs['failed']:,} failed"
    facts |= {"Money spent": shown(data.attrs["spent"])} if "spent" in data.attrs else {}
    failures = [(cell, *counts) for cell, counts in json.loads(data.attrs.get("failed_by_cell", "{}")).items()]
    table = Table("Failures by cell", pd.DataFrame(failures, columns=["cell", "failed", "meetings"]), folded=True)
    lead = f"{lead} All are in the collection's transcripts.jsonl.".strip()
    return [Section(lead, [], [table] if failures else [], facts, excerpts=excerpts, title=f"Transcripts: {name}")]
