"""A *view*: all agents at once read the opinions of those that they listen to, and answer."""

from doxasim.protocols.exposures import Neighbours
from doxasim.protocols.protocol import Protocol, Usual
from doxasim.protocols.timings import ORDERS, AtOnce

_PROMPTS = ("view", "view_past", "view_heard", "view_count", "view_alone", "unfollow", "answer_lead", "traits")

VIEW = Protocol(
    "view",
    roles=("listener", "speaker"),
    exposure=Neighbours(),
    timing=AtOnce(ORDERS),
    usual=Usual("views", meetings="answers", columns=("run", "sweep", "agent", "opinion"), prompts=_PROMPTS),
)
