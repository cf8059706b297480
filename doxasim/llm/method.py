"""How a collection's replies are obtained from a server. Its first replies settle that, and its folder keeps it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from doxasim.errors import InputError
from doxasim.llm.dialect import Dialect
from doxasim.records import files

NAME = "method.json"
MESSAGES, WRITTEN_ANSWERS, PROBABILITIES = "messages", "written answers", "probabilities"
"""The kinds of call."""
SWITCHES: dict[str, dict[str, Any]] = {
    "plainly": {},
    "with enable_thinking off": {"chat_template_kwargs": {"enable_thinking": False}},
    "with reasoning_effort none": {"reasoning_effort": "none"},
    "with thinking disabled": {"thinking": {"type": "disabled"}},
}
"""The ways to get a reply without thoughts, in the order in which they are tried. Strict servers refuse the fields."""
AFTER_THOUGHTS = "written after thoughts"
"""The way that is left where none of those works."""
TOKENS_OF_A_PROBE = 4
"""A probe may have to pass some blank tokens, such as the space that a chat template trims from a started reply."""
TRIES_OF_A_TEXT, TRIES_OF_A_PROBE = 2, 5


class Method(BaseModel):
    """The request settings found to work with a server, and the model and provider that answered."""

    ways: dict[str, str] = {}
    """For each kind of call that has been answered, one of `SWITCHES` or `AFTER_THOUGHTS`."""
    dialect: Dialect = Dialect()
    sampling: dict[str, float] | None = None
    """The fields that turn off the server's own sampling defaults. It is None until the server has taken a request."""
    ignores_sampling: bool = False
    """Whether the server is known to take those fields without heeding them."""
    models: dict[str, str] = {}
    """The name under which the server answers, for each adapter. The base model has the empty key."""
    provider: str = ""
    """The provider to which a router, such as OpenRouter, passes the requests."""

    @classmethod
    def from_folder(cls, folder: Path) -> Self | None:
        """Read the method that a folder has stored, or return None if it has none yet."""
        try:
            return cls.model_validate_json((folder / NAME).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise InputError(f"{folder / NAME} is damaged, so the work beside it cannot be resumed.") from error

    def save(self, folder: Path) -> None:
        with files.atomic(folder / NAME) as scratch:
            scratch.write_text(self.model_dump_json(indent=2), encoding="utf-8")

    @property
    def thinks(self) -> bool:
        return AFTER_THOUGHTS in self.ways.values()

    @property
    def conditions(self) -> dict[str, Any]:
        """The parts of the method that can change the model's behaviour, as conditions of the data."""
        stated = {"served_model": self.models.get(""), "provider": self.provider, "thinking": self.thinks}
        stated["server_sampling"] = self.ignores_sampling or self.sampling == {}
        return {key: value for key, value in stated.items() if value} | self.dialect.conditions

    @property
    def writes_answers(self) -> bool:
        """Whether it is settled that answers are read from the model's text."""
        way = self.ways.get(PROBABILITIES)
        return way == AFTER_THOUGHTS or (way is not None and not self.dialect.top_logprobs)

    def in_words(self) -> str:
        """Say in one line how the server is asked."""
        is_written = self.writes_answers or (WRITTEN_ANSWERS in self.ways and PROBABILITIES not in self.ways)
        told = ["written answers" if is_written else f"the probabilities of {self.dialect.top_logprobs} tokens"]
        told += [*self.dialect.in_words(), *["its own sampling defaults"] * (self.sampling == {})]
        switches = [way.removeprefix("with ") for way in dict.fromkeys(self.ways.values()) if SWITCHES.get(way)]
        return f"The server is asked with {', '.join([*told, *switches, *['room for thoughts'] * self.thinks])}."
