"""From a fit to a forecast: each simulated draw takes one posterior draw."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import xarray as xr

from doxasim import progress
from doxasim.calibrate import dyad_runs, dyad_starts, fit_rules, outcomes, scope
from doxasim.calibrate.fit_rules import WhatIf
from doxasim.errors import InputError, require_choice, require_count, require_seed
from doxasim.netgen.network import GROUPS
from doxasim.records import files
from doxasim.records.dyads import FRAMINGS
from doxasim.records.scale import NEIGHBOURHOODS, OPINIONS, PROTOCOLS, STEPS
from doxasim.surrogate import engine
from doxasim.surrogate.orders import ORDERS
from doxasim.surrogate.rules import Discussed, Tabulated, coarse, opinions_of
from doxasim.surrogate.scenario import Scenario

_LARGEST_TALLIED = 10_000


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
    blocks: int = engine.Schedule.blocks
    history: bool = False
    tally: bool | None = None
    shard: bool = False
    checkpoint: files.PathLike | None = None

    def __post_init__(self) -> None:
        for name in ("sweeps", "draws", "blocks"):
            object.__setattr__(self, name, require_count(name, getattr(self, name)))
        require_seed(self.seed)
        for name, choices in {"protocol": (*PROTOCOLS, "dyad"), "order": ORDERS, "framing": FRAMINGS}.items():
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)

    def settled(self, fit: xr.DataTree, agents: int) -> "Request":
        """Checked against the fit, with nothing left open."""
        protocol = fit_rules.protocol(fit, self.protocol)
        order = self.order or engine.default_order(protocol == "mutual", agents, self.shard)
        topic, framing, tally = self.topic, self.framing, self.tally
        if protocol == "dyad":
            if order != "synchronous" or tally:
                raise InputError("A dyad law runs in the synchronous order and has no debates to tally.")
            seen = fit["constant_data"].dataset["seen"].to_series()
            topic = topic or dyad_runs.topics(fit)[0]
            framing = framing or next((how for name, how in seen.index[seen] if name == topic), "plain")
            dyad_starts.require_seen(fit, topic, framing)
        elif topic or framing:
            raise InputError("--topic and --framing are for fits of dyads. A fit of debates has one statement.")
        elif tally is None:
            tally = agents <= _LARGEST_TALLIED and agents * self.sweeps < 2**31
        request = replace(self, protocol=protocol, order=order, topic=topic, framing=framing, tally=bool(tally))
        request.schedule().require_able(protocol == "mutual")
        return request

    def schedule(self) -> engine.Schedule:
        return engine.Schedule(self.sweeps, str(self.order), self.blocks, self.history, bool(self.tally), self.shard)


def simulate(
    fit: xr.DataTree,
    scenario: Scenario,
    asked: Request,
    what_if: WhatIf | None = None,
    validations: Sequence[xr.Dataset] = (),
) -> xr.Dataset:
    """A what-if is run a second time without its change, on the same random numbers."""
    request, what_if = asked.settled(fit, scenario.agents), what_if or WhatIf()
    run = _run(fit, scenario, request, what_if)
    changes = _changes(scenario, what_if)
    if changes:
        plain = replace(request, history=False, tally=False)
        baseline = _run(fit, replace(scenario, committed=None, mix=()), plain, WhatIf())
        run = run.assign(baseline_shares=baseline["shares"], difference=run["mean_opinion"] - baseline["mean_opinion"])
    run.attrs.update(
        law=fit.attrs["law"], fit_identity=fit.attrs["identity"], protocol=request.protocol, order=request.order
    )
    files.put(run, "scenario", scenario.describe())
    files.put(run, "what_if", changes)
    files.put(run, "validated", scope.validated(fit, validations))

    notices = scope.notices(scenario.describe(), request.sweeps, files.get(run, "validated"))
    if request.protocol != fit.attrs["protocol"]:
        notices.insert(0, "This is a what-if: the fit's opponents move, and this forecast drops their moves.")
    if what_if.others:
        notices.append("A population that mixes fits is an extrapolation: each was fitted among its own kind.")
    if request.topic and not asked.topic and len(dyad_runs.topics(fit)) > 1:
        notices.append(f"The topic is {request.topic}. --topic takes {', '.join(dyad_runs.topics(fit))}.")
    settings = {key: value for key, value in asdict(request).items() if key != "checkpoint"}
    inputs = {"fit": fit.attrs["identity"], "society": scenario.fingerprint}
    return files.stamp(run, "run", seed=request.seed, settings=settings, inputs=inputs, notices=notices)


def _changes(scenario: Scenario, what_if: WhatIf) -> list[str]:
    changes = ["a symmetric law"] * what_if.symmetric + [f"no {term} term" for term in what_if.without]
    if committed := scenario.committed:
        where = "on hubs" if committed.placement == "hubs" else "at random"
        changes.append(
            f"{100 * committed.share:.3g}% committed to {opinions_of(scenario.levels)[committed.opinion]}, {where}"
        )
    return changes + [f"{1 - scenario.mix[0]:.0%} following other fits" for _ in scenario.mix[:1]]


def _run(fit: xr.DataTree, scenario: Scenario, request: Request, what_if: WhatIf) -> xr.Dataset:
    rules: Tabulated | Discussed
    if request.protocol == "dyad":
        rules = fit_rules.of_dyads(fit, what_if, str(request.topic), str(request.framing), request.draws, request.seed)
    else:
        rules = fit_rules.of_debates(fit, what_if, request.protocol == "mutual", request.draws, request.seed)
    work = f"Simulating {request.draws:,} draws of {scenario.agents:,} agents"
    with progress.task(work, request.draws * request.sweeps) as advance:
        kept = engine.run(rules, scenario, request.schedule(), request.seed, advance, request.checkpoint)

    coords = {"draw": np.arange(request.draws), "sweep": np.arange(request.sweeps + 1), "group": list(GROUPS)}
    counts, values = coarse(kept.counts), opinions_of(rules.states)
    sizes = counts[0, 0].sum(axis=1)
    run = xr.Dataset(
        {
            "shares": (("draw", "sweep", "opinion"), (counts[:, :, 0] + counts[:, :, 1]) / scenario.agents),
            "group_shares": ((*coords, "opinion"), counts / np.where(sizes, sizes, np.nan).astype("float32")[:, None]),
            "group_agents": ("group", sizes),
            "mean_opinion": (
                ("draw", "sweep"),
                (kept.counts[:, :, 0] + kept.counts[:, :, 1]) @ values / scenario.agents,
            ),
        },
        coords | {"opinion": opinions_of(scenario.levels)},
    )
    run["group_shares"] = run["group_shares"].astype("float32")
    if kept.opinions is not None:
        history = values.astype(np.float32)[kept.opinions] if isinstance(rules, Discussed) else kept.opinions
        run["opinions"] = ("draw", "sweep", "agent"), history
        run = run if scenario.agent_names is None else run.assign_coords(agent=scenario.agent_names)
    if kept.tally is not None:
        labels = {"neighbourhood": NEIGHBOURHOODS, "discussant": OPINIONS, "opponent": OPINIONS, "step": list(STEPS)}
        tally = xr.DataArray(kept.tally, {"draw": coords["draw"], **labels})
        run["tally"] = tally if rules.aware else tally.isel(neighbourhood=0, drop=True)
    return run.merge(outcomes.of_run(run))
