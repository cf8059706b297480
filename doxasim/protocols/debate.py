"""A *debate*: a discussant hears one opponent and decides once. In the mutual form, the opponent may then move too."""

from doxasim.protocols.protocol import Protocol, Usual

_ROLES = ("discussant", "opponent")
_PROMPTS = ("persona", "heard", "neighbours", "argue", "decide", "decide_lead")
_USUAL = Usual("debates", meetings="debates", law="transition", prompts=_PROMPTS)

STUBBORN = Protocol("stubborn", _ROLES, usual=_USUAL)
MUTUAL = Protocol("mutual", _ROLES, movers=_ROLES, usual=_USUAL)
