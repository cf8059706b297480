from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("finetune")
@click.argument("messages")
@click.option("--model", required=True, help="The base model's hub name or folder.")
@click.option("--revision", help="The base model's branch or commit.")
@click.option(
    "-o",
    "--output",
    "folder",
    required=True,
    type=click.Path(),
    help="The folder to write to. The same command resumes there.",
)
@click.option("--topic", help="A built-in topic that the messages are about.")
@click.option("--statement", help="Your own statement that the messages are about.")
@click.option("--scale", help="The scale of the column `level`: 1..5 or -2..2.  [default: 1..5]")
@click.option(
    "--per-level", type=int, help="Messages to keep for each level.  [default: all, or 725 if model-labelled]"
)
@click.option("--on-topic", is_flag=True, help="Keep only messages that the labelling model finds on the topic.")
@click.option("--label-model", help="The LLM that labels and filters.  [default: the base model]")
@click.option("--label-backend", default="transformers", help="What runs the labelling model.")
@click.option("--label-base-url", help="The labelling model's server, for the openai backend.")
@click.option(
    "--label-lead/--no-label-lead", default=True, help="Whether the labelling server continues a started reply."
)
@click.option("--min-mass", default=0.5, help="A label fails if the allowed answers hold less probability.")
@click.option("--rank", default=8, help="The rank of an adapter's matrices.")
@click.option("--alpha", default=16, help="An adapter's output is scaled by alpha / rank.")
@click.option("--dropout", default=0.1, help="The share of an adapter's inputs that is dropped in training.")
@click.option("--learning-rate", default=1e-4, help="The optimiser's first step size.")
@click.option("--epochs", default=5.0, help="The most passes over the messages.")
@click.option("--batch-size", default=8, help="The number of messages in one training step.")
@click.option("--accumulate", default=1, help="Split each batch into so many parts, to save memory.")
@click.option("--max-length", default=1024, help="The most tokens of an instruction and its message together.")
@click.option("--eval-steps", default=50, help="Steps between evaluations and checkpoints.")
@click.option("--patience", default=3, help="Stop after so many evaluations without a gain.")
@click.option("--target", "targets", multiple=True, help="A module to adapt, or `experts`.  [default: attention]")
@click.option(
    "--precision", default="auto", help="The number type. auto is mixed precision on a GPU and float32 on a CPU."
)
@click.option("--gradient-checkpointing", is_flag=True, help="Recompute activations, to save memory.")
@click.option("--four-bit", is_flag=True, help="Load the base model in 4 bits; needs a GPU.")
@options.seed
@job
def command(
    label_model: str | None,
    label_backend: str,
    label_base_url: str | None,
    label_lead: bool,
    min_mass: float,
    **given: Any,
) -> Answer:
    """Train one LoRA adapter for each opinion level, from a CSV or JSON Lines file."""
    from doxasim import api

    of_training, others = options.split(given, api.Training)
    training = api.Training(**of_training)
    labeller = api.LLM(
        label_model or given["model"],
        backend=label_backend,
        revision=None if label_model else given["revision"],
        base_url=label_base_url,
        lead=label_lead,
        min_mass=min_mass,
    )
    result = api.finetune(**others, labeller=labeller, training=training)
    table = result[["messages", "base_loss", "best_loss"]].to_dataframe()
    text = f"{table.to_string(float_format='{:.3f}'.format)}\nUse them with: collect ... --adapters {given['folder']}"
    return Answer(text, {"levels": table.to_dict("index"), "labels": result.attrs["labels"]}, result)
