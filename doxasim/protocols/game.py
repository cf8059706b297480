"""A *game*: a random agent meets a neighbour, and both say a word at once, from the memory of their last meetings."""

from doxasim.protocols.exposures import Partners
from doxasim.protocols.memories import Exchanges
from doxasim.protocols.protocol import Protocol, Usual
from doxasim.protocols.timings import InTurn

_COLUMNS = ("run", "step", "agent", "partner", "opinion", "partner_opinion")
_PROMPTS = ("game", "game_subject", "game_round", "game_first", "answer_lead", "traits")

GAME = Protocol(
    "game",
    roles=("agent", "partner"),
    movers=("agent", "partner"),
    exposure=Partners(hears="afterwards"),
    timing=InTurn(each_calls_once=False),
    memory=Exchanges(usual_length=5),
    usual=Usual("games", columns=_COLUMNS, law="memory", prompts=_PROMPTS),
)
