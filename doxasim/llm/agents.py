"""An LLM agent: a context that hears, speaks and is probed."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import Template
from typing import Any

import numpy as np

from doxasim.llm import adapters, replies
from doxasim.llm.calls import SHARED, TRIAL, Call, Conversation, Message
from doxasim.llm.options import LLM
from doxasim.llm.replies import Probe
from doxasim.records import files

_TOKENS_OF_A_WRITTEN_ANSWER = 12


def seed_for(seed: int, name: str) -> int:
    """Derive the seed of one call or draw from its name, so that results do not depend on batching or resuming."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{name}".encode()).digest()[:4]) >> 1


@dataclass(frozen=True)
class Setting:
    """The model, seed and prompt templates that all agents share under one wording of the prompts."""

    llm: LLM
    seed: int
    prompts: Mapping[str, str]
    wording: str = ""
    """Its name, where a collection has several."""
    order: str = "listed"
    alphabet_labels: bool = False
    """Whether options go by A, B, C and so on, words among them. A collection that began so must go on so."""

    def adapter_at(self, position: float) -> str:
        """Return the name of the model's adapter nearest to a position from 0 to 1 along the scale, if it has any."""
        return "" if self.llm.adapters is None else adapters.NAMES[round(position * (len(adapters.NAMES) - 1))]

    def own(self, name: str) -> str:
        """Mark a name with this wording, so that no other wording of the collection has it."""
        return f"{name}@{self.wording}" if self.wording else name

    @property
    def conditions(self) -> dict[str, str]:
        return {"wording": self.wording} if self.wording else {}

    def seed_of(self, name: str) -> int:
        return seed_for(self.seed, self.own(name))

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng(self.seed_of(name))


@dataclass
class Agent:
    """An LLM agent with its chat history. Messages alternate, user first, as the strictest templates demand."""

    name: str
    statement: str
    setting: Setting
    system: str = ""
    adapter: str = ""
    meeting: str = ""
    _history: list[Message] = field(default_factory=list)
    _unanswered: list[str] = field(default_factory=list)
    _calls: int = 0

    def prompt(self, name: str, **fields: Any) -> str:
        """Fill in a template. Values go in as they are, so braces or dollars in a statement or reply stay text."""
        return Template(self.setting.prompts[name]).substitute(statement=self.statement, **fields)

    def hear(self, text: str) -> None:
        """Put another agent's message before the agent's next instruction."""
        self._unanswered.append(self.prompt("heard", text=text))

    def say(self, instruction: str) -> Conversation[str]:
        """Have the agent write a message. One that fails, as by being cut off, is empty."""
        turn = self._turn(instruction)
        call = self._call(turn, max_tokens=self.setting.llm.max_tokens, may_be_cut=self.setting.llm.keep_cut_off)
        (reply,) = yield [call]
        text = "" if replies.failure_of(call, reply) else reply.text.strip()
        self._history += [turn, {"role": "assistant", "content": text}]
        self._unanswered.clear()
        return text

    def probe(self, question: str, lead: str, answers: Sequence[str], prolonging: int = 0) -> Conversation[Probe]:
        """Ask how likely each of the answers is. The question never enters the agent's history."""
        call = self._probing(self.prompt(question), self.prompt(lead), answers, prolonging=prolonging)
        (reply,) = yield [call]
        return replies.probe_of(call, reply)

    def answer(self, question: str, answers: Sequence[str], **reading: Any) -> Conversation[Probe]:
        """Ask a multiple-choice question. Agents with an identical prompt share one call for its probabilities."""
        lead = self.prompt("answer_lead")
        # Tokenizers join a space to the word after it, and to no digit.
        call = self._probing(question, lead if answers[0].isdigit() else lead.rstrip(), answers, **reading)
        if call.is_scored(self.setting.llm.read_replies):
            name = SHARED + files.fingerprint(repr((call.messages, call.lead, call.adapter)))
            shared = call if call.id.startswith(TRIAL) else replace(call, id=name, seed=self.setting.seed)
            (reply,) = yield [shared]
            # A model that must think writes its answer, and that is one draw of many.
            if reply.probabilities is not None or reply.failure or shared is call:
                return replies.probe_of(call, reply)
        (reply,) = yield [call]
        return replies.probe_of(call, reply)

    def _turn(self, instruction: str) -> Message:
        """Make the next user message: what the agent has heard since it last spoke, then the instruction."""
        return {"role": "user", "content": "\n\n".join([*self._unanswered, instruction])}

    def _probing(self, question: str, lead: str, answers: Sequence[str], **reading: Any) -> Call:
        """Make the call that asks a question with these allowed answers, where the reply starts with `lead`."""
        limits = {"max_tokens": _TOKENS_OF_A_WRITTEN_ANSWER, "least_mass": self.setting.llm.min_mass}
        return self._call(self._turn(question), answers=tuple(answers), lead=lead, **limits, **reading)

    def _call(self, turn: Message, **asking: Any) -> Call:
        """Make the agent's next call. Its name and its seed follow from the number of its earlier calls."""
        self._calls += 1
        name, own = f"{self.name}#{self._calls}", self.setting.own
        messages = [*self._history, turn]
        if self.system:
            messages.insert(0, {"role": "system", "content": self.system})
        if not self.setting.llm.system_role:
            messages = without_system(messages)
        asking |= {
            "adapter": self.adapter,
            "meeting": self.meeting and own(self.meeting),
            "model": self.setting.llm.model,
        }
        return Call(own(name), own(self.name), tuple(messages), self.setting.seed_of(name), **asking)


def without_system(messages: Sequence[Message]) -> list[Message]:
    """Move the system text to the start of the first user message, for chat templates that refuse its role."""
    if messages[0]["role"] != "system":
        return list(messages)
    system, first, *rest = messages
    return [{"role": "user", "content": f"{system['content']}\n\n{first['content']}"}, *rest]
