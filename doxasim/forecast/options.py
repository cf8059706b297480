"""The options of a forecast, beside those of its society. `api.simulate` documents each.

Making one of these objects checks all that can be checked without the fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import xarray as xr

from doxasim import protocols
from doxasim.errors import InputError, require_choice, require_count, require_seed, require_share
from doxasim.records.chance import CHANCES
from doxasim.records.dyads import FRAMINGS
from doxasim.records.files import PathLike
from doxasim.society.events import Event
from doxasim.society.options import SocietyOptions
from doxasim.society.scenario import Committed, Scenario


@dataclass(frozen=True)
class Request:
    """How to run a scenario. What is None follows from the fit and the size."""

    sweeps: int = 100
    draws: int = 100
    seed: int = 0
    protocol: str | None = None
    order: str | None = None
    topic: str | None = None
    framing: str | None = None
    blocks: int = 4096
    history: bool = False
    tally: bool | None = None
    shard: bool = False
    checkpoint: PathLike | None = None
    independent: bool = False
    keep_graph: bool | None = False
    given: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("sweeps", "draws", "blocks"):
            object.__setattr__(self, name, require_count(name, getattr(self, name)))
        require_seed(self.seed)
        object.__setattr__(self, "given", dict(self.given or {}))
        if not isinstance(self.topic, str | None):
            raise InputError(f"topic must be one text, not a {type(self.topic).__name__}. Make a forecast for each.")
        for name, choices in {"protocol": protocols.BUILT_IN, "order": protocols.ORDERS, "framing": FRAMINGS}.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)


@dataclass(frozen=True)
class WhatIf:
    """Changes whose effect the forecast shows beside the plain one."""

    symmetric: bool = False
    without: Sequence[str] = ()
    committed: float | None = None
    committed_opinion: int | str | None = None
    committed_on: str = "random"
    mix: Mapping[str, float] = field(default_factory=dict)
    chance: str | None = None
    events: Sequence[Any] = ()
    """As they are written, which making this object turns into `Event`s."""
    fixed_ties: bool = False
    recommender: float | None = None

    def __post_init__(self) -> None:
        terms = [self.without] if isinstance(self.without, str) else self.without or ()
        object.__setattr__(self, "without", tuple(terms))
        object.__setattr__(self, "mix", self.mix or {})
        written = [self.events] if isinstance(self.events, str | Mapping) else self.events or ()
        object.__setattr__(self, "events", tuple(map(Event.of, written)))
        if self.chance is not None:
            require_choice("chance", self.chance, CHANCES)
        if self.recommender is not None:
            require_share("--recommender", self.recommender)
            if self.fixed_ties:
                raise InputError("With --fixed-ties no tie is new, so --recommender would change nothing.")
        for share in (*self.mix.values(), sum(self.mix.values())):
            require_share("Each share of a mix, and their sum,", round(share, 9))
        if (self.committed is None) != (self.committed_opinion is None):
            raise InputError(
                "--committed and --committed-opinion go together: the share, and the opinion that it holds."
            )
        if self.committed is not None:
            Committed(self.committed, 0, self.committed_on)

    @property
    def other_fits(self) -> list[Any]:
        """Those that are mixed in, and then those that events switch to."""
        return [*self.mix, *(event.fit for event in self.events if event.fit is not None)]

    def applied_to(self, scenario: Scenario) -> Scenario:
        if self.mix:
            scenario = replace(scenario, mix=(max(0, 1 - sum(self.mix.values())), *self.mix.values()))
        if self.committed is not None:
            opinion = scenario.scale.index_of(self.committed_opinion, "The committed opinion")
            scenario = replace(scenario, committed=Committed(self.committed, opinion, self.committed_on))
        return scenario.with_events(self.events, [None, *self.other_fits]) if self.events else scenario


class Options(NamedTuple):
    society: SocietyOptions
    request: Request
    what_if: WhatIf = WhatIf()
    validations: Sequence[PathLike | xr.Dataset] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From one flat table of the options of `simulate`, as a study file has them."""

        def picked(kind: type) -> dict[str, Any]:
            return {one.name: options[one.name] for one in fields(kind) if one.name in options}

        request, what_if = Request(**picked(Request)), WhatIf(**picked(WhatIf))
        return cls(SocietyOptions(**picked(SocietyOptions)), request, what_if, listed(options.get("validation")))


def listed(validation: Any) -> list[PathLike | xr.Dataset]:
    """From none, one or several."""
    if isinstance(validation, list | tuple):
        return list(validation)
    return [] if validation is None else [validation]
