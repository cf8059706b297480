"""One declaration of an option gives a function's keyword, its type check and its command's flag."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.cli import main
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@dataclass(frozen=True)
class Pot:
    """Args are listed below.

    Args:
        cups: The number of cups, unless
            `shares` are given.
        shares: Each guest's share.
        milk: Add milk.
        seed: The pot's seed.
    """

    cups: int = 2
    shares: Sequence[float] | None = None
    milk: bool = True
    seed: int = 1
    unlisted: dict = field(default_factory=dict)


@checked
@flat("pot")
def brew(
    leaves: str | Path,
    *,
    pot: Pot,
    where: Mapping[str, object] | None = None,
    events: Sequence[str] = (),
    seed: int = 0,
) -> dict:
    """Brew tea.

    Args:
        leaves: A file of leaves.
        pot: The pot.
        where: Keep these leaves, such as {"hill": "high", "year": [1, 2]}.
        events: What happens.
        seed: The seed.

    Returns:
        The tea.
    """
    return asdict(pot) | {"leaves": leaves, "where": where, "events": events, "own_seed": seed}


@pytest.fixture
def invoke(monkeypatch):
    monkeypatch.setattr(api, "brew", brew, raising=False)
    command = command_for("brew")(lambda **given: Answer("", api.brew(**given)))
    return lambda line: CliRunner().invoke(command, line.split(), catch_exceptions=False, terminal_width=200)


def test_the_fields_of_a_dataclass_become_keywords():
    assert list(inspect.signature(brew).parameters) == ["leaves", "cups", "shares", "milk", "where", "events", "seed"]
    assert "    cups: The number of cups, unless `shares` are given.\n" in brew.__doc__
    assert "Returns:\n    The tea." in brew.__doc__
    tea = brew("green", cups=3, seed=7)
    assert (tea["cups"], tea["milk"], tea["seed"], tea["own_seed"]) == (3, True, 1, 7)


@pytest.mark.parametrize("shares", [(1, 2), np.array([0.5, 1]), pd.Series([1, 2]), range(2), [np.float32(1)]])
def test_arrays_pass_for_lists(shares):
    assert list(brew("green", shares=shares, cups=np.int64(2), milk=np.True_)["shares"]) == list(shares)


def test_one_text_stands_for_a_list_and_none_for_the_default():
    tea = brew(Path("green"), events="pour", cups=None, seed=1e3)
    assert (tea["leaves"], tea["events"], tea["cups"], tea["own_seed"]) == (Path("green"), ["pour"], 2, 1000)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cups": "3"}, "cups must be a whole number, not '3'."),
        ({"cups": 1.5}, "cups must be a whole number, not 1.5."),
        ({"shares": [1, "half"]}, "Each item of shares must be a number, not 'half'."),
        ({"where": ["hill"]}, "where must be a dictionary, not a list."),
        ({"cusp": 3}, "Unknown option 'cusp'. Did you mean 'cups'?"),
        ({"unlisted": {}}, "Unknown option 'unlisted'."),
    ],
)
def test_a_wrong_argument_is_named(keywords, message):
    with pytest.raises(InputError) as refusal:
        brew("green", **keywords)
    assert str(refusal.value).startswith(message)


def test_a_command_reads_each_type_and_keeps_each_default(invoke):
    assert json.loads(invoke("green --json").stdout).items() >= (brew("green") | {"events": []}).items()
    line = "green --cups 1e3 --shares 1,2 --no-milk --where a=1,2 --where a=3 --event x --event y --json"
    given = {"cups": 1000, "shares": [1, 2], "milk": False, "where": {"a": ["1", "2", "3"]}, "events": ["x", "y"]}
    assert json.loads(invoke(line).stdout).items() >= given.items()
    assert "1.5 is not a whole number" in invoke("green --cups 1.5").stderr
    assert "'a' is not of the form KEY=V1,V2" in invoke("green --where a").stderr


def test_the_help_speaks_of_flags(invoke):
    text = invoke("--help").stdout
    assert "A file of leaves." in text
    assert "such as --where hill=high --where year=1,2." in text
    assert "unless --shares are given." in text.partition("The pot:")[2]


def commands(group):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


@pytest.mark.parametrize("command", list(commands(main)), ids=lambda command: command.name)
def test_every_flag_of_every_command_is_unique_and_explained(command):
    context = click.Context(command)
    options = [one for one in command.get_params(context) if isinstance(one, click.Option)]
    flags = [flag for option in options for flag in option.opts + option.secondary_opts]
    assert len(set(flags)) == len(flags)
    assert [option.name for option in options if not option.help] == []
    assert command.get_help(context)


def test_a_society_is_a_mapping_of_the_keywords_that_it_was_given():
    assert {**api.Society(start=[1, 2], reverse=False)} == {"start": [1, 2], "reverse": False}
