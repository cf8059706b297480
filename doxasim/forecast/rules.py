"""From fits to the rule that the engine runs, with the society's traits in the terms of the fitted law."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate import platform, tie_changes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.errors import InputError
from doxasim.forecast.options import WhatIf
from doxasim.laws import situations
from doxasim.laws.discussions import free_runs, starts
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records.chance import FROZEN
from doxasim.records.conditions import UNSTATED, show
from doxasim.records.experiments import Run
from doxasim.society import real_runs
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate.behaviour import Behaviour, Discussing, Symmetric, Tree
from doxasim.surrogate.rules import Rule


def from_fit(
    fit: Fit,
    scenario: Scenario,
    draws: Draws,
    conditions: Mapping[str, str] | None = None,
    opening: NDArray | None = None,
) -> tuple[Rule, Scenario]:
    """Return the rule of a fit under these conditions, and the scenario with its traits in that fit's terms."""
    scenario, cast, _ = cast_for(fit, scenario, conditions or {})
    cast = cast if opening is None else cast._replace(opening=opening)
    return from_fits([fit], fit.protocol, cast, draws, WhatIf()), scenario


def from_run(fit: Fit, run: Run, draws: Draws, sweep: int = 0) -> tuple[Rule, Scenario]:
    """Return the rule and the scenario with which a fit forecasts a real run, as that stood after this sweep."""
    stated = {"topic": UNSTATED} | {key: show(value) for key, value in run.conditions.items()}
    rule, scenario = from_fit(
        fit, real_runs.scenario(run, sweep), draws, stated, run.grid.coarse(run.tallies.shares[0])
    )
    if not sweep or run.answers is None or run.roster is None:
        return rule, scenario
    persona = scenario.traits.rows if scenario.traits and not scenario.traits.resampled else None
    return rule, replace(scenario, memory=(situations.states_after(rule.behaviours[0], run, sweep, persona),))


def from_fits(fits: Sequence[Fit], protocol: Protocol, cast: Cast, draws: Draws, what_if: WhatIf) -> Rule:
    """Return the rule of a population that follows these laws. Its chance and its ties are those of the first."""
    main = fits[0]
    behaviours, params = zip(*(_behaviour(fit, cast, draws, what_if.without) for fit in fits), strict=True)
    rewiring = tie_changes.from_fit(main, draws, what_if.recommender)
    if rewiring and what_if.fixed_ties:
        rewiring = replace(rewiring, drop=0 * rewiring.drop)
    frozen = (what_if.chance or main.chance) == FROZEN and protocol.memory.holds_opinion
    most_read = min(int(fit.tree.attrs.get("most_neighbours", 0)) for fit in fits)
    behaviours = tuple(map(Symmetric, behaviours)) if what_if.symmetric else behaviours
    return Rule(params, behaviours, protocol, main.grid, frozen, rewiring, most_read, platform.from_fit(main, draws))


def _behaviour(fit: Fit, cast: Cast, draws: Draws, without: Sequence[str]) -> tuple[Behaviour, Tree]:
    """Return how an agent answers in one meeting of a society. A discussion of several rounds is one such meeting."""
    if not fit.protocol.memory.lasts_rounds:
        return fit.law.behaviour(fit, draws, cast)
    first, stated = starts.subjects(fit.constants)[0], cast.conditions
    subject = starts.Subject(cast.topic or first.topic, stated.get("framing") or first.framing)
    ends = free_runs.ends(fit, subject, draws, without, int(stated.get("rounds") or 0) or None, cast=cast)
    cells = np.arange(ends[..., 0].size).reshape(*ends.shape[:-1], 1) * fit.grid.size
    times = np.bincount((cells + ends).ravel(), minlength=cells.size * fit.grid.size).reshape(*ends.shape[:-1], -1)
    with np.errstate(divide="ignore"):
        return Discussing(fit.grid), np.log(times, dtype=np.float32)


def cast_for(fit: Fit, scenario: Scenario, conditions: Mapping[str, str]) -> tuple[Scenario, Cast, list[Notice]]:
    """Return the scenario with traits in the fit's terms, the personas and topic for its law, and any notices."""
    vocabulary, topics, notices = Vocabulary.from_fit(fit.tree), fit.law.topics(fit), []
    traits = vocabulary and vocabulary.fitted
    if scenario.traits and len(scenario.traits.personas.columns):
        if vocabulary:
            traits, notices = vocabulary.read(scenario.traits), vocabulary.notices(scenario.traits)
        else:
            notices.append(Notice("unused-traits", "This fit has no effects of traits, so they make no difference."))
        if traits and traits.resampled:
            text = f"The {scenario.agents:,} agents are drawn at random from the table of traits."
            notices.append(Notice("resampled-traits", text))

    topic = conditions.get("topic", topics[0] if topics else "")
    topic = "" if topic == UNSTATED and topic not in topics else topic
    if topics and topic not in topics:
        text = (
            f"The topic {topic} is new, so its pull comes from the pooled prior and the start, and the band is wider. "
            f"The fit has seen {', '.join(filter(None, topics)) or 'no named topic'}."
        )
        notices.append(Notice("new-topic", text))
    if fit.rewires and isinstance(scenario.population, Mixed):
        text = "Ties changed in the fit's runs, but a fully mixed population has none. Give --family or --network."
        notices.append(Notice("no-ties", text))
    personas = traits.personas if traits else NOBODY.personas
    cast = Cast(personas=personas, topic=topic, opening=scenario.start_shares(), conditions=conditions)
    reads = scenario.reads or int(fit.tree.attrs.get("reads", 0)) or None
    if not reads and any(event.feed for event in scenario.events):
        raise InputError("A feed chooses among posts, so say with --reads how many an agent reads in a sweep.")
    return replace(scenario, traits=traits, reads=reads), cast, notices
