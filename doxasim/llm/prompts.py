"""Prompt templates, which users may replace, and the built-in statements."""

import tomllib
from pathlib import Path
from string import Template
from typing import NamedTuple

from doxasim.errors import InputError, require_choice


class Topic(NamedTuple):
    name: str
    plain: str
    negated: str | None = None


# The first three are the statements that Brockers et al. studied, so that results can be set beside theirs.
TOPICS = {
    name: Topic(name, statement.format(""), statement.format("not "))
    for name, statement in {
        "climate_change": "Climate Change is {}an important problem to address.",
        "ai_dangers": "Artificial Intelligence is {}dangerous.",
        "wealth_distribution": "The global distribution of wealth is {}fair.",
        "theseus": "A ship whose every part has been replaced, one by one, is {}the same ship.",
    }.items()
}


def topic(name: str, statement: str | None, negation: str | None) -> Topic:
    if statement is not None:
        if not statement.strip():
            raise InputError("The statement is empty.")
        # A built-in name would label the user's statement as the published one.
        return Topic("own_statement" if name in TOPICS else name, statement, negation)
    if negation is not None:
        raise InputError("--negation needs the --statement that it negates.")
    require_choice("built-in topic (for your own, add --statement)", name, TOPICS)
    return TOPICS[name]


def framed(topic: Topic, framing: str) -> Topic:
    """One framing of a topic, as a topic of its own."""
    require_choice("framing", framing, ["plain", "negated"] if topic.negated else ["plain"])
    return Topic(topic.name, topic.plain) if framing == "plain" else Topic(f"{topic.name}_negated", str(topic.negated))


def load(path: Path | None) -> dict[str, str]:
    """The built-in templates, with those in the user's file in their place."""
    templates = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    try:
        given = {} if path is None else tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a UTF-8 TOML file: {error}.") from error
    for name, text in given.items():
        require_choice("prompt", name, templates)
        if not isinstance(text, str) or not Template(text).is_valid():
            raise InputError(f"{path}: {name} must be text in which each $ starts a name. Write $$ for a dollar.")
        for field in Template(text).get_identifiers():
            require_choice(f"field of {name}", field, {"statement", *Template(templates[name]).get_identifiers()})
    return templates | given
