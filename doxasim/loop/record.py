"""`rounds.json`: the loop's rounds so far, and the one that it planned last, so that a rerun pays for nothing twice."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.loop.budget import Cost
from doxasim.loop.rounds import Round
from doxasim.records import files


class Record:
    def __init__(self, path: Path, question: Mapping[str, Any]) -> None:
        self._path, self._question = path, json.loads(json.dumps(question))
        try:
            kept = json.loads(path.read_text()) if path.exists() else {"question": self._question, "rounds": []}
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it to plan again; finished calls are kept.") from error
        if kept.get("format_version", 0) > files.FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer doxasim. Upgrade doxasim.")
        if changed := [key for key in self._question if kept["question"].get(key) != self._question[key]]:
            raise InputError(f"{path.parent} holds a loop with another {changed[0]}. Use a new folder.")
        self.rounds = [Round(**one | {"spent": Cost(*one["spent"])}) for one in kept["rounds"]]
        self.planned: NDArray | None = np.array(kept["planned"]) if kept.get("planned") else None

    def plan(self, wanted: NDArray | None) -> None:
        self.planned = wanted
        content = {
            "format_version": files.FORMAT_VERSION,
            "question": self._question,
            "rounds": [one._asdict() for one in self.rounds],
            "planned": None if wanted is None else wanted.tolist(),
        }
        with files.atomic(self._path) as scratch:
            scratch.write_text(json.dumps(content))

    def add(self, done: Round) -> None:
        self.rounds.append(done)
        self.plan(None)
        answer = f"{done.mean:.3f} ({done.low:.3f} to {done.high:.3f})"
        logging.getLogger("doxasim").warning(f"Round {len(self.rounds)}, {done.spent.calls:,.0f} calls: {answer}")
