"""An LLM reads each message: is it about the statement, and how far does it agree?"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim import progress
from doxasim.llm import backends, journal, prompts
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Conversation, together
from doxasim.llm.options import LLM
from doxasim.llm.purse import Purse
from doxasim.llm.runner import Runner
from doxasim.llm.tuning.messages import LEVELS, nearest
from doxasim.notices import Notice
from doxasim.records import files

_LONGEST_READ, _USUAL_PER_LEVEL = 4000, 725


def labelled(
    llm: LLM, messages: pd.DataFrame, statement: str, on_topic: bool, per_level: int | None, folder: Path, seed: int
) -> tuple[pd.DataFrame, list[Notice]]:
    """Have an LLM drop the messages that are off the topic, if asked to, and give levels to those that have none."""
    notices, setting = [], Setting(llm, seed, prompts.load(llm.prompts))

    def read(text: str, question: str, lead: str, answers: Sequence[str]) -> Conversation[np.ndarray]:
        reader = Agent(f"{question}/{files.fingerprint(text)}", statement, setting)
        reader.hear(text[:_LONGEST_READ])
        return (yield from reader.probe(question, lead, answers)).probabilities

    def chances(texts: pd.Series, question: str, lead: str, answers: Sequence[str]) -> np.ndarray:
        with progress.task(f"Reading {len(texts):,} messages", len(texts)) as advance:
            reading = together(read(text, question, lead, answers) for text in texts)
            return np.reshape(runner.run(reading, advance), (-1, len(answers)))

    used = {f"prompt {name}": setting.prompts[name] for name in ("heard", "about", "about_lead", "rate", "probe_lead")}
    with journal.opened(folder, backends.identity(llm) | used | {"statement": statement}) as record:
        runner = Runner(lambda: backends.connect(llm), record, llm, Purse(llm, folder))
        if on_topic:
            is_about = chances(messages["text"], "about", "about_lead", ["yes", "no"])[:, 0] > 0.5
            text = f"{llm.model} found {is_about.sum():,} of {len(messages):,} messages to be on the topic."
            messages, notices = messages[is_about], [Notice("on-topic", text)]
        if "level" in messages:
            return messages, notices
        scores = chances(messages["text"], "rate", "probe_lead", list(map(str, LEVELS))) @ LEVELS
    scored = messages.assign(score=scores).dropna(subset="score")
    chosen = nearest(scored, per_level or _USUAL_PER_LEVEL)
    means = ", ".join(f"{score:.1f}" for score in chosen.groupby("level")["score"].mean())
    text = (
        f"The levels are model-labelled, by {llm.model}, which could score {len(scored):,} of {len(messages):,} "
        f"messages. Those kept for levels 1 to 5 have the mean scores {means}."
    )
    return chosen, [*notices, Notice("model-labelled", text)]
