"""`doxasim finetune`."""

from typing import Any

import click

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("finetune", without=["labeller"])
@click.option("--label-model", help="The LLM that labels and filters.  [default: the base model]")
@click.option("--label-backend", default="transformers", help="What runs the labelling model.")
@click.option("--label-base-url", help="The labelling model's server, for the openai backend.")
@click.option("--label-lead/--no-label-lead", default=True, help="Whether that server continues a started reply.")
@click.option("--min-mass", default=0.5, help="A label fails if the allowed answers hold less probability.")
def command(
    label_model: str | None,
    label_backend: str,
    label_base_url: str | None,
    label_lead: bool,
    min_mass: float,
    **given: Any,
) -> Answer:
    """Train one LoRA adapter for each opinion level, from a CSV or JSON Lines file."""
    model, revision = (label_model, None) if label_model else (given["model"], given["revision"])
    labeller = api.LLM(model, label_backend, revision, base_url=label_base_url, lead=label_lead, min_mass=min_mass)
    result = api.finetune(**given, labeller=labeller)
    table = result[["messages", "base_loss", "best_loss"]].to_dataframe()
    text = f"{table.to_string(float_format='{:.3f}'.format)}\nUse them with: collect ... --adapters {given['folder']}"
    return Answer(text, {"levels": table.to_dict("index"), "labels": result.attrs["labels"]}, result)
