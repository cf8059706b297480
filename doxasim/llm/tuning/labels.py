"""An LLM reads each message: is it about the statement, and how far does it agree?"""

import numpy as np
import pandas as pd

from doxasim import progress
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation, together
from doxasim.llm.runner import Runner
from doxasim.llm.tuning.messages import LEVELS
from doxasim.records import files

_LONGEST_READ = 4000


def on_topic(messages: pd.DataFrame, statement: str, setting: Setting, runner: Runner) -> pd.DataFrame:
    """Keep the messages that the model finds to be about the statement."""
    chances = _ask(messages, "about", "about_lead", ["yes", "no"], statement, setting, runner)
    return messages[chances[:, 0] > 0.5]


def scored(messages: pd.DataFrame, statement: str, setting: Setting, runner: Runner) -> pd.DataFrame:
    """Give each message the model's mean rating of it as `score`, and drop those that it could not rate."""
    chances = _ask(messages, "rate", "probe_lead", list(map(str, LEVELS)), statement, setting, runner)
    return messages.assign(score=chances @ LEVELS).dropna(subset="score")


def _ask(
    messages: pd.DataFrame,
    question: str,
    lead: str,
    answers: list[str],
    statement: str,
    setting: Setting,
    runner: Runner,
) -> np.ndarray:
    def one(text: str) -> Conversation[np.ndarray]:
        reader = Agent(f"{question}/{files.fingerprint(text)}", statement, setting)
        reader.hear(text[:_LONGEST_READ])
        return (yield from reader.probe(question, lead, answers)).probabilities

    with progress.task(f"Reading {len(messages):,} messages", len(messages)) as advance:
        return np.reshape(runner.run(together(map(one, messages["text"])), advance), (-1, len(answers)))
