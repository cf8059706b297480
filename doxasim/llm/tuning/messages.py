"""The messages that adapters learn from, as a table with `text` and, once it is known, `level` from 1 to 5."""

import json
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd

from doxasim.errors import InputError, require_choice, require_memory
from doxasim.importers import tables
from doxasim.llm.scripts import discussion
from doxasim.notices import Notice
from doxasim.scales.scale import DYAD_SCALE

LEVELS = range(1, 6)
LEAST_PER_LEVEL = 10
_SCALES = {"1..5": 1, "-2..2": DYAD_SCALE.low}
_EVALUATED = 0.1
_JSON_BYTES_IN_MEMORY_PER_BYTE = 20
_INSTRUCTIONS = (
    "You $stance with $subject. Say why.",
    "Write a short post on $subject, as someone who would answer $number of 5.",
    "What do you think of $subject? You $stance.",
    "Tell a friend how you see $subject. Your position is $number of 5.",
    "Think aloud about $subject, given that you $stance.",
    "Your agreement with $subject is $number of 5. Explain it.",
    "Reply to a group chat about $subject. You $stance.",
    "Put your view of $subject in a few sentences. You $stance.",
    "Someone asks about $subject, and you $stance. What do you say?",
    "Argue for position $number of 5 on $subject.",
)


def read(path: Path, scale: str | None) -> tuple[pd.DataFrame, list[Notice]]:
    """Read the messages of a CSV or JSON Lines file, without the empty or repeated ones."""
    scale = scale or "1..5"
    require_choice("scale", scale, _SCALES)
    table = _json_lines(path) if path.suffix.lower() in (".jsonl", ".ndjson") else tables.read(path, ("text", "level"))
    if {"text_type", "text_a", "init_op_a", "text_b", "init_op_b"} <= set(table):
        monologues = table[table["text_type"] == "tot"]
        sides = (monologues[[f"text_{side}", f"init_op_{side}"]] for side in "ab")
        table = pd.concat([side.set_axis(["text", "level"], axis=1) for side in sides], ignore_index=True)
    tables.require_columns(path, table, ["text"])
    table = table[table["text"] != ""]
    kept = table[["text"]]
    if "level" in table and (table["level"] != "").any():
        low = _SCALES[scale]
        expected = f"a whole number on the scale {scale} (--scale takes {' or '.join(_SCALES)})"
        written = tables.whole_numbers(path, table["level"], (low, low + DYAD_SCALE.top), expected)
        kept = kept.assign(level=written - low + 1)
    repeated = kept["text"].str.casefold().str.split().str.join(" ").duplicated()
    notices = [Notice("repeated-messages", f"{repeated.sum():,} repeated messages were dropped.")]
    return kept[~repeated].reset_index(drop=True), notices if repeated.any() else []


def _json_lines(path: Path) -> pd.DataFrame:
    """Read a JSON Lines file as a table of text."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    require_memory(f"Reading {path}", path.stat().st_size * _JSON_BYTES_IN_MEMORY_PER_BYTE)
    rows = {}
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                rows[number] = {key.lower(): str(x).strip() for key, x in json.loads(line).items() if x is not None}
        except (ValueError, AttributeError) as error:
            raise InputError(f"{path}, line {number} is not a whole JSON object in UTF-8.") from error
    return pd.DataFrame.from_dict(rows, orient="index").fillna("")


def nearest(scored: pd.DataFrame, per_level: int) -> pd.DataFrame:
    """Give each level equally many messages: those whose `score` is nearest to it. None serves two levels."""
    room = dict.fromkeys(LEVELS, min(per_level, len(scored) // len(LEVELS)))
    levels = {}
    apart = np.abs(scored["score"].to_numpy()[:, None] - LEVELS)
    for row, column in zip(*np.unravel_index(np.argsort(apart, axis=None, kind="stable"), apart.shape), strict=True):
        if row not in levels and room[LEVELS[column]]:
            levels[row] = LEVELS[column]
            room[LEVELS[column]] -= 1
    # Where scores crowd the middle, the ends choose last. Dealing the levels out in order undoes that.
    return scored.iloc[list(levels)].sort_values("score").assign(level=sorted(levels.values())).sort_index()


def split(labelled: pd.DataFrame, per_level: int | None, statement: str | None, seed: int) -> pd.DataFrame:
    """Shuffle the messages, give each an `instruction`, and mark a tenth of each level as `evaluated`."""
    rng = np.random.default_rng(seed)
    parts = []
    subject = "the topic" if statement is None else f'the statement "{statement}"'
    for level in LEVELS:
        own = labelled[labelled["level"] == level].sample(frac=1, random_state=rng)[:per_level]
        if len(own) < LEAST_PER_LEVEL:
            raise InputError(f"Level {level} of 5 has {len(own)} different messages, and needs {LEAST_PER_LEVEL}.")
        fields = discussion.stance(level - 1)
        asked = [Template(text).substitute(fields, subject=subject) for text in rng.choice(_INSTRUCTIONS, len(own))]
        parts.append(own.assign(instruction=asked, evaluated=np.arange(len(own)) < round(_EVALUATED * len(own))))
    return pd.concat(parts, ignore_index=True)
