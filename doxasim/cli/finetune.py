import dataclasses
from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("finetune")
@click.argument("messages")
@click.option("--model", required=True, help="The base model's hub name or folder.")
@click.option("--revision", help="Its branch or commit.")
@click.option("-o", "--output", "folder", required=True, type=click.Path(), help="The folder; rerun to resume.")
@click.option("--topic", help="A built-in topic that the messages are about.")
@click.option("--statement", help="Your own statement that they are about.")
@click.option("--scale", help="Of the column `level`: 1..5 or -2..2.  [default: 1..5]")
@click.option(
    "--per-level", type=int, help="Messages to keep for each level.  [default: all, or 725 if model-labelled]"
)
@click.option("--on-topic", is_flag=True, help="Keep only messages that the labelling model finds on the topic.")
@click.option("--label-model", help="The LLM that labels and filters.  [default: the base model]")
@click.option("--label-backend", default="transformers", help="Its backend.")
@click.option("--label-base-url", help="Its server, for the openai backend.")
@click.option("--label-lead/--no-label-lead", default=True, help="Whether that server continues a started reply.")
@click.option("--min-mass", default=0.5, help="A label fails if the allowed answers hold less probability.")
@click.option("--rank", default=8)
@click.option("--alpha", default=16)
@click.option("--dropout", default=0.1)
@click.option("--learning-rate", default=1e-4)
@click.option("--epochs", default=5.0)
@click.option("--batch-size", default=8, help="Messages in a step.")
@click.option("--accumulate", default=1, help="Split each batch into so many parts, to save memory.")
@click.option("--max-length", default=1024, help="Tokens of an instruction and its message.")
@click.option("--eval-steps", default=50, help="Steps between evaluations and checkpoints.")
@click.option("--patience", default=3, help="Stop after so many evaluations without a gain.")
@click.option("--target", "targets", multiple=True, help="A module to adapt, or `experts`.  [default: attention]")
@click.option("--precision", default="auto", help="auto is mixed precision on a GPU and float32 on a CPU.")
@click.option("--gradient-checkpointing", is_flag=True, help="Recompute activations, to save memory.")
@click.option("--four-bit", is_flag=True, help="Load the base model in 4 bits; needs a GPU.")
@options.seed
@job
def command(api: Any, **given: Any) -> Answer:
    """Train one LoRA adapter for each opinion level, from a CSV or JSON Lines file."""
    training = api.Training(**{field.name: given.pop(field.name) for field in dataclasses.fields(api.Training)})
    label = {name: given.pop(f"label_{name}") for name in ("model", "backend", "base_url", "lead")}
    own = {} if label["model"] else {"model": given["model"], "revision": given["revision"]}
    labeller = api.LLM(**label | own, min_mass=given.pop("min_mass"))
    result = api.finetune(**given, labeller=labeller, training=training)
    table = result[["messages", "base_loss", "best_loss"]].to_dataframe()
    text = f"{table.to_string(float_format='{:.3f}'.format)}\nUse them with: collect ... --adapters {given['folder']}"
    return Answer(text, {"levels": table.to_dict("index"), "labels": result.attrs["labels"]}, result)
