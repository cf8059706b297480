"""A scale as a prompt offers it: each opinion under a label that one token spells."""

import string
from dataclasses import dataclass
from functools import cached_property
from string import Template
from typing import Any

from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.prompts import in_order
from doxasim.llm.replies import WORD_LETTERS, Probe, spelling
from doxasim.scales.scale import DEBATE_SCALE, DYAD_SCALE, Scale

# Servers list the probabilities of so many tokens. On a longer scale the model writes its answer.
_MOST_SCORED = 20
# A vowel is a word in many languages, and a reply may begin with it without meaning any option.
_CONSONANTS = "BCDFGHJKLMNPQRSTVWXZ"


def meanings(scale: Scale) -> list[str]:
    """Return each opinion in words. Numbers measure agreement, and unless there are 5 or 7, only the ends are named."""
    if scale.words:
        return list(scale.words)
    for named in DEBATE_SCALE, DYAD_SCALE:
        if scale.size == named.size:
            return named.names
    return [DEBATE_SCALE.names[0], *[""] * (scale.size - 2), DEBATE_SCALE.names[-1]]


@dataclass(frozen=True)
class Menu:
    """The opinions of a scale as the labelled options of a multiple-choice question."""

    scale: Scale
    setting: Setting

    @cached_property
    def labels(self) -> list[str]:
        """Each opinion's label in prompts: the scale's own if usable, or else a single digit or letter."""
        own, size = self.scale.labels, self.scale.size
        are_single = all(len(label) == 1 and label.isascii() and label.isalnum() for label in own)
        if self.setting.alphabet_labels:
            offered = string.digits[1:] if self.scale.ordered and size < 10 else string.ascii_uppercase
        else:
            are_single &= not {*own} & {*WORD_LETTERS} - {"A"}
            # A digit would be ambiguous beside choices that are numbers themselves.
            digits = size < 10 and not any(word.isdecimal() for word in self.scale.words)
            offered = string.digits[1:] if digits else _CONSONANTS
        return own if self.is_written or are_single else list(offered[:size])

    @cached_property
    def meanings(self) -> list[str]:
        return meanings(self.scale)

    @property
    def is_written(self) -> bool:
        """Whether there are too many options to read their probabilities, so the model must write its answer."""
        return self.scale.size > _MOST_SCORED

    @property
    def in_order(self) -> list[int]:
        return in_order(range(self.scale.size), self.setting.order)

    @property
    def listed(self) -> str:
        """All options as one comma-separated text, in the order that the wording asks for."""
        if self.scale.is_slider:
            ends = in_order([0, self.scale.top], self.setting.order)
            first, last = map(self.shown, ends)
            return Template(self.setting.prompts["slider"]).safe_substitute(first=first, last=last)
        return ", ".join(map(self.shown, self.in_order))

    def shown(self, opinion: int) -> str:
        """Write an opinion as prompts show it, such as "4 (agree)"."""
        label, meaning = self.labels[opinion], self.meanings[opinion]
        if label.isalpha() and not self.scale.words:
            meaning = " ".join(filter(None, [f"{self.scale.labels[opinion]} points", meaning]))
        return label if meaning in ("", label) else f"{label} ({meaning})"

    def question(self, agent: Agent, template: str, **fields: Any) -> str:
        """Fill in a template with the options, and leave out any line that stays empty."""
        return "\n".join(filter(None, agent.prompt(template, options=self.listed, **fields).split("\n")))

    def ask(self, agent: Agent, question: str) -> Conversation[Probe]:
        """Put a question to the agent, which it answers with one of the labels."""
        answers = list(map(spelling, self.labels))
        return agent.answer(question, answers, meanings=tuple(self.meanings), written=self.is_written)
