"""Options that several commands share."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]


class Count(click.ParamType):
    """A whole number, which may be written as 1e6. Its range is checked where it is used."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = click.FLOAT.convert(value, param, ctx)
        if not number.is_integer():
            self.fail(f"{value} is not a whole number.", param, ctx)
        return int(number)


class Numbers(click.ParamType):
    """Numbers that are separated by commas."""

    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        return [click.FLOAT.convert(part, param, ctx) for part in value.split(",")]


COUNT = Count()
NUMBERS = Numbers()


def opinions(text: str) -> list[str]:
    return text.split(",")


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        if text.startswith(("{", "[")):
            raise click.BadParameter(f"{text} is not JSON. Put it in single quotes, and its keys in double.") from None
        return text


def one_or_many(text: str) -> str | list[float]:
    """Read a group's start: text with commas is a list of shares, and other text is one opinion."""
    return NUMBERS(text) if "," in text else text


def pairs(*names: str, metavar: str, help: str, lists: bool = False, kind: Callable[[str], Any] = str) -> Decorator:
    """A repeatable KEY=VALUE option that arrives as a dict. With `lists`, commas and repeats add values."""

    def parse(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
        parsed: dict[str, Any] = {}
        for item in given:
            key, _, value = (part.strip() for part in item.partition("="))
            if not key or not value:
                raise click.BadParameter(f"{item!r} is not of the form {metavar}.")
            if lists:
                parsed.setdefault(key, []).extend(value.split(","))
            else:
                parsed[key] = kind(value)
        return parsed

    return click.option(*names, multiple=True, metavar=metavar, callback=parse, help=help)


def output(help: str, required: bool = False) -> Decorator:
    return click.option("-o", "--output", required=required, type=click.Path(), help=help)


def together(*decorators: Decorator) -> Decorator:
    """Combine several options into one decorator, which keeps their order in the help."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def split(given: dict[str, Any], dataclass: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part a command's options into those that are fields of a dataclass, and the others."""
    names = {field.name for field in dataclasses.fields(dataclass)}
    fields = {name: value for name, value in given.items() if name in names}
    others = {name: value for name, value in given.items() if name not in names}
    return fields, others


def named_files(given: tuple[str, ...]) -> list[str] | dict[str, str]:
    """Files that may each be written as NAME=FILE, to show them under that name."""
    if all("=" not in one or Path(one).exists() for one in given):
        return list(given)
    pairs = [one.rsplit("=", 1) if "=" in one and not Path(one).exists() else [Path(one).stem, one] for one in given]
    if len(named := dict(map(tuple, pairs))) < len(pairs):  # type: ignore[arg-type, var-annotated]
        raise click.BadParameter("Two results have one name.")
    return named


style = click.option("--style", default="lines", help="How shares are drawn: lines, stacked or panels.")
seed = click.option("--seed", default=0, help="The same seed gives the same result.")
where = pairs("--where", metavar="KEY=V1,V2", help="Keep only the runs or discussions with this condition.", lists=True)
family = together(
    click.option(
        "--family",
        help="The kind of network: ba-homophily, erdos-renyi, small-world or block.  [default: ba-homophily]",
    ),
    click.option("--rewiring", type=float, help="The share of a small world's edges that are rewired.  [default: 0.1]"),
    pairs(
        "--group-share",
        "group_shares",
        metavar="GROUP=SHARE",
        help="Name a group and its size, in place of --minority.",
        kind=click.FLOAT,
    ),
)
population = together(
    click.option(
        "--network", type=click.Path(), help="A graph file in any common format, in place of a generated one."
    ),
    click.option("--header/--no-header", default=None, help="Whether its first line is a header, if that is unclear."),
    click.option("--groups", type=click.Path(), help="A table of each node's group, for --network."),
    click.option("--agents", type=COUNT, help="The number of agents."),
    click.option("--links", type=int, help="Links that each new agent makes.  [default: 3]"),
    click.option("--minority", type=float, help="The minority's share of agents.  [default: 0.3]"),
    click.option(
        "--homophily",
        type=float,
        help="At 0 agents link across groups, and at 1 within them. Without it or --family, all agents mix freely.",
    ),
    family,
    click.option(
        "--reverse/--no-reverse",
        default=None,
        help="Start the largest group at the bottom of the scale and the smallest on top, or the other way round.  "
        "[default: a plain majority starts on top]",
    ),
    click.option(
        "--start", metavar="S0,S1,...", type=NUMBERS, help="Start with these shares of agents at each opinion."
    ),
    pairs(
        "--group-start",
        metavar="GROUP=OPINION",
        help="Start a group at one opinion, or with a share at each, as in S0,S1,...",
        kind=one_or_many,
    ),
    click.option("--opinions", type=click.Path(), help="Start from each agent's opinion, in a table or agents_*.json."),
)
society = together(
    population,
    click.option("--scale", help="The scale that --opinions is written on. A fit on another scale is refused."),
)
directions = together(
    click.option(
        "--directed/--undirected",
        default=None,
        help="Whether targets hear sources in --network, and not the reverse.  [default: for views, as it says]",
    ),
    click.option(
        "--weighted/--unweighted", default=None, help="Whether the weights in --network count.  [default: for views]"
    ),
)
holding_out = together(
    click.option("--holdout", type=float, help="Hold out this share of each condition's repeats."),
    pairs(
        "--holdout-where", metavar="KEY=V1,V2", help="Hold out the runs or discussions with this condition.", lists=True
    ),
    click.option("--holdout-after", type=int, metavar="SWEEP", help="For views, hold out the sweeps after this one."),
    click.option(
        "--holdout-agents",
        type=float,
        metavar="SHARE",
        help="For views, hold out this share of each run's agents. That is no clean hold-out.",
    ),
)
forecasting = together(
    directions,
    click.option("--traits", type=click.Path(), help="For views, a table of the agents' traits.  [default: the fit's]"),
    click.option("--reads", type=int, help="For views, the most neighbours that an agent reads.  [default: the fit's]"),
    click.option("--protocol", help="Whether opponents may move (mutual) or not (stubborn).  [default: the fit's]"),
    click.option(
        "--order",
        help="How a sweep's meetings are timed: synchronous, sequential or blocked.  [default: by protocol]",
    ),
    click.option("--independent", is_flag=True, help="Give every draw its own network, also in a large society."),
    pairs("--given", metavar="KEY=VALUE", help="Forecast one value of a condition.  [default: all that were fitted]"),
    click.option("--topic", help="Short for --given topic=TOPIC. The response law also takes a new one."),
    click.option("--framing", help="Whether the statement is plain or negated, for a fit of dyads.  [default: plain]"),
    click.option(
        "--chance", help="What if a repeated meeting had new luck (fresh), or the same (frozen)?  [default: the fit's]"
    ),
    click.option(
        "--validation", type=click.Path(), multiple=True, help="A validation of the fit. Of several, the worst stands."
    ),
)
study = together(
    click.argument("study"),
    output("The folder for results.  [default: the study's `output`, or NAME-results beside it]"),
    click.option("--seed", type=int, help="A seed to use in place of the study's."),
)
scored_sweeps = click.option("--sweeps", type=COUNT, help="Score only this many sweeps from the start.  [default: all]")


def sampling(draws: int | None) -> Decorator:
    return together(
        where,
        pairs("--prior", "priors", metavar="NAME=DIST", help="Replace a prior, as in gamma='HalfNormal(1)'."),
        click.option(
            "--by-level", is_flag=True, help="For the influence law, let a topic's pull depend on the assigned stance."
        ),
        click.option("--chains", default=4, help="The number of Markov chains."),
        click.option("--warmup", default=300, help="Warm-up steps of each chain."),
        click.option("--draws", type=int, default=draws, help="Posterior draws of each chain."),
        click.option(
            "--target-accept",
            default=0.85,
            help="The acceptance rate that the sampler aims for. Raise it if draws diverge.",
        ),
        seed,
    )


fitting = together(
    click.option(
        "--law",
        help="transition for debates, influence or kernel for dyads, memory for games, response for views; or voter, "
        "majority, bounded-confidence, degroot or friedkin-johnsen.  [default: by the data]",
    ),
    click.option(
        "--variant",
        default="full",
        help="The law's form. jumps allows moves of any size in debates; `compare` lists the influence law's forms.",
    ),
    click.option("--members", default=16, help="The number of networks in the kernel law's ensemble."),
    sampling(draws=None),
)
