"""From a user's options to a plan of real LLM meetings, and its run."""

import copy
import math
from collections.abc import Sequence
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from doxasim.errors import InputError, require_count, require_seed
from doxasim.llm import adapters, collection, plans, prompts
from doxasim.llm.agents import Setting
from doxasim.llm.options import LLM
from doxasim.records import files
from doxasim.records.dyads import FRAMINGS
from doxasim.records.protocols import Protocol
from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE
from doxasim.society.scenario import Scenario

_MOST_MEETINGS = 1_000_000
_MOST_ROUNDS = 100


class Job:
    """One `collect` command. Each method returns the data or, for a dry run, their cost."""

    def __init__(self, llm: LLM, folder: files.PathLike, seed: int, dry_run: bool, deadline: float = math.inf) -> None:
        self.llm = llm
        self._folder = Path(folder)
        self._dry_run = dry_run
        templates = prompts.load(None if llm.prompts is None else Path(llm.prompts))
        tuned = bool(adapters.find(llm))
        self.setting = Setting(templates, require_seed(seed), llm.max_tokens, llm.min_mass, llm.system_role, tuned)
        self._collector = collection.Collector(llm, deadline)

    def beside(self, llm: LLM, folder: Path) -> "Job":
        """Make a job that writes into another folder, and shares this one's loaded model."""
        other = copy.copy(self)
        other.llm = llm
        other._folder = folder
        return other

    def dyads(self, topics: Sequence[prompts.Topic], repeats: int, rounds: int) -> xr.Dataset:
        if not topics:
            raise InputError("Give at least one --topic.")
        stance_pairs = list(product(DYAD_SCALE.values.tolist(), repeat=2))
        _require_size(len(stance_pairs) * len(FRAMINGS) * len(topics) * require_count("repeats", repeats))
        talks = [
            plans.Talk(repeat, topic, framing, stances)
            for repeat, topic, framing, stances in product(range(repeats), topics, FRAMINGS, stance_pairs)
            # A user's topic may have no negation.
            if getattr(topic, framing)
        ]
        plan = plans.of_dyads(talks, require_count("rounds", rounds, most=_MOST_ROUNDS), self.setting)
        return self.run(plan, {"collection": "dyads", "topics": topics, "rounds": rounds}, {})

    def debates(
        self,
        topic: prompts.Topic,
        cells: Sequence[Sequence[float]],
        repeats: int,
        protocol: Protocol,
        neighbours: Sequence[float] | None,
    ) -> xr.Dataset:
        pairs = list(dict.fromkeys(_cell(cell) for cell in cells))
        if not pairs:
            pairs = list(permutations(range(DEBATE_SCALE.size), 2))
        counts = None if neighbours is None else _neighbour_counts(neighbours)
        _require_size(len(pairs) * require_count("repeats", repeats))
        chosen = [plans.Cell(repeat, pair, counts) for repeat in range(repeats) for pair in pairs]
        plan = plans.of_debates(topic, chosen, protocol.moves_others, self.setting)
        design = {
            "collection": "debates",
            "topics": [topic],
            "cells": pairs,
            "protocol": protocol.name,
            "neighbours": counts,
        }
        return self.run(plan, design, {"statement": topic.name, "protocol": protocol.name, "aware": counts is not None})

    def network(
        self,
        topic: prompts.Topic,
        scenario: Scenario,
        repeats: int,
        sweeps: int,
        protocol: Protocol,
        aware: bool,
        rounds: int,
    ) -> xr.Dataset:
        if aware and protocol.has_rounds:
            raise InputError("--aware is for debates: use it with the mutual or the stubborn protocol.")
        _require_size(scenario.agents * require_count("repeats", repeats) * require_count("sweeps", sweeps))
        starts = [scenario.realise(np.random.default_rng([self.setting.seed, run])) for run in range(repeats)]
        described = scenario.describe()
        design = {
            "collection": "network",
            "topics": [topic],
            "protocol": protocol.name,
            "aware": aware,
            "sweeps": sweeps,
            "society": scenario.fingerprint,
        } | described
        condition_keys = ["agents", "minority", "reverse"]
        if described["network"] == "BA-homophily":
            condition_keys += ["links", "homophily"]
        stated = {key: described[key] for key in condition_keys if key in described}
        if protocol.has_rounds:
            checked_rounds = require_count("rounds", rounds, most=_MOST_ROUNDS)
            plan = plans.of_dyad_network(topic, starts, sweeps, checked_rounds, self.setting)
            return self.run(plan, design | {"rounds": rounds}, stated)
        plan = plans.of_debate_network(topic, starts, sweeps, protocol.moves_others, aware, self.setting)
        return self.run(plan, design, stated | {"statement": topic.name, "protocol": protocol.name, "aware": aware})

    def run(self, plan: plans.Plan, design: dict[str, Any], stated: dict[str, Any], paying: bool = True) -> xr.Dataset:
        """Run a plan into the folder or, in a dry run, estimate its cost.

        `design` is what may not change within a folder. The repeats are no part of it, so more of them extend a
        collection. `stated` are the conditions of every unit. Without `paying`, only finished calls are used.
        """
        if self._dry_run:
            cost = collection.cost(plan, scored=not self.llm.read_replies)
            return files.stamp(xr.Dataset(attrs={"meetings": plan.meetings, **cost._asdict()}), "estimate")
        setting = {name: value for name, value in vars(self.setting).items() if name != "prompts"}
        templates = {f"prompt {name}": text for name, text in self.setting.prompts.items()}
        return self._collector.run(plan, self.llm, self._folder, design | setting | templates, stated, paying)


def _cell(cell: Sequence[float]) -> tuple[int, int]:
    if len(cell) != 2 or cell[0] == cell[1]:
        raise InputError(f"A cell is two different opinions, the discussant's and the opponent's, not {list(cell)}.")
    discussant, opponent = (require_count("An opinion", opinion, least=0, most=DEBATE_SCALE.top) for opinion in cell)
    return discussant, opponent


def _neighbour_counts(neighbours: Sequence[float]) -> list[int]:
    counts = [require_count("A count of neighbours", count, least=0) for count in neighbours]
    if len(counts) != DEBATE_SCALE.size or not any(counts):
        raise InputError(f"--neighbours needs {DEBATE_SCALE.size} counts, one for each opinion, and not all of them 0.")
    return counts


def _require_size(meetings: int) -> None:
    if meetings > _MOST_MEETINGS:
        raise InputError(f"That is {meetings:,} meetings, and one collection holds at most {_MOST_MEETINGS:,}.")
