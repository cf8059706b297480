"""The one table of laws. A new law gets a folder beside this file, and a line in `LAWS`."""

import xarray as xr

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
from doxasim.records import files, ready

# The first law that takes a kind of data is the default for it.
LAWS: dict[str, Law] = {
    law.name: law for law in (Transition(), Influence(), Kernel(), Memory(), Response(), *CLASSICAL)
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


def for_data(choice: Choice | None, data: xr.Dataset) -> Law:
    """The chosen law, if it suits the data, or else the default for them."""
    kind = data.attrs["kind"]
    suited = [name for name, law in LAWS.items() if kind in law.kinds]
    needed = f"one of {', '.join(suited)}, or a law of your own, an `api.AgentLaw`"
    # A classical law is a rival, and never the default.
    if not choice and LAWS[suited[0]] in CLASSICAL:
        raise InputError(f"No law is the default for the {data.attrs['protocol']} protocol. These data need {needed}.")
    law = named(choice or suited[0])
    if kind not in law.kinds:
        held = f"{kind} under the {data.attrs['protocol']} protocol" if "protocol" in data.attrs else kind
        raise InputError(
            f"The {law.name} law is for {' or '.join(law.kinds)}, but these data are {held}. They need {needed}."
        )
    return law


def open_fit(source: files.PathLike | xr.DataTree | Fit) -> Fit:
    """From a file, a ready fit's name, or what `calibrate` returned."""
    if isinstance(source, Fit):
        return source
    tree = files.load(ready.locate(source), "fit")
    if tree.attrs["law"] not in _STORED_AS:
        raise InputError(f"This fit is of the {tree.attrs['law']} law, which this doxasim lacks. Upgrade doxasim.")
    return Fit(tree, _STORED_AS[tree.attrs["law"]].of_fit(tree))
