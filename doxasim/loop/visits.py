"""The cells that the agents of a forecast find themselves in, and how much each matters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from doxasim.laws import exchanges
from doxasim.llm.meetings import Party, Situation
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells
from doxasim.loop.question import Responder
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.records.ties import Ties, heard_along
from doxasim.society import feeds
from doxasim.society.scenario import Scenario
from doxasim.surrogate import behaviour, engine
from doxasim.surrogate.behaviour import Behaviour, Tree

_MOST_CELLS, _MOST_AGENTS = 1000, 5000


@dataclass(frozen=True)
class _Recording(Behaviour):
    """Acts as another behaviour does, and adds to its state what was said in the agent's last few meetings."""

    plain: Behaviour
    protocol: Protocol
    length: int

    def predict(self, params: Tree, view: behaviour.Situation) -> Array:
        return self.plain.predict(params, view._replace(state=view.state[0]))

    def start(self, opinion: Array, options: Array) -> Tree:
        past = jnp.full((self.length, self.protocol.seats), exchanges.point(opinion, options), jnp.int8)
        past = past.at[:-1].set(UNKNOWN) if self.protocol.memory.holds_opinion else past
        return self.plain.start(opinion, options), past

    def remember(self, view: behaviour.Situation, after: Array) -> Tree:
        state, past = view.state
        said = exchanges.point(jnp.append(after, view.others), view.options).astype(jnp.int8)
        return self.plain.remember(view._replace(state=state), after), jnp.vstack([past[1:], said])


def weights(
    script: Script, law: Responder, scenarios: Sequence[Scenario], sweeps: int, rng: np.random.Generator
) -> dict[Situation, float]:
    """Simulate each scenario once, and return a sample of the cells visited, weighted by their visits."""
    rule, protocol, rows, found = law.first(len(scenarios)).rule, script.protocol, [], []
    is_alone = cells.parties(protocol) == 1
    if is_alone:
        rule = replace(rule, behaviours=(_Recording(rule.behaviours[0], protocol, max(script.memory, 1)),))
    for seen in engine.snapshots(rule, scenarios, sweeps, int(rng.integers(2**32))):
        for draw, free in enumerate(seen.free):
            held, ties = rule.grid.stance_of(seen.opinions[draw].astype(int)), seen.ties[draw] if seen.ties else None
            # An answer matters to all who hear it, so a hub's counts for many.
            listeners = np.bincount(ties.speaker, minlength=len(held)) if is_alone and ties else 0
            agents, weight = sample((1 + listeners) * free * _undecided(held, free), _MOST_AGENTS, rng)
            if is_alone:
                pasts, personas = np.asarray(seen.state[1][draw])[agents], law.told(seen.persona[draw, agents], rng)
                heard = heard_along(held, ties, script.scale.size)[agents].round().astype(int)
                heard = feeds.at_most(law.scenario.reads or len(held), heard, rng) * (protocol.seats == 1)
                rows.append(np.column_stack([personas, heard, *pasts.swapaxes(0, 1)]))
            else:
                # Neighbourhoods are drawn evenly, which is near enough to guide a choice.
                partners = held[_guests(ties, agents, len(held), protocol.seats - 1, rng)]
                rows.append(np.column_stack([rng.integers(3, size=len(agents)), held[agents], partners]))
            found.append(weight)
    summed = pd.Series(np.concatenate(found)).groupby(list(np.vstack(rows).astype(int).T), sort=False).sum()
    visited = Counter[Situation | None]()
    for (first, *rest), each in zip(summed.index.tolist(), summed, strict=True):
        visited[_lone_cell(script, first, rest) if is_alone else cells.from_opinions(script, rest, first)] += each
    listed = [cell for cell in visited if cell is not None]
    kept, weight = sample(np.array([visited[cell] for cell in listed]), _MOST_CELLS, rng)
    return {listed[index]: each for index, each in zip(kept, weight.tolist(), strict=True)}


def sample(weight: NDArray, most: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Keep at most so many items by priority sampling (Duffield, Lund and Thorup 2007), and give their new weights.

    A light item that is kept stands for those that are not. So hubs are heard of, though no two are alike.
    """
    priority = weight / (1 - rng.random(len(weight)))
    order = np.argsort(-priority, kind="stable")[: np.count_nonzero(weight)]
    return order[:most], weight[order[:most]].clip(min=priority[order[most]] if len(order) > most else 0)


def _guests(ties: Ties | None, callers: NDArray, agents: int, number: int, rng: np.random.Generator) -> NDArray:
    """Draw so many neighbours of each caller, with replacement. One who has none meets itself."""
    if ties is None:
        return rng.integers(agents, size=(len(callers), number))
    order = np.argsort(ties.listener, kind="stable")
    first, last = (np.searchsorted(ties.listener[order], callers, side)[:, None] for side in ("left", "right"))
    places = first + (rng.random((len(callers), number)) * (last - first)).astype(int)
    return np.where(last > first, ties.speaker[order[places.clip(max=len(order) - 1)]], callers[:, None])


def _lone_cell(script: Script, persona: int, shown: list[int]) -> Situation:
    """Make the cell of an agent that is asked alone. `shown` counts its neighbours by opinion, then lists its past."""
    heard, past = shown[: script.scale.size], np.reshape(shown[script.scale.size :], (-1, script.protocol.seats))
    met = tuple(tuple(said) for said in past.tolist() if said[0] != UNKNOWN)
    if script.protocol.seats > 1:
        return Situation((Party(past=met),))
    return Situation((Party(met[-1][0], met, persona),), tuple(heard))


def _undecided(held: NDArray, free: NDArray) -> float:
    """Return a society's weight: 0.05 once over 90% of free agents hold the committed opinion, or else 1."""
    return 0.05 if not free.all() and (held[free] == held[free.argmin()]).sum() > 0.9 * free.sum() else 1.0
