"""A *roundtable*: an agent and two of its neighbours answer in turn, and each hears the answers before its own."""

from doxasim.protocols.exposures import Partners
from doxasim.protocols.protocol import Protocol

_ROLES = ("first", "second", "third")

ROUNDTABLE = Protocol("roundtable", _ROLES, movers=_ROLES, exposure=Partners(hears="earlier"))
