import dataclasses
from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job

_TOPICS = "climate_change, ai_dangers, wealth_distribution or theseus; with --statement, a name for it."
_llm = options.together(
    click.option("--statement", help="Your own statement."),
    click.option("--model", required=True, help="A model's hub name or folder, or its name on the server."),
    click.option("--backend", default="transformers", help="transformers, vllm or openai."),
    click.option("--revision", help="The model's branch or commit."),
    click.option("--dtype", default="auto", help="auto is float32 on a CPU and the model's own on a GPU."),
    click.option("--base-url", help="The server, such as http://127.0.0.1:8080/v1. The key is OPENAI_API_KEY."),
    click.option("--adapters", type=click.Path(), help="A folder of LoRA adapters, level1 to level5."),
    click.option("--gpus", default=1, help="vllm: the GPUs that share the model by tensor parallelism."),
    click.option("--quantization", help="vllm: a method, such as fp8 or bitsandbytes."),
    click.option("--context", type=int, help="vllm: the longest conversation, in tokens.  [default: the model's]"),
    click.option("--eager", is_flag=True, help="vllm: skip compiling, to start sooner and run slower."),
    click.option("--prompts", type=click.Path(), help="A TOML file of prompts to replace."),
    click.option("--temperature", default=1.0, help="For messages; probabilities are always the raw ones."),
    click.option("--max-tokens", default=120, help="The longest message."),
    click.option("--min-mass", default=0.5, help="A probe fails if the allowed answers hold less probability."),
    click.option("--batch-size", default=32, help="Calls at a time."),
    click.option("--system-role/--no-system-role", default=True, help="Whether the model takes a system message."),
    click.option("--lead/--no-lead", default=True, help="Whether the server continues a started reply."),
    click.option("--read-replies", is_flag=True, help="Read written answers, where there are no logprobs."),
    click.option("--timeout", default=120.0, help="Seconds to wait for the server."),
    click.option("--retries", default=4, help="Further tries of a failed request."),
    click.option("--check/--no-check", default=True, help="Try the model on a few calls first."),
    click.option("--dry-run", is_flag=True, help="State the calls and tokens, and stop."),
    click.option("-o", "--output", "folder", required=True, type=click.Path(), help="The folder; rerun to resume."),
    options.seed,
    job,
)


@click.group("collect")
def command() -> None:
    """Run real LLM agents, into DIR/data.nc and transcripts."""


@command.command()
@click.option("--topic", "topics", multiple=True, default=["climate_change"], help=_TOPICS)
@click.option("--negation", help="Your statement, negated.")
@click.option("--repeats", default=25, help="Discussions of each stance pair, topic and framing.")
@click.option("--rounds", default=5)
@_llm
def dyads(api: Any, **given: Any) -> Answer:
    """Two-agent discussions of all 25 stance pairs, in both framings."""
    return _collect(api, api.collect_dyads, given)


@command.command()
@click.option("--topic", default="theseus", help=_TOPICS)
@click.option("--cell", "cells", type=options.NUMBERS, multiple=True, metavar="I,J", help="[default: all 42]")
@click.option("--repeats", default=20, help="Debates of each cell.")
@click.option("--protocol", default="mutual", help="mutual or stubborn.")
@click.option("--neighbours", type=options.NUMBERS, metavar="N0,...,N6", help="Show the discussant these neighbours.")
@_llm
def debates(api: Any, **given: Any) -> Answer:
    """Debates between chosen (discussant, opponent) opinions."""
    return _collect(api, api.collect_debates, given)


@command.command()
@click.option("--topic", default="theseus", help=_TOPICS)
@options.society
@click.option("--sweeps", default=30)
@click.option("--repeats", default=1, help="Runs, each on a network of its own.")
@click.option("--protocol", default="mutual", help="mutual, stubborn or dyad.")
@click.option("--aware", is_flag=True, help="Show each discussant its neighbours' opinions.")
@click.option("--rounds", default=5, help="Of each discussion, under the dyad protocol.")
@_llm
def network(api: Any, **given: Any) -> Answer:
    """A society of LLM agents, sweep by sweep."""
    return _collect(api, api.collect_network, given)


def _collect(api: Any, function: Any, given: dict[str, Any]) -> Answer:
    llm = api.LLM(**{field.name: given.pop(field.name) for field in dataclasses.fields(api.LLM)})
    result = function(llm, **given)
    if given["dry_run"]:
        keys = "meetings", "calls", "written_tokens", "prompt_tokens"
        text = (
            "{meetings:,} meetings: at most {calls:,} calls, "
            "{written_tokens:,} tokens written and about {prompt_tokens:,} read"
        )
        return Answer(text.format(**result.attrs), {key: result.attrs[key] for key in keys})
    fields = {key: result.attrs[key] for key in ("completed", "failed", "kind", "observations")}
    return Answer(
        f"{fields['completed']:,} completed and {fields['failed']:,} failed, in {given['folder']}", fields, result
    )
