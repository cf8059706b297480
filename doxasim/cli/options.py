"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


class Count(click.ParamType):
    """A whole number, also as 1e6. Its range is checked where it is used."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = click.FLOAT.convert(value, param, ctx)
        if not number.is_integer():
            self.fail(f"{value} is not a whole number.", param, ctx)
        return int(number)


class Numbers(click.ParamType):
    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        return [click.FLOAT.convert(part, param, ctx) for part in value.split(",")]


COUNT, NUMBERS = Count(), Numbers()


def one_or_many(text: str) -> str | list[float]:
    """An opinion as it is written, or a list of shares."""
    return NUMBERS(text) if "," in text else text


def pairs(*names: str, metavar: str, help: str, lists: bool = False, kind: Callable[[str], Any] = str) -> Decorator:
    """A repeatable KEY=VALUE option that arrives as a dict. With `lists`, commas and repeats add values."""

    def parse(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
        parsed: dict[str, Any] = {}
        for item in given:
            key, _, value = (part.strip() for part in item.partition("="))
            if not key or not value:
                raise click.BadParameter(f"{item!r} is not of the form {metavar}.")
            parsed[key] = parsed.get(key, []) + value.split(",") if lists else kind(value)
        return parsed

    return click.option(*names, multiple=True, metavar=metavar, callback=parse, help=help)


def output(help: str, required: bool = False) -> Decorator:
    return click.option("-o", "--output", required=required, type=click.Path(), help=help)


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


seed = click.option("--seed", default=0, help="The same seed gives the same result.")
where = pairs("--where", metavar="KEY=V1,V2", help="Keep only units with this condition.", lists=True)
family = together(
    click.option("--family", help="ba-homophily, erdos-renyi, small-world or block.  [default: ba-homophily]"),
    click.option("--rewiring", type=float, help="Of a small world.  [default: 0.1]"),
    pairs(
        "--group-share",
        "group_shares",
        metavar="GROUP=SHARE",
        help="Name a group and its size, in place of --minority.",
        kind=click.FLOAT,
    ),
)
society = together(
    click.option(
        "--network", type=click.Path(), help="An edge list, GraphML or .nc file, in place of a generated one."
    ),
    click.option("--groups", type=click.Path(), help="A CSV of each node's group, for --network."),
    click.option("--agents", type=COUNT),
    click.option("--links", type=int, help="Links that each new agent makes.  [default: 3]"),
    click.option("--minority", type=float, help="The minority's share of agents.  [default: 0.3]"),
    click.option("--homophily", type=float, help="From 0 to 1. Without it or --family, all agents mix freely."),
    family,
    click.option("--reverse", is_flag=True, help="Start the majority at the bottom of the scale, the minority on top."),
    click.option("--start", metavar="S0,S1,...", type=NUMBERS, help="Start from each opinion's share, not two camps."),
    pairs(
        "--group-start", metavar="GROUP=OPINION", help="Start a group at an opinion, or at shares.", kind=one_or_many
    ),
    click.option("--opinions", type=click.Path(), help="Start from each agent's opinion, in a CSV or agents_*.json."),
    click.option("--scale", help="Of --opinions, where they count from another number, as in 1..7 for 0..6."),
)
study = together(
    click.argument("study"),
    output("The folder for results.  [default: the study's `output`, or NAME-results beside it]"),
    click.option("--seed", type=int, help="In place of the study's."),
)
scored_sweeps = click.option("--sweeps", type=COUNT, help="Score the first so many sweeps.  [default: all]")


def sampling(draws: int | None) -> Decorator:
    return together(
        where,
        pairs("--prior", "priors", metavar="NAME=DIST", help="Replace a prior, as in gamma='HalfNormal(1)'."),
        click.option("--by-level", is_flag=True, help="Influence law: a topic attractor for each start level."),
        click.option("--chains", default=4, help="NUTS chains."),
        click.option("--warmup", default=300, help="Warm-up steps of each chain."),
        click.option("--draws", type=int, default=draws, help="Posterior draws of each chain."),
        click.option("--target-accept", default=0.85, help="Raise it if draws diverge."),
        seed,
    )


fitting = together(
    click.option("--law", help="transition for debates; influence or kernel for dyads.  [default: by the data]"),
    click.option(
        "--variant", default="full", help="jumps for the transition law; for influence, as `compare` names it."
    ),
    click.option("--members", default=16, help="Kernel law: the size of its ensemble."),
    sampling(draws=None),
)
