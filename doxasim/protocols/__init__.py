"""The protocols of experiments. A new one gets a file beside this one, and a place in `BUILT_IN`."""

import json
from collections.abc import Mapping
from typing import Any

from doxasim.errors import require_choice
from doxasim.protocols.debate import MUTUAL, STUBBORN
from doxasim.protocols.dyad import DYAD
from doxasim.protocols.exposures import Partners
from doxasim.protocols.forum import FORUM
from doxasim.protocols.game import GAME
from doxasim.protocols.protocol import BUILT_IN, Protocol
from doxasim.protocols.roundtable import ROUNDTABLE
from doxasim.protocols.timings import ORDERS
from doxasim.protocols.view import VIEW

__all__ = [
    "BUILT_IN",
    "DEBATES",
    "DYAD",
    "FORUM",
    "GAME",
    "MUTUAL",
    "ORDERS",
    "ROUNDTABLE",
    "STUBBORN",
    "VIEW",
    "Protocol",
]

BUILT_IN.update({protocol.name: protocol for protocol in (STUBBORN, MUTUAL, DYAD, GAME, VIEW, FORUM, ROUNDTABLE)})
DEBATES = {protocol.name: protocol for protocol in (STUBBORN, MUTUAL)}


def named(protocol: str | Protocol, among: Mapping[str, Protocol] = BUILT_IN) -> Protocol:
    """Return the built-in protocol of this name. A protocol itself passes through."""
    if isinstance(protocol, Protocol):
        return protocol
    require_choice("protocol", protocol, among)
    return among[protocol]


def attributes(protocol: Protocol) -> dict[str, str]:
    """Return the attributes by which a stored result records its protocol."""
    roles = {"roles": protocol.roles, "movers": protocol.movers}
    heard = {"hears": protocol.exposure.hears} if isinstance(protocol.exposure, Partners) else {}
    return {"protocol": protocol.name, "roles": json.dumps(roles), **heard}


def from_result(result: Any) -> Protocol:
    """Return the protocol that a stored result records in its attributes."""
    attrs, name = result.attrs, result.attrs["protocol"]
    if name in BUILT_IN:
        if attrs.get("roles") in (None, attributes(BUILT_IN[name])["roles"]):
            return BUILT_IN[name]
        # A user's protocol may have been stored before a built-in one took its name.
        name = f"own {name}"
    return Protocol(name, **json.loads(attrs["roles"]), exposure=Partners(attrs.get("hears", "all")))
