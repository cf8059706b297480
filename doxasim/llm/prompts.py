"""Prompt templates, which users may replace and reorder, and the built-in statements."""

import logging
import re
import tomllib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from string import Template
from typing import Any, NamedTuple, TypeVar

from doxasim.errors import InputError, require_choice
from doxasim.records.files import PathLike

T = TypeVar("T")
ORDERS = ("listed", "reversed", "rotated")
# Without these, all agents would get the same question.
_SHOWN = {"game": ("options", "past"), "view": ("options", "heard"), "meeting": ("options", "heard")}
_MOST_WORDINGS = 12
# A marked option, or a dollar sign that starts none.
_OPTION = re.compile(r"\$\$|\$\[([^]\n]*)]")


class Wording(NamedTuple):
    """One named variant of the prompt templates, with the order in which it lists answer options."""

    templates: dict[str, str]
    name: str
    order: str


class Topic(NamedTuple):
    """A named statement on which agents hold opinions, with its negation if it has one."""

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
    """Return the built-in topic of this name, or the user's own statement under it."""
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
    """Return a topic that has only the plain or only the negated statement, as `framing` says."""
    require_choice("framing", framing, ["plain", "negated"] if topic.negated else ["plain"])
    return Topic(topic.name, topic.plain) if framing == "plain" else Topic(f"{topic.name}_negated", str(topic.negated))


def in_order(options: Sequence[T], order: str) -> list[T]:
    return {"listed": [*options], "reversed": [*options][::-1], "rotated": [*options[1:], *options[:1]]}[order]


def load(path: PathLike | None) -> dict[str, str]:
    """Return the built-in templates, with those in the user's file in their place."""
    return wordings(path, None, ())[0].templates


def wordings(path: PathLike | None, file: PathLike | None, orders: str | Sequence[str]) -> list[Wording]:
    """Return one wording for each table in `file` and each order. Tables override the templates in `path`."""
    listed = orders if isinstance(orders, str) else ",".join(orders)
    orders = list(dict.fromkeys(filter(None, map(str.strip, listed.split(",")))))
    common = _packaged() | ({} if path is None else _checked(_read(path), str(path)))
    tables = {"": {}} if file is None else _read(file)
    if not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{file} needs a table for each wording, such as [plain] and [blunt], with its prompts below.")
    if orders and any("order" in table for table in tables.values()):
        raise InputError(f"{file} gives an order, so leave --orders out.")
    made = []
    for (name, table), asked in product(tables.items(), orders or [""]):
        if file is not None and not re.fullmatch(r"\w[\w -]{0,39}", name):
            raise InputError(f"{file}: the name of a wording must be 1 to 40 letters, digits or hyphens, not {name!r}.")
        order = asked or table.get("order", ORDERS[0])
        require_choice("order of options", order, ORDERS)
        given = _checked({key: text for key, text in table.items() if key != "order"}, f"{file}, [{name}]")
        templates = {key: _reordered(text, order) for key, text in (common | given).items()}
        made.append(Wording(templates, "-".join(filter(None, [name.strip(), asked])), order))
    if len(made) > _MOST_WORDINGS:
        raise InputError(f"That makes {len(made):,} wordings, and a collection takes at most {_MOST_WORDINGS}.")
    return made


def _packaged() -> dict[str, str]:
    return _read(Path(__file__).with_suffix(".toml"))


def _read(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a UTF-8 TOML file: {error}.") from error


def _checked(given: dict[str, Any], place: str) -> dict[str, str]:
    """Return a user's templates, after refusing unknown names and fields. `place` names them in a message."""
    packaged = _packaged()
    for name, text in given.items():
        require_choice("prompt", name, packaged)
        template = Template(_reordered(text, ORDERS[0]) if isinstance(text, str) else "$")
        if not template.is_valid():
            raise InputError(f"{place}: {name} must be text in which each $ starts a name. Write $$ for a dollar.")
        for field in template.get_identifiers():
            require_choice(f"field of {name}", field, {"statement", *Template(packaged[name]).get_identifiers()})
        for field in _SHOWN.get(name, ()):
            if field not in template.get_identifiers():
                logging.getLogger("doxasim").warning(f"{place}: {name} lacks ${field}, so no agent is shown that.")
    return given


def _reordered(text: str, order: str) -> str:
    """Put the options marked as `$[...]` in each line of a template into this order, and remove the marks."""

    def of_line(line: str) -> str:
        options = iter(in_order([found[1] for found in _OPTION.finditer(line) if found[1] is not None], order))
        return _OPTION.sub(lambda found: found[0] if found[1] is None else next(options), line)

    return "\n".join(map(of_line, text.split("\n")))
