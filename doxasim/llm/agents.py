"""An LLM agent: a context that hears, speaks and is probed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm import adapters
from doxasim.llm.calls import Call, Conversation, Message, read_answer

_TOKENS_OF_A_WRITTEN_ANSWER = 12


@dataclass(frozen=True)
class Setting:
    """What all agents of a collection share."""

    prompts: Mapping[str, str]
    seed: int
    max_tokens: int
    min_mass: float
    system_role: bool = True
    tuned: bool = False

    def adapter_at(self, position: float) -> str:
        return adapters.name_at(position) if self.tuned else ""

    def seed_of(self, name: str) -> int:
        """Each call and each draw has its own seed, so results do not depend on batching or resuming."""
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{name}".encode()).digest()[:4]) >> 1

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng(self.seed_of(name))


class Probe(NamedTuple):
    probabilities: NDArray
    """The chance of each allowed answer, scaled to sum to 1. NaN if the probe failed."""
    mass: float
    """Their sum before that scaling. NaN where the answer was read from a written reply."""

    @property
    def failed(self) -> bool:
        return bool(np.isnan(self.probabilities).any())


@dataclass
class Agent:
    """One LLM context. Its messages always alternate, user first, which the strictest chat templates demand."""

    name: str
    statement: str
    setting: Setting
    system: str = ""
    adapter: str = ""
    _history: list[Message] = field(default_factory=list)
    _unanswered: list[str] = field(default_factory=list)
    _calls: int = 0

    def prompt(self, name: str, **fields: Any) -> str:
        """Fill in a template. Values go in as they are, so braces or dollars in a statement or reply stay text."""
        return Template(self.setting.prompts[name]).substitute(statement=self.statement, **fields)

    def hear(self, text: str) -> None:
        self._unanswered.append(self.prompt("heard", text=text))

    def say(self, instruction: str) -> Conversation[str]:
        turn = self._turn(instruction)
        (reply,) = yield [self._call(turn, max_tokens=self.setting.max_tokens)]
        self._history += [turn, {"role": "assistant", "content": reply.text.strip()}]
        self._unanswered.clear()
        return reply.text.strip()

    def probe(self, question: str, lead: str, answers: Sequence[str]) -> Conversation[Probe]:
        """Ask how likely each of the answers is. The question never enters the agent's history."""
        asking = {"answers": tuple(answers), "lead": self.prompt(lead), "max_tokens": _TOKENS_OF_A_WRITTEN_ANSWER}
        (reply,) = yield [self._call(self._turn(self.prompt(question)), **asking)]
        failed = np.full(len(answers), np.nan)
        if reply.probabilities is None:
            answer = read_answer(reply.text, answers)
            return Probe(failed if answer is None else np.equal(answers, answer).astype(float), np.nan)
        mass = sum(reply.probabilities)
        return Probe(np.array(reply.probabilities) / mass if mass >= self.setting.min_mass else failed, mass)

    def _turn(self, instruction: str) -> Message:
        return {"role": "user", "content": "\n\n".join([*self._unanswered, instruction])}

    def _call(self, turn: Message, **asking: Any) -> Call:
        self._calls += 1
        name = f"{self.name}#{self._calls}"
        messages = [*self._history, turn]
        if self.system:
            messages.insert(0, {"role": "system", "content": self.system})
        if not self.setting.system_role:
            messages = without_system(messages)
        return Call(name, self.name, tuple(messages), self.setting.seed_of(name), adapter=self.adapter, **asking)


def without_system(messages: Sequence[Message]) -> list[Message]:
    """For chat templates that refuse a system role: its text opens the first user message."""
    if messages[0]["role"] != "system":
        return list(messages)
    system, first, *rest = messages
    return [{"role": "user", "content": f"{system['content']}\n\n{first['content']}"}, *rest]
