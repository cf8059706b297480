"""The loop's cells for games and views. Each is a situation, and the forecast's visits add new ones."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import Cast, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.forecast import casting, tipping
from doxasim.forecast.rules import Setting as Laws
from doxasim.laws.memory import dynamics
from doxasim.laws.memory.law import Memory
from doxasim.laws.response.law import Response
from doxasim.llm import job, plans
from doxasim.llm.agents import Setting
from doxasim.llm.answering import choosing
from doxasim.llm.answering import plans as answering_plans
from doxasim.llm.answering.situations import Feed, Round, Situation
from doxasim.loop import visits
from doxasim.loop.cells import Cells, Meeting, Weighed
from doxasim.loop.question import TIPPING, Answer, Question
from doxasim.records import run_datasets
from doxasim.records.panels import Panel
from doxasim.society.scenario import Scenario
from doxasim.society.traits import Traits
from doxasim.surrogate import behaviour, engine, memories, views

_FIRST = 30
_MOST_VISITED = 1000
_WATCHED_AGENTS, _MOST_WATCHED = 5000, 40
_DRAWS = 40


class SituationCells(Cells):
    law: Law
    _generalises = False
    """Whether the law has no chances of a situation's own, so that the commonest few would teach it too little."""

    def __init__(self, meeting: Meeting, seed: int) -> None:
        assert meeting.terms is not None
        self._meeting, self._terms, self._seed = meeting, meeting.terms, seed
        self.design, self.conditions = job.of_answering(meeting.protocol, meeting.topic, meeting.terms)
        self.design["situations"] = True
        self.names = []
        self._places: dict[Situation, int] = {}

    def first(self, repeats: int) -> NDArray:
        """More situations take the place of repeats."""
        spread = choosing.spread(_FIRST * repeats, self._meeting.protocol, self._terms, self._seed)
        self.add([choosing.name_of(situation, self._terms.scale) for situation in spread])
        return np.ones(len(spread), dtype=int)

    def add(self, names: Sequence[str]) -> None:
        for name in names:
            if (situation := choosing.named(name, self._meeting.protocol, self._terms)) not in self._places:
                self._places[situation] = len(self.names)
                self.names.append(name)

    def of(self, data: xr.Dataset) -> NDArray:
        """Of a cell's meetings in several wordings or personas, those of the first count."""
        place = {name: number for number, name in enumerate(self.names)}
        asked = (name.partition(" ")[2] for name in run_datasets.societies_in(data)[0].tables.person["name"])
        return np.array([place[name] for name in asked if name in place], dtype=int)

    def plan(self, design: Sequence[tuple[int, int]], settings: Sequence[Setting]) -> plans.Plan:
        situations = list(self._places)
        asked = [(repeat, one) for repeat, cell in design for one in self._asked_for(situations[cell])]
        return answering_plans.of_situations(self._meeting.protocol, self._terms, asked, settings)

    def weigh(self, data: xr.Dataset, question: Question, rng: np.random.Generator) -> Weighed:
        """An error in a situation's chances moves the answer about in proportion to its visits."""
        fit, answers, variances = self.fit(data, self._seed), [], Counter[Situation]()
        for own in fit.parts or [fit]:
            laws, scenario = self._laws(own, question.scenario)
            answers.append(question.answer(laws.rule(Draws(question.draws, self._seed)), rng, scenario))
            variances.update(self._variances(own, question, answers[-1], rng))
        self.add([choosing.name_of(situation, self._terms.scale) for situation in variances])
        # The model's own probabilities are the same however often it is asked.
        exact = any(name in data for name in ("person_chances", "held_chances"))
        by_cell = np.array([variances[situation] for situation in self._places], dtype=float)
        return Weighed(Answer.mean_of(answers), by_cell, np.ones(len(by_cell)), 1 if exact else np.inf)

    def fit(self, data: xr.Dataset, seed: int) -> Fit:
        return calibrate(data, Recipe.of(self.law, {"seed": seed}))

    def _variances(self, fit: Fit, question: Question, answer: Answer, rng: np.random.Generator) -> dict:
        scenario, personas = question.scenario, self._terms.personas
        persona = personas.deal(scenario.agents, rng)
        laws, scenario = self._laws(fit, replace(scenario, traits=Traits(personas.traits, persona)))
        watched = int(np.clip(_WATCHED_AGENTS // scenario.agents, 1, min(_MOST_WATCHED, question.draws)))
        scenarios = [scenario] * watched
        if question.outcome == TIPPING:
            # A threshold is decided in the societies that are near their own.
            scenarios = [tipping.committing(scenario, share) for share in answer.by_draw[:watched]]
        visited = self._visits(laws, scenarios, question.sweeps, persona, rng)
        if not visited:
            return {}
        unsure = self._chances(fit, list(visited), rng).var(axis=0).sum(axis=-1)
        if self._generalises:
            # Each is then bought at a chance that goes by its error's size, and stands for its likes.
            unsure /= (1 - rng.random(len(unsure))) ** 2
        return {one: weight**2 * each for (one, weight), each in zip(visited.items(), unsure, strict=True)}

    def _asked_for(self, situation: Situation) -> list[Situation]:
        return [situation]

    def _laws(self, fit: Fit, scenario: Scenario) -> tuple[Laws, Scenario]:
        return Laws([fit], fit.protocol), scenario

    @abstractmethod
    def _visits(
        self, laws: Laws, scenarios: Sequence[Scenario], sweeps: int, persona: NDArray, rng: np.random.Generator
    ) -> visits.Visits: ...

    @abstractmethod
    def _chances(self, fit: Fit, situations: list, rng: np.random.Generator) -> NDArray:
        """By (draw, situation, opinion)."""


class GameCells(SituationCells):
    law = Memory()

    def _asked_for(self, situation: Situation) -> list[Situation]:
        """The memory law is the mean of all personas."""
        return choosing.for_each_persona([situation], self._terms)

    def _visits(
        self, laws: Laws, scenarios: Sequence[Scenario], sweeps: int, persona: NDArray, rng: np.random.Generator
    ) -> visits.Visits:
        rule = laws.rule(Draws(len(scenarios), self._seed))
        course = engine.watched(rule, scenarios, sweeps, int(rng.integers(2**32)))
        return visits.of_game(rule, course, _MOST_VISITED, rng)

    def _chances(self, fit: Fit, situations: list[Round], rng: np.random.Generator) -> NDArray:
        empty = [(memories.EMPTY,) * 2] * self._terms.memory
        remembered = np.array([[*one.met[::-1], *empty[len(one.met) :]] for one in situations], np.int8)
        gammas = rng.gamma(dynamics.weights(fit, remembered, fit.draws(_DRAWS, self._seed))) + 1e-30
        return gammas / gammas.sum(axis=-1, keepdims=True)


class ViewCells(SituationCells):
    law = Response()
    _generalises = True

    def _laws(self, fit: Fit, scenario: Scenario) -> tuple[Laws, Scenario]:
        scenario, cast, _ = casting.of(fit, scenario, None)
        return Laws([fit], fit.protocol, cast=cast, reads=scenario.reads), scenario

    def _visits(
        self, laws: Laws, scenarios: Sequence[Scenario], sweeps: int, persona: NDArray, rng: np.random.Generator
    ) -> visits.Visits:
        rule = laws.rule(Draws(len(scenarios), self._seed))
        course = engine.watched(rule, scenarios, sweeps, int(rng.integers(2**32)))
        return visits.of_view(rule, course, persona, self._terms.memory, _MOST_VISITED, rng)

    def _chances(self, fit: Fit, situations: list[Feed], rng: np.random.Generator) -> NDArray:
        """Each agent lives through the past that it is shown, as those did that were fitted."""
        personas, longest = self._terms.personas, max(self._terms.memory, 1)
        vocabulary, every = Vocabulary.of(fit.tree), Traits(personas.traits, np.arange(personas.size))
        known = vocabulary.read(every) if vocabulary else every
        cast = Cast(known.personas, fit.law.topics(fit)[0], np.zeros(fit.scale.size))
        responds, params = fit.law.behaviour(fit, Draws(_DRAWS, self._seed), cast)
        # One length, so that the code is compiled once.
        feeds = [situations[number % len(situations)] for number in range(_MOST_VISITED)]
        own = np.array([feed.own[:1] * (longest + 1 - len(feed.own)) + feed.own for feed in feeds]).T
        lived = np.arange(longest)[:, None] > longest - np.array([len(feed.own) for feed in feeds])
        heard = np.array([feed.heard for feed in feeds], np.float32)
        unheard = np.zeros((longest, *heard.shape), np.float32)
        states, _ = views.states_along(responds, fit.scale, Panel(own[:-1], unheard, own[1:], lived, lived, unheard))
        seen = own[-1], heard, states, known.rows[[feed.persona for feed in feeds]]
        return np.asarray(_answers(responds, params, jnp.asarray(fit.scale.values), seen))[:, : len(situations)]


@partial(jax.jit, static_argnums=0)
def _answers(responds: behaviour.Behaviour, params: behaviour.Tree, options: jax.Array, seen: tuple) -> jax.Array:
    def chances(drawn: behaviour.Tree, one: tuple) -> jax.Array:
        return jax.nn.softmax(responds.predict(drawn, behaviour.reading(options, *one)))

    return jax.vmap(jax.vmap(chances, (None, 0)), (0, None))(params, seen)
