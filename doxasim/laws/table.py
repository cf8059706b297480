"""The one table of laws. A new law gets a folder beside this file, and a line in `LAWS`."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import xarray as xr

from doxasim.calibrate import failures
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.errors import InputError, require_choice
from doxasim.laws.classical import LAWS as CLASSICAL
from doxasim.laws.conformity.law import Conformity
from doxasim.laws.deliberation.law import Deliberation
from doxasim.laws.influence.law import Influence
from doxasim.laws.kernel.law import Kernel
from doxasim.laws.memory.law import Memory
from doxasim.laws.own.definition import AgentLaw, load_law, source_of
from doxasim.laws.own.law import Own
from doxasim.laws.response import hidden_types
from doxasim.laws.response.fitting import traits_that_matter
from doxasim.laws.response.law import Response
from doxasim.laws.slider.law import Slider
from doxasim.laws.transition import own_rates
from doxasim.laws.transition.law import OwnRates, Transition
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import files, ready
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import ANSWERS

LAWS: dict[str, Law] = {
    law.name: law
    for law in (
        Transition(),
        Kernel(),
        Influence(),
        Memory(),
        Response(),
        Conformity(),
        Deliberation(),
        Slider(),
        *CLASSICAL,
    )
}
_NO_OPTIONS: Mapping[str, Any] = MappingProxyType({})

Choice = str | own_rates.Law | AgentLaw


def named(choice: Choice) -> Law:
    """Return the built-in law of this name, or a user's law, which may be given as FILE.py:NAME."""
    if isinstance(choice, str) and ":" not in choice and not choice.endswith(".py"):
        require_choice("law", choice, LAWS)
        return LAWS[choice]
    defined = load_law(choice) if isinstance(choice, str) else choice
    law = Own(defined) if isinstance(defined, AgentLaw) else OwnRates(defined)
    law.source = source_of(choice)
    return law


def for_protocol(choice: Choice | None, protocol: Protocol, options: Mapping[str, Any] = _NO_OPTIONS) -> Law:
    """Return the chosen law, if it suits the protocol, or else the protocol's usual law.

    If that lacks one of the options of a fit, it is the first other law that has them. A classical law is a rival, and
    never the default.
    """
    suited = [name for name, law in LAWS.items() if not law.unmet_need(protocol)]
    defaults = [name for name in (protocol.usual.law, *suited) if LAWS[name] not in CLASSICAL]
    law = named(choice or next((name for name in defaults if _has_options(LAWS[name], options)), defaults[0]))
    if need := law.unmet_need(protocol):
        raise InputError(
            f"The {law.name} law needs {need}, and so does not suit the {protocol.name} protocol. "
            f"Take one of {', '.join(suited)}, or a law of your own, an `api.AgentLaw`."
        )
    return law


def for_data(
    choice: Choice | None,
    data: Experiment,
    options: Mapping[str, Any] = _NO_OPTIONS,
    training: Callable[[Experiment], Experiment] = lambda data: data,
) -> Law:
    """Return the law for these data. By default, agents who differ by traits or hidden types get the response law.

    That is tested on the part of the data that `training` returns, so that held-out answers have no say in it.
    """
    if data.scale == ANSWERS:
        return for_protocol(choice or Deliberation.name, data.protocol)
    if data.scale.is_slider and not choice and _has_options(LAWS[Slider.name], options):
        return LAWS[Slider.name]
    law = for_protocol(choice, data.protocol, options)
    if choice or isinstance(law, Response) or not _has_options(Response(), options):
        return law
    if any(run.answers is None or run.is_sampled for run in data.runs):
        return law
    if not any(run.roster and run.roster.traits.size for run in data.runs):
        text = f"Agents differ by a hidden type, so this is the response law, and not the usual {law.name} law."
        return law if hidden_types.chances(training(data)) is None else Response(Notice("law-for-traits", text))
    traits = " and ".join(traits_that_matter(training(data)))
    text = f"Agents answer differently by {traits}, so this is the response law, and not the usual {law.name} law."
    return Response(Notice("law-for-traits", text)) if traits else law


def _has_options(law: Law, options: Mapping[str, Any]) -> bool:
    """Say whether the law supports each kind of option that was given. Its recipe checks their values."""
    has = {"priors": law.default_priors, "by_level": law.has_levels, "pointwise": law.has_pointwise}
    has_variant = options.get("variant") in (None, "full") or len(law.variants) > 1
    return has_variant and all(has[name] for name in has if options.get(name))


def open_fit(source: files.PathLike | xr.DataTree | Fit) -> Fit:
    """Open a fit to forecast with, from a file, a ready fit's name, or what `calibrate` returned."""
    if isinstance(source, Fit):
        return source
    fit = read_fit(source)
    failures.require_none(fit.tree, fit.law)
    return fit


def read_fit(source: files.PathLike | xr.DataTree) -> Fit:
    """Open a fit only to show it. Unlike `open_fit`, this takes a stored one whose sampler failed, and says so."""
    tree = files.load(ready.locate(source), "fit")
    law = Own.from_fit(tree) if tree.attrs["law"] == Own.name else LAWS.get(tree.attrs["law"])
    if law is None:
        raise InputError(f"This fit is of the {tree.attrs['law']} law, which this doxasim lacks. Upgrade doxasim.")
    if failure := failures.in_fit(tree):
        tree = tree.copy()
        files.put_notices(tree, [Notice("sampler-failed", failures.explain(failure, law)), *files.notices_of(tree)])
    return Fit(tree, law)
