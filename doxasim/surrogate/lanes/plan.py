"""When draws share a network, and how they are dealt to the cores. Only the first changes a result."""

import os

import psutil

from doxasim.netgen import Network
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate.rules import Looped, Rule

SHARING = 16
# Below this, chance is so large a part of a band that sharing would narrow it: see `benchmarks/bands.py`.
LEAST_AGENTS = 100_000
_WIDTHS = 1, 4, SHARING
# XLA's loops use one core or all. A second batch fills the gaps, and more would only add memory.
_IN_JAX = 2
_BYTES_PER_EDGE, _BYTES_PER_AGENT, _BYTES_PER_LANE, _BYTES_IN_JAX = 12, 28, 6, 100


def can_share(scenario: Scenario, aware: bool, reads: bool) -> bool:
    """Whether lanes can run this scenario, for a law that is `aware` of its neighbours or `reads` them all."""
    population = scenario.population
    given = population.given if isinstance(population, Network) else None
    if any(event.action in ("cut", "add") or (event.needs_network and given) for event in scenario.events):
        return False
    if isinstance(population, Mixed):
        return not (aware or reads)
    return not (reads and (scenario.reads or (given and (given.weight != 1).any())))


def suits_one_lane(rules: Rule, scenario: Scenario, order: str) -> bool:
    """A single lane gives the plain loop's numbers, and fetches ahead."""
    is_loop = order == "sequential" and isinstance(rules, Looped)
    return is_loop and scenario.agents >= LEAST_AGENTS and can_share(scenario, rules.aware, reads=False)


def width(draws: int, scenario: Scenario, steady: bool) -> int:
    """The lanes of a batch. A checkpoint needs a `steady` one, which the machine does not decide."""
    wanted = draws if steady else -(-draws // _cores())
    fitting = [one for one in _WIDTHS if steady or _bytes(scenario, one) < psutil.virtual_memory().available / 2]
    return next((one for one in fitting if 2 * one >= wanted + (one == 1)), max(fitting, default=1))


def workers(scenario: Scenario, size: int, in_jax: bool) -> int:
    """As many batches of this size at a time as there are cores, within half of the free memory."""
    room = int(
        psutil.virtual_memory().available / 2 / (_bytes(scenario, size) + in_jax * _BYTES_IN_JAX * scenario.agents)
    )
    return max(1, min(_IN_JAX if in_jax else _cores(), room))


def _bytes(scenario: Scenario, lanes: int) -> float:
    return _BYTES_PER_EDGE * edges(scenario) + scenario.agents * (_BYTES_PER_AGENT + _BYTES_PER_LANE * lanes)


def edges(scenario: Scenario) -> int:
    population = scenario.population
    if isinstance(population, Network):
        return len(population.neighbours) // 2
    return 0 if isinstance(population, Mixed) else population.agents * population.links


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
