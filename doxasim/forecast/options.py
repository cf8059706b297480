"""The options of a forecast, beside those of its society. Making one checks all that needs no fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import xarray as xr

from doxasim import protocols
from doxasim.errors import InputError, require_choice, require_count, require_seed, require_share
from doxasim.importers import count_tables
from doxasim.records.chance import CHANCES
from doxasim.records.dyads import FRAMINGS
from doxasim.records.files import PathLike
from doxasim.society import feeds
from doxasim.society.events import Event
from doxasim.society.options import Society
from doxasim.society.scenario import Committed, Scenario


@dataclass(frozen=True)
class Runs:
    """How many runs of a society are made, and under which conditions.

    Args:
        sweeps: The length of each run. In a sweep, every agent calls one meeting.
        draws: The number of runs, each with its own parameters from the posterior.
        protocol: By default, the fit's own. "stubborn" on a fit of mutual debates drops the opponents' moves. A fit of
            a "view", where all answer at once, can also run as a "forum", where they answer in turn, and the reverse.
        order: How a sweep's meetings are timed. "sequential" holds them one at a time, in a random order. "synchronous"
            holds all at once, and suits only protocols in which a meeting moves nobody but its caller.
            By default, the protocol's own order is used.
        given: The conditions to forecast under, such as {"temperature": 0.7}. By default the draws take in turn each
            value of the conditions that matter in the fit's data, and the forecast has those as coordinates.
        topic: Short for giving the condition of that name. The response law also takes a topic that it never saw.
        framing: For a fit of discussions, whether the statement is "plain", the default, or "negated".
        validation: A result of `validate` or `crossval` for this fit, or several, whose worst verdict stands. A
            forecast outside the conditions that were validated gets the notice "extrapolation". A ready fit brings
            its own validation.
        independent: Give every draw a network and an order of meetings of its own. By default, from 100,000 agents
            on, each 32 draws share those, which is several times faster.
        engine: What runs the draws: "cpu" for the compiled loops, or "jax" for JAX on its devices, such as GPUs. Both
            give the same numbers, but for rounding in some laws of views. "auto" takes whichever is faster here.
        seed: The same seed gives the same result.
    """

    sweeps: int = 100
    draws: int = 100
    seed: int = 0
    protocol: str | None = None
    order: str | None = None
    given: Mapping[str, Any] = field(default_factory=dict)
    topic: str | None = None
    framing: str | None = None
    validation: PathLike | xr.Dataset | Sequence[PathLike | xr.Dataset] = field(default=(), repr=False)
    independent: bool = False
    engine: str = "auto"

    def __post_init__(self) -> None:
        vars(self).update(validation=self.validations, given=dict(self.given))
        vars(self).update({name: require_count(name, getattr(self, name)) for name in ("sweeps", "draws")})
        require_seed(self.seed)
        for name, choices in {"protocol": protocols.BUILT_IN, "order": protocols.ORDERS, "framing": FRAMINGS}.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)

    @property
    def validations(self) -> list[Any]:
        return list(self.validation) if isinstance(self.validation, list | tuple) else [self.validation]

    @property
    def conditions(self) -> dict[str, Any]:
        """`given`, with the topic and the framing."""
        return {**self.given, **{key: value for key in ("topic", "framing") if (value := getattr(self, key))}}


@dataclass(frozen=True)
class Request(Runs):
    """The runs of a forecast, with what is kept of them.

    Args:
        history: Keep every agent's opinion at every sweep.
        tally: Count the debates by opinions and step, for `transitions`. By default they are counted in societies of up
            to 10,000 agents.
        keep_graph: Keep the first draw's network and its agents' opinions at each sweep, for the report, `plot`,
            `table` and `to_networkx`. By default they are kept for up to 3,000 agents, with `network` or `history`.
        shard: Split the network over all of JAX's devices.
        checkpoint: A folder to keep progress in, so that the same call resumes.
    """

    history: bool = False
    tally: bool | None = None
    keep_graph: bool | None = None
    shard: bool = False
    checkpoint: PathLike | None = None


@dataclass(frozen=True)
class WhatIf:
    """Changes whose effect a forecast shows beside the plain one.

    Args:
        symmetric: What if the law favoured neither end of the scale?
        without: What if the influence law lacked these terms: "interaction", "topic", "agreement" or "anchoring"?
        committed: What if this share of the agents never moved?
        committed_opinion: The opinion that the committed agents hold, as a value or a word of the scale. For a fit of
            questions, it is "right" or "wrong".
        committed_on: Which agents are committed: "random" ones; "hubs", who have the most neighbours; or "bridges", who
            have the most in other groups. A table with the columns "node" and "score" commits the highest scores.
        mix: What if some agents followed other fits? It maps each fit's file or name to its share of the agents.
            For a fit of questions, it maps the names of fitted models, and the others share the rest equally.
        chance: What if chance were "fresh", so that every meeting has new luck, or "frozen", so that the same agents at
            the same opinions always end alike? By default it is as in the fit's data.
        events: What if these things were done on the way? Each names the sweep after which it happens, and one of the
            actions commit, release, join, leave, switch, broadcast, cut, add and feed with its amount, as in
            "sweep=10 commit=0.05 opinion=0 on=hubs". A range of sweeps makes a ramp, as in
            "sweep=0..50 join=35 opinion=0". `docs/forecasts.md` lists the keys.
        schedule: What if committed agents stood beside the society's own, as this table says? It has the columns sweep
            and committed_OPINION, with a row for each change.
        fixed_ties: What if nobody dropped a tie? It needs a fit of runs in which ties changed, as does the next.
        recommender: What if this share of the new ties went to an agent of one's own opinion?
        feed: What if this feed chose the posts that agents read: "chronological", "popular", "alike", "opposed" or
            "extreme". An agent reads `reads` posts in a sweep.
        feed_strength: The post that the feed favours most is e to this power times as likely as the least.
            By default 3.
        feed_beyond: The share of the feed's posts that come from all agents, and not only from those who are followed.
    """

    symmetric: bool = False
    without: Sequence[str] = ()
    committed: float | None = None
    committed_opinion: int | str | None = None
    committed_on: Any = "random"
    mix: Mapping[Any, float] = field(default_factory=dict)
    chance: str | None = None
    events: Sequence[Any] = ()
    schedule: Any = None
    fixed_ties: bool = False
    recommender: float | None = None
    feed: str | None = None
    feed_strength: float | None = None
    feed_beyond: float | None = None

    def __post_init__(self) -> None:
        terms, events = ([one] if isinstance(one, str | Mapping) else one for one in (self.without, self.events))
        vars(self).update(without=tuple(terms), events=tuple(map(Event.parse, events)))
        _ = self.chosen_feed
        if self.chance is not None:
            require_choice("chance", self.chance, CHANCES)
        if self.recommender is not None:
            require_share("--recommender", self.recommender)
            if self.fixed_ties:
                raise InputError("With --fixed-ties no tie is new, so --recommender would change nothing.")
        for share in (*self.mix.values(), sum(self.mix.values())):
            require_share("Each share of a mix, and their sum,", round(share, 9))
        if (self.committed is None) != (self.committed_opinion is None):
            raise InputError("--committed and --committed-opinion go together: a share, and the opinion that it holds.")
        if self.committed is not None:
            Committed(self.committed, 0)

    @property
    def chosen_feed(self) -> feeds.Feed | None:
        return feeds.from_options(self.feed, self.feed_strength, self.feed_beyond)

    @property
    def other_fits(self) -> list[Any]:
        """The fits that are mixed in, and then those that events switch to."""
        return [*self.mix, *(event.fit for event in self.events if event.fit is not None)]

    def applied_to(self, scenario: Scenario) -> Scenario:
        """Return the scenario with the mix, the committed agents and the events."""
        scenario = scenario.with_feed(self.chosen_feed)
        if self.mix:
            scenario = replace(scenario, mix=(max(0, 1 - sum(self.mix.values())), *self.mix.values()))
        if self.committed is not None:
            opinion = scenario.scale.index_of(self.committed_opinion, "The committed opinion")
            scenario = scenario.with_committed(self.committed, opinion, self.committed_on)
        if self.schedule is not None:
            scenario = replace(scenario, joiners=count_tables.read_schedule(self.schedule, scenario.scale))
        return scenario.with_events(self.events, [None, *self.other_fits]) if self.events else scenario


class Options(NamedTuple):
    """All options of one forecast."""

    society: Society
    request: Request
    what_if: WhatIf = WhatIf()

    @classmethod
    def from_table(cls, options: Mapping[str, Any]) -> Self:
        """Split a flat mapping of `simulate` options into the three groups. `keep_graph` defaults to False."""
        given: dict[str, Any] = {"keep_graph": False} | {name: x for name, x in options.items() if x is not None}
        kinds = Society, Request, WhatIf
        made = cls._make(kind(**{x.name: given[x.name] for x in fields(kind) if x.name in given}) for kind in kinds)
        made.society.check()
        return made
