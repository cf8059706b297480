"""The one table of laws. A new law gets a folder beside this file, and a line in `LAWS`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import xarray as xr

from doxasim.calibrate import failures
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.errors import InputError, require_choice
from doxasim.laws.classical.law import LAWS as CLASSICAL
from doxasim.laws.influence.law import Influence
from doxasim.laws.kernel.law import Kernel
from doxasim.laws.memory.law import Memory
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.own.law import Own
from doxasim.laws.response.law import Response
from doxasim.laws.transition import own_rates
from doxasim.laws.transition.law import OwnRates, Transition
from doxasim.notices import Notice
from doxasim.records import files, ready

# The default is the first law that takes the kind of data and has the options that were given.
LAWS: dict[str, Law] = {
    law.name: law for law in (Transition(), Kernel(), Influence(), Memory(), Response(), *CLASSICAL)
}
_STORED_AS = LAWS | {Own.name: Own(None)}

Choice = str | own_rates.Law | AgentLaw


def named(choice: Choice) -> Law:
    if isinstance(choice, own_rates.Law):
        return OwnRates(choice)
    if isinstance(choice, AgentLaw):
        return Own(choice)
    require_choice("law", choice, LAWS)
    return LAWS[choice]


def for_data(choice: Choice | None, data: xr.Dataset, options: Mapping[str, Any] = MappingProxyType({})) -> Law:
    """Return the chosen law, if it suits the data, or else the default for them and for these options of a fit."""
    kind = data.attrs["kind"]
    suited = [name for name, law in LAWS.items() if kind in law.kinds]
    needed = f"one of {', '.join(suited)}, or a law of your own, an `api.AgentLaw`"
    # A classical law is a rival, and never the default.
    defaults = [name for name in suited if LAWS[name] not in CLASSICAL]
    if not choice and not defaults:
        raise InputError(f"No law is the default for the {data.attrs['protocol']} protocol. These data need {needed}.")
    law = named(choice or next((name for name in defaults if _has_options(LAWS[name], options)), defaults[0]))
    if kind not in law.kinds:
        held = f"{kind} under the {data.attrs['protocol']} protocol" if "protocol" in data.attrs else kind
        raise InputError(
            f"The {law.name} law is for {' or '.join(law.kinds)}, but these data are {held}. They need {needed}."
        )
    return law


def _has_options(law: Law, options: Mapping[str, Any]) -> bool:
    """Say whether the law has each kind of option that was given. Its recipe checks their values."""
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
    if tree.attrs["law"] not in _STORED_AS:
        raise InputError(f"This fit is of the {tree.attrs['law']} law, which this doxasim lacks. Upgrade doxasim.")
    law = _STORED_AS[tree.attrs["law"]].of_fit(tree)
    if failure := failures.in_fit(tree):
        tree = tree.copy()
        files.put_notices(tree, [Notice("sampler-failed", failures.explain(failure, law)), *files.notices_of(tree)])
    return Fit(tree, law)
