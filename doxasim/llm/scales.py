"""The scale of a collection, from the options `scale` and `choices`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.records.importers.options import Options
from doxasim.records.protocols import Protocol
from doxasim.records.scale import Scale
from doxasim.society.options import SocietyOptions
from doxasim.society.scenario import Scenario

Words = str | Sequence[str] | None
_OF_GAMES, _OF_VIEWS = Scale.of_choices("A,B"), Scale(5, low=1)


class Scales(NamedTuple):
    written: Scale
    """The one that the user's options are on."""
    kept: Scale
    """The one that the data are on. As in an import, 1..7 becomes 0..6."""


def of(protocol: Protocol, scale: Words, choices: Words) -> Scales:
    if scale is not None and choices is not None:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    written = _OF_GAMES if protocol.is_game else _OF_VIEWS if protocol.reads else protocol.default_scale
    if scale is not None:
        written = Scale.parse(scale)
    if choices is not None:
        written = Scale.of_choices(choices)
    return Scales(*Options(scale=written).scales(protocol))


def of_debaters(protocol: Protocol, society: SocietyOptions, choices: Words) -> tuple[Scenario, list[Notice]]:
    """With `opinions`, a scale of as many points as the protocol's own only says how that file is written."""
    written, kept = of(protocol, society.scale, choices)
    if society.opinions is not None and society.scale is not None and written.size == protocol.default_scale.size:
        return society.scenario(protocol.default_scale)
    scenario, notices = replace(society, scale=None).scenario(written)
    return replace(scenario, scale=kept), notices


def of_answerers(protocol: Protocol, society: SocietyOptions, scale: Scale) -> tuple[Scenario, list[Notice]]:
    if society.traits is not None:
        raise InputError("Real agents are told who they are by --personas. Give the table there, and not as traits.")
    if protocol.is_game and (society.directed or society.weighted):
        raise InputError("The players of a real game meet along plain edges. Drop --directed and --weighted.")
    return replace(society, scale=None).scenario(scale, protocol)
