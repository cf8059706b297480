import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job

if TYPE_CHECKING:
    import xarray as xr

_TOPICS = "The topic: climate_change, ai_dangers, wealth_distribution or theseus. With --statement, a name for yours."
_llm = options.together(
    click.option("--statement", help="Your own statement for the agents to agree or disagree with."),
    click.option("--model", required=True, help="A model's hub name or folder, or its name on the server."),
    click.option("--backend", default="transformers", help="What runs the model: transformers, vllm or openai."),
    click.option("--revision", help="The model's branch or commit."),
    click.option(
        "--dtype", default="auto", help="The model's number type. auto is float32 on a CPU and its own on a GPU."
    ),
    click.option("--base-url", help="The server, such as http://127.0.0.1:8080/v1. The key is OPENAI_API_KEY."),
    click.option("--adapters", type=click.Path(), help="A folder of LoRA adapters, level1 to level5."),
    click.option("--gpus", default=1, help="For vllm, the number of GPUs that share the model."),
    click.option("--quantization", help="For vllm, a method that shrinks the weights, such as fp8 or bitsandbytes."),
    click.option("--context", type=int, help="For vllm, the longest conversation in tokens.  [default: the model's]"),
    click.option("--eager", is_flag=True, help="For vllm, skip compiling, to start sooner and run slower."),
    click.option("--prompts", type=click.Path(), help="A TOML file of prompts to replace."),
    click.option("--wordings", type=click.Path(), help="A TOML file with a table of prompts for each wording."),
    click.option("--orders", multiple=True, help="Orders of the options to collect in: listed, reversed, rotated."),
    click.option("--temperature", default=1.0, help="The sampling temperature of written text."),
    click.option("--max-tokens", default=300, help="The longest message, in tokens. A cut-off one fails."),
    click.option("--keep-cut-off", is_flag=True, help="Let agents hear messages that --max-tokens cuts off."),
    click.option(
        "--min-mass", default=0.5, help="A meeting fails if a question's allowed answers hold less probability."
    ),
    click.option("--batch-size", default=32, help="The number of calls to make at a time."),
    click.option("--system-role/--no-system-role", default=True, help="Whether the model takes a system message."),
    click.option("--lead/--no-lead", default=True, help="Whether the server continues a started reply."),
    click.option("--read-replies", is_flag=True, help="Read written answers, where there are no logprobs."),
    options.pairs(
        "--field",
        "fields",
        metavar="NAME=VALUE",
        help="Set a field of each request to a JSON value. null removes it, and @OLD renames the field OLD.",
        kind=options.json_or_text,
    ),
    click.option("--thinking-tokens", default=4096, help="The longest thoughts, where thinking cannot be turned off."),
    click.option("--max-failed", default=0.5, help="Stop once more than this share of the meetings have failed."),
    click.option("--retry-failed", is_flag=True, help="Ask again the calls that were refused in an earlier run."),
    click.option("--timeout", default=120.0, help="Seconds to wait for the server."),
    click.option("--retries", default=4, help="How often to repeat a request that has failed."),
    click.option("--check/--no-check", default=True, help="Try the model on a few calls first."),
    click.option("--dry-run", is_flag=True, help="State the calls and tokens, and stop."),
    click.option(
        "-o",
        "--output",
        "folder",
        required=True,
        type=click.Path(),
        help="The folder to write to. The same command resumes there.",
    ),
    options.seed,
    job,
)
_agents = options.together(
    click.option("--scale", help="Ordered opinions: a range such as 1..5, or words such as against,unsure,for."),
    click.option("--choices", help="Unordered opinions, such as bus,train,car."),
    click.option("--personas", type=click.Path(), help="A CSV with a persona in each row."),
)
_answering = options.together(
    _agents,
    options.population,
    click.option("--repeats", default=1, help="The number of runs, or how often each situation is asked."),
    click.option("--committed", type=float, help="The share of agents who never move."),
    click.option("--committed-opinion", help="The opinion that the committed agents hold."),
    click.option("--committed-on", default="random", help="Which agents are committed: random or hubs."),
    click.option("--spread", default=0, help="Ask so many drawn situations directly, and run no society."),
)


@click.group("collect")
def command() -> None:
    """Run real LLM agents, and keep their data and transcripts."""


@command.command()
@click.option("--topic", "topics", multiple=True, default=["climate_change"], help=_TOPICS)
@click.option("--negation", help="The negation of your --statement, which is discussed too.")
@click.option("--repeats", default=25, help="Discussions of each stance pair, topic and framing.")
@click.option("--rounds", default=5, help="The number of rounds in a discussion.")
@_llm
def dyads(**given: Any) -> Answer:
    """Collect two-agent discussions for all 25 pairs of stances."""
    from doxasim import api

    return _collect(api.collect_dyads, given)


@command.command()
@click.option("--topic", default="theseus", help=_TOPICS)
@click.option(
    "--cell",
    "cells",
    type=options.opinions,
    multiple=True,
    metavar="I,J",
    help="The discussant's and the opponent's opinion.  [default: all unequal pairs]",
)
@click.option("--repeats", default=20, help="The number of debates for each pair of opinions.")
@click.option(
    "--protocol", default="mutual", help="Under mutual the opponent may move, and under stubborn it never does."
)
@click.option(
    "--neighbours",
    type=options.NUMBERS,
    metavar="N0,N1,...",
    help="Tell the discussant how many of its neighbours hold each opinion.",
)
@_agents
@_llm
def debates(**given: Any) -> Answer:
    """Collect single debates between chosen opinions, by default from 0 to 6."""
    from doxasim import api

    return _collect(api.collect_debates, given)


@command.command()
@click.option("--topic", default="theseus", help=_TOPICS)
@options.population
@_agents
@click.option("--sweeps", default=30, help="The length of a run. In a sweep, every agent meets one neighbour.")
@click.option("--repeats", default=1, help="The number of runs. A generated network is made anew for each.")
@click.option("--protocol", default="mutual", help="How agents meet: in mutual or stubborn debates, or in a dyad.")
@click.option("--aware", is_flag=True, help="Show each discussant its neighbours' opinions.")
@click.option("--rounds", default=5, help="The rounds of each discussion, under the dyad protocol.")
@_llm
def network(**given: Any) -> Answer:
    """Run a whole society of LLM agents, sweep by sweep."""
    from doxasim import api

    return _collect(api.collect_network, given)


@command.command()
@_answering
@click.option("--memory", default=5, help="How many of its last meetings a player is shown.")
@click.option("--sweeps", default=20, help="The length of a run. A sweep has as many meetings as there are agents.")
@click.option(
    "--situation",
    "situations",
    multiple=True,
    metavar="SAID/HEARD,...",
    help="Ask a player with this past directly, and run no society.",
)
@_llm
def game(**given: Any) -> Answer:
    """Have LLM agents play a game of choosing alike, by default between A and B."""
    from doxasim import api

    return _collect(api.collect_game, given)


@command.command()
@click.option("--topic", default="theseus", help=_TOPICS)
@_answering
@options.directions
@click.option("--reads", type=int, help="The most neighbours that an agent reads.  [default: all]")
@click.option("--memory", default=1, help="How many of its own last answers an agent is shown.")
@click.option("--sweeps", default=10, help="The length of a run. In a sweep, every agent answers once.")
@click.option("--unfollow", is_flag=True, help="Before each sweep, let agents drop neighbours for strangers.")
@click.option(
    "--situation",
    "situations",
    multiple=True,
    metavar="OWN:N0,N1,...",
    help="Ask directly an agent with this opinion and so many neighbours at each, and run no society.",
)
@_llm
def view(**given: Any) -> Answer:
    """Have LLM agents read their neighbours and answer, by default from 1 to 5."""
    from doxasim import api

    return _collect(api.collect_view, given)


def _collect(collect: Callable[..., "xr.Dataset"], given: dict[str, Any]) -> Answer:
    from doxasim import api

    of_llm, others = options.split(given, api.LLM)
    result = collect(api.LLM(**of_llm), **others)
    if given["dry_run"]:
        keys = "meetings", "calls", "written_tokens", "written_tokens_without_thinking", "prompt_tokens"
        text = (
            "{meetings:,} meetings: up to {calls:,} calls, {written_tokens_without_thinking:,} tokens written and "
            "about {prompt_tokens:,} read, if the model does not think and no reply is asked for again. "
            "With thinking and retries, at most {written_tokens:,} tokens are written."
        )
        return Answer(text.format(**result.attrs), {key: result.attrs[key] for key in keys})
    fields = {key: result.attrs[key] for key in ("completed", "failed", "kind", "observations")}
    fields["failed_by_cell"] = json.loads(result.attrs["failed_by_cell"])
    return Answer(
        f"{fields['completed']:,} completed and {fields['failed']:,} failed, in {given['folder']}", fields, result
    )
