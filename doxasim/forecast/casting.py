"""Who answers in a forecast under the view protocol, and on what: the society's traits in the fit's terms."""

from dataclasses import replace

import pandas as pd

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.personas import Cast, Vocabulary
from doxasim.forecast.rules import Setting
from doxasim.notices import Notice
from doxasim.society.scenario import Mixed, Scenario


def of(fit: Fit, scenario: Scenario, topic: str | None) -> tuple[Scenario, Cast, list[Notice]]:
    """A society without traits draws its agents from the fitted ones."""
    vocabulary, topics, notices = Vocabulary.of(fit.tree), fit.law.topics(fit), []
    traits = vocabulary and vocabulary.fitted
    if scenario.traits and len(scenario.traits.personas.columns):
        if vocabulary:
            traits, notices = vocabulary.read(scenario.traits), vocabulary.notices(scenario.traits)
            if traits.resampled:
                text = (
                    f"The {scenario.agents:,} agents are drawn at random from the {len(traits.rows):,} rows of traits."
                )
                notices.append(Notice("resampled-traits", text))
        else:
            notices.append(Notice("unused-traits", "This fit has no effects of traits, so they make no difference."))

    if topics and topic is not None and topic not in topics:
        text = (
            f"The topic {topic} is new, so its pull comes from the pooled prior and the start, and the band is wider. "
            f"The fit has seen {', '.join(filter(None, topics)) or 'no named topic'}."
        )
        notices.append(Notice("new-topic", text))
    if fit.rewires and isinstance(scenario.population, Mixed):
        text = "Ties changed in the fit's runs, but a fully mixed population has none. Give --family or --network."
        notices.append(Notice("no-ties", text))
    chosen = (topics[0] if topic is None else topic) if topics else ""
    cast = Cast(traits.personas if traits else pd.DataFrame(index=[0]), chosen, scenario.start_shares())
    reads = scenario.reads or int(fit.tree.attrs.get("reads", 0)) or None
    return replace(scenario, traits=traits, reads=reads), cast, notices


def described(setting: Setting) -> dict[str, str]:
    """What the scope of a forecast depends on, beside its scenario."""
    return {"topic": setting.cast.topic} if setting.cast and setting.cast.topic else {}
