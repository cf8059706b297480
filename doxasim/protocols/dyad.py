"""A *dyad*: two agents discuss for several rounds, and are asked for their opinions after each."""

from doxasim.protocols.memories import Conversation
from doxasim.protocols.protocol import Protocol, Usual
from doxasim.protocols.timings import AtOnce
from doxasim.scales.scale import DYAD_SCALE

_ROLES = ("initiator", "responder")
_COLUMNS = ("discussion", "round", "role", "opinion")
_PROMPTS = ("persona", "heard", "monologue", "thinker", "opening", "answer", "probe", "probe_lead")
_USUAL = Usual("dyads", "discussion", "discussions", _COLUMNS, DYAD_SCALE, law="kernel", prompts=_PROMPTS)

DYAD = Protocol("dyad", _ROLES, movers=_ROLES, timing=AtOnce(), memory=Conversation(), usual=_USUAL)
