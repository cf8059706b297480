"""The scale of a collection, from the options `scale` and `choices`."""

from collections.abc import Sequence
from dataclasses import replace

from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.scales.scale import Scale
from doxasim.society.options import SocietyOptions
from doxasim.society.scenario import Scenario

Words = str | Sequence[str] | None
_OF_GAMES, _OF_VIEWS = Scale.of_choices("A,B"), Scale(5, low=1)


def chosen(protocol: Protocol, scale: Words, choices: Words) -> Scale:
    if scale is not None and choices is not None:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    if scale is not None:
        return Scale.parse(scale)
    if choices is not None:
        return Scale.of_choices(choices)
    return _OF_GAMES if protocol.is_game else _OF_VIEWS if protocol.reads else protocol.default_scale


def of_debaters(protocol: Protocol, society: SocietyOptions, choices: Words) -> tuple[Scenario, list[Notice]]:
    scale = chosen(protocol, society.scale, choices)
    if protocol.has_rounds and not (scale.ordered and scale.size == protocol.default_scale.size):
        raise InputError(f"Dyads need an ordered scale of five points, not {scale}. For others, use debates.")
    return replace(society, scale=None).scenario(scale)


def of_answerers(protocol: Protocol, society: SocietyOptions, scale: Scale) -> tuple[Scenario, list[Notice]]:
    if society.traits is not None:
        raise InputError("Real agents are told who they are by --personas. Give the table there, and not as traits.")
    if protocol.is_game and (society.directed or society.weighted):
        raise InputError("The players of a real game meet along plain edges. Drop --directed and --weighted.")
    return replace(society, scale=None).scenario(scale, protocol)
