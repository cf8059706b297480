"""A scale as a prompt offers it: each opinion under a label that one token spells."""

import string
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from doxasim.llm.agents import Agent
from doxasim.llm.calls import Conversation
from doxasim.llm.prompts import in_order
from doxasim.llm.replies import Probe
from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE, Scale

# Servers list the probabilities of so many tokens. On a longer scale the model writes its answer.
_MOST_SCORED = 20


@dataclass(frozen=True)
class Menu:
    scale: Scale
    order: str = "listed"

    @cached_property
    def labels(self) -> list[str]:
        own = self.scale.labels
        if self._written or all(len(label) == 1 and label.isascii() and label.isalnum() for label in own):
            return own
        digits = self.scale.ordered and self.scale.size < 10
        return list((string.digits[1:] if digits else string.ascii_uppercase)[: self.scale.size])

    @cached_property
    def meanings(self) -> list[str]:
        """Numbers measure agreement. Five or seven have a name each, and of others the two ends."""
        if self.scale.words:
            return list(self.scale.words)
        for named in DEBATE_SCALE, DYAD_SCALE:
            if self.scale.size == named.size:
                return named.names
        between = [""] * (self.scale.size - 2)
        return [DEBATE_SCALE.names[0], *between, DEBATE_SCALE.names[-1]]

    @property
    def _written(self) -> bool:
        return self.scale.size > _MOST_SCORED

    @property
    def in_order(self) -> list[int]:
        return in_order(range(self.scale.size), self.order)

    @property
    def listed(self) -> str:
        return ", ".join(map(self.shown, self.in_order))

    def shown(self, opinion: int) -> str:
        label, meaning = self.labels[opinion], self.meanings[opinion]
        if label.isalpha() and not self.scale.words:
            meaning = " ".join(filter(None, [f"{self.scale.labels[opinion]} points", meaning]))
        return label if meaning in ("", label) else f"{label} ({meaning})"

    def ask(self, agent: Agent, template: str, **fields: Any) -> Conversation[tuple[str, Probe]]:
        """The question as the agent saw it, and its answer."""
        question = agent.prompt(template, options=self.listed, **fields)
        question = "\n".join(filter(None, question.split("\n")))
        answers, meanings = [label.lower() for label in self.labels], tuple(self.meanings)
        probe = yield from agent.answer(question, answers, meanings=meanings, written=self._written)
        return question, probe
