"""From a user's options to a plan of real LLM meetings, and its run."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from doxasim.errors import InputError, require_count, require_seed
from doxasim.llm import adapters, collection, costs, debate, journal, plans, prompts
from doxasim.llm.agents import Setting
from doxasim.llm.answering import plans as answering_plans
from doxasim.llm.answering.runs import Start
from doxasim.llm.answering.situations import Situation, Terms
from doxasim.llm.options import LLM, MAX_TOKENS
from doxasim.llm.personas import Personas
from doxasim.protocols import Protocol
from doxasim.records import files
from doxasim.records.dyads import FRAMINGS
from doxasim.scales.scale import DYAD_SCALE, Scale
from doxasim.society.scenario import Mixed, Scenario

_MOST_MEETINGS = 1_000_000
_MOST_ROUNDS = 100
_OF_DESIGN = ("seed", "max_tokens", "min_mass", "system_role", "tuned", "keep_cut_off", "alphabet_labels")


class Job:
    """One `collect` command. Each method returns the data or, for a dry run, their cost."""

    def __init__(self, llm: LLM, folder: files.PathLike, seed: int, dry_run: bool, deadline: float = math.inf) -> None:
        self._folder = Path(folder)
        self._begun = journal.begun_with(self._folder)
        self.llm = llm = _as_begun(llm, self._begun)
        self.most_tokens = math.inf
        """The run stops once its folder holds more written tokens than this."""
        self._dry_run = dry_run
        own, file = (None if path is None else Path(path) for path in (llm.prompts, llm.wordings))
        self._seed, self._templates = require_seed(seed), prompts.load(own)
        shared = self._seed, llm.max_tokens, llm.min_mass, llm.system_role, bool(adapters.find(llm))
        kept = llm.keep_cut_off, bool(self._begun) and self._begun.get("alphabet_labels", True)
        self.settings = [
            Setting(wording.templates, *shared, not llm.read_replies, wording.name, wording.order, *kept)
            for wording in prompts.wordings(own, file, llm.orders)
        ]
        self._collector = collection.Collector(llm, deadline, self._folder)

    def beside(self, llm: LLM, folder: Path, dry_run: bool = False) -> "Job":
        """Make a job that writes into another folder, and shares this one's loaded model."""
        other = copy.copy(self)
        other.llm = llm
        other._folder, other._dry_run = folder, dry_run
        return other

    def dyads(self, topics: Sequence[prompts.Topic], repeats: int, rounds: int) -> xr.Dataset:
        if not topics:
            raise InputError("Give at least one --topic.")
        stance_pairs = list(product(DYAD_SCALE.values.tolist(), repeat=2))
        self._require_size(len(stance_pairs) * len(FRAMINGS) * len(topics) * require_count("repeats", repeats))
        talks = [
            plans.Talk(repeat, topic, framing, stances)
            for repeat, topic, framing, stances in product(range(repeats), topics, FRAMINGS, stance_pairs)
            # A user's topic may have no negation.
            if getattr(topic, framing)
        ]
        plan = plans.of_dyads(talks, require_count("rounds", rounds, most=_MOST_ROUNDS), self.settings)
        return self.run(plan, {"collection": "dyads", "topics": topics, "rounds": rounds}, {})

    def debates(
        self,
        topic: prompts.Topic,
        cells: Sequence[Sequence[float | str]],
        repeats: int,
        protocol: Protocol,
        neighbours: Sequence[float] | None,
        scale: Scale,
        personas: Personas,
    ) -> xr.Dataset:
        pairs = list(dict.fromkeys(_cell(cell, scale) for cell in cells)) or list(permutations(range(scale.size), 2))
        scale = kept_on(self._begun, scale, protocol)
        counts = None if neighbours is None else _neighbour_counts(neighbours, scale)
        self._require_size(len(pairs) * require_count("repeats", repeats))
        chosen = [plans.Cell(repeat, pair, counts) for repeat in range(repeats) for pair in pairs]
        plan = plans.of_debates(
            debate.Terms(topic.plain, protocol.moves_others, scale, personas), chosen, self.settings
        )
        design = {
            "collection": "debates",
            "topics": [topic],
            "cells": pairs,
            "protocol": protocol.name,
            "neighbours": counts,
        }
        stated = {"statement": topic.name, "protocol": protocol.name, "aware": counts is not None}
        return self.run(plan, design | personas.design | of_scale(scale, protocol), stated)

    def network(
        self,
        topic: prompts.Topic,
        scenario: Scenario,
        repeats: int,
        sweeps: int,
        protocol: Protocol,
        aware: bool,
        rounds: int,
        personas: Personas,
    ) -> xr.Dataset:
        scenario = replace(
            scenario, scale=kept_on(self._begun, scenario.scale, protocol, scenario.opinions is not None)
        )
        if protocol.has_rounds and (aware or personas):
            raise InputError("--aware and --personas are for debates: use the mutual or the stubborn protocol.")
        self._require_size(scenario.agents * require_count("repeats", repeats) * require_count("sweeps", sweeps))
        starts = [scenario.realise(np.random.default_rng([self._seed, run])) for run in range(repeats)]
        design = {
            "collection": "network",
            "topics": [topic],
            "protocol": protocol.name,
            "aware": aware,
            "sweeps": sweeps,
            "society": scenario.fingerprint,
        } | scenario.design()
        stated = _conditions(scenario)
        if protocol.has_rounds:
            checked_rounds = require_count("rounds", rounds, most=_MOST_ROUNDS)
            plan = plans.of_dyad_network(topic, starts, sweeps, checked_rounds, self.settings, scenario.scale)
            return self.run(plan, design | {"rounds": rounds} | of_scale(scenario.scale, protocol), stated)
        terms = debate.Terms(topic.plain, protocol.moves_others, scenario.scale, personas)
        plan = plans.of_debate_network(terms, starts, sweeps, aware, self.settings)
        stated |= {"statement": topic.name, "protocol": protocol.name, "aware": aware}
        return self.run(plan, design | personas.design | of_scale(scenario.scale, protocol), stated)

    def answering(
        self,
        protocol: Protocol,
        topic: prompts.Topic,
        terms: Terms,
        scenarios: Sequence[Scenario],
        sweeps: int,
        unfollow: bool = False,
    ) -> xr.Dataset:
        """Whole games or views, one for each scenario. More runs or sweeps extend a collection."""
        first = scenarios[0]
        if unfollow and isinstance(first.population, Mixed):
            raise InputError(
                "A fully mixed population has nobody to unfollow. Give --homophily, --family or --network."
            )
        self._require_size(first.agents * len(scenarios) * require_count("sweeps", sweeps))
        starts = [Start.of(scenario, terms.personas, self._seed, run) for run, scenario in enumerate(scenarios)]
        if any((start.committed >= 0).all() for start in starts):
            raise InputError("Every agent would be committed, so there is nobody to ask.")
        if protocol.is_game:
            plan = answering_plans.of_games(terms, starts, sweeps, self.settings)
        else:
            plan = answering_plans.of_views(terms, starts, sweeps, first.reads, unfollow, self.settings)
        self._require_size(plan.meetings // len(self.settings))
        design, stated = of_answering(protocol, topic, terms)
        design |= {"society": first.fingerprint, "unfollow": unfollow}
        stated |= _conditions(first) | ({"reads": first.reads} if first.reads else {})
        return self.run(plan, design, stated)

    def situations(
        self, protocol: Protocol, topic: prompts.Topic, terms: Terms, chosen: Sequence[Situation], repeats: int
    ) -> xr.Dataset:
        self._require_size(len(chosen) * require_count("repeats", repeats))
        plan = answering_plans.of_situations(protocol, terms, list(product(range(repeats), chosen)), self.settings)
        design, stated = of_answering(protocol, topic, terms)
        return self.run(plan, design | {"situations": True}, stated)

    def run(self, plan: plans.Plan, design: dict[str, Any], stated: dict[str, Any], paying: bool = True) -> xr.Dataset:
        """Run a plan into the folder or, in a dry run, estimate its cost.

        `design` is what may not change within a folder. The repeats are no part of it, so more of them extend a
        collection. `stated` are the conditions of every unit. Without `paying`, only finished calls are used.
        """
        self._require_distinct(plan)
        if self._dry_run:
            cost = costs.of_plan(plan, self.llm).plus(costs.of_checks(plan, self.llm))
            return files.stamp(xr.Dataset(attrs={"meetings": plan.meetings, **cost._asdict()}), "estimate")
        design = design | {name: getattr(self.settings[0], name) for name in _OF_DESIGN}
        design |= {f"prompt {name}": text for name, text in self._templates.items()}
        design |= {"renumbered": True} if self._begun.get("renumbered") else {}
        if self.settings[0].wording:
            design["wordings"] = {setting.wording: self._own_prompts(setting) for setting in self.settings}
        return self._collector.run(
            collection.Order(plan, self._folder, design, stated), self.llm, paying, self.most_tokens
        )

    def _own_prompts(self, setting: Setting) -> dict[str, str]:
        own = {name: text for name, text in setting.prompts.items() if text != self._templates[name]}
        return own | {"order": setting.order}

    def _require_distinct(self, plan: plans.Plan) -> None:
        """Two wordings that ask the same would double the cost, and narrow the band that they should widen."""
        asking: dict[str, str] = {}
        for setting in self.settings:
            calls = costs.asked_by(plan.check(setting)) + costs.asked_by(plan.example("", replace(setting, wording="")))
            other = asking.setdefault(repr([(call.messages, call.lead) for call in calls]), setting.wording)
            if other != setting.wording:
                raise InputError(
                    f"The wordings {other} and {setting.wording} give this collection the same prompts. Leave one out "
                    "or, for an order to matter, mark a prompt's options as in $[accept]."
                )

    def _require_size(self, each: int) -> None:
        if (meetings := each * len(self.settings)) > _MOST_MEETINGS:
            raise InputError(f"That is {meetings:,} meetings, and one collection holds at most {_MOST_MEETINGS:,}.")


def of_answering(protocol: Protocol, topic: prompts.Topic, terms: Terms) -> tuple[dict[str, Any], dict[str, Any]]:
    """The design and the conditions that all collections of games or views have."""
    design = {"collection": protocol.name, "topics": [topic], "scale": terms.scale.to_json(), "memory": terms.memory}
    stated = {"memory": terms.memory} | ({"topic": topic.name} if topic.plain else {})
    return design | terms.personas.design, stated


def of_scale(scale: Scale, protocol: Protocol) -> dict[str, str]:
    """What the design of debates or discussions says of their scale."""
    return {} if scale == protocol.default_scale else {"scale": scale.to_json()}


def kept_on(begun: dict[str, Any], scale: Scale, protocol: Protocol, from_a_file: bool = False) -> Scale:
    """Some stored collections hold 1..7 as 0..6, or their start opinions on the default scale. They stay so."""
    default = protocol.default_scale
    is_shifted = begun.get("renumbered")
    could_be = scale == Scale(default.size, low=1) or (from_a_file and scale.size == default.size)
    return default if is_shifted and could_be else scale


def _as_begun(llm: LLM, begun: dict[str, Any]) -> LLM:
    """A collection whose agents have heard cut-off messages goes on so, at its own limit unless another is given."""
    if not begun or not begun.get("keep_cut_off", True):
        return llm
    limit = begun.get("max_tokens", MAX_TOKENS) if llm.max_tokens == MAX_TOKENS else llm.max_tokens
    return replace(llm, keep_cut_off=True, max_tokens=limit)


def _conditions(scenario: Scenario) -> dict[str, Any]:
    described, keys = scenario.design(), ["agents", "minority", "reverse"]
    if described["network"] == "BA-homophily":
        keys += ["links", "homophily"]
    return {key: described[key] for key in keys if key in described}


def _cell(cell: Sequence[float | str], scale: Scale) -> tuple[int, int]:
    opinions = [scale.index_of(opinion, "An opinion of a cell") for opinion in cell]
    if len(opinions) != 2 or opinions[0] == opinions[1]:
        raise InputError(f"A cell is two different opinions, the discussant's and the opponent's, not {list(cell)}.")
    return opinions[0], opinions[1]


def _neighbour_counts(neighbours: Sequence[float], scale: Scale) -> list[int]:
    counts = [require_count("A count of neighbours", count, least=0) for count in neighbours]
    if len(counts) != scale.size or not any(counts):
        raise InputError(f"--neighbours needs {scale.size} counts, one for each opinion, and not all of them 0.")
    return counts
