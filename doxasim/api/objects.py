"""The public names that other packages define."""

from doxasim.laws.own.definition import AgentLaw, load_law
from doxasim.laws.transition.own_rates import Law
from doxasim.llm.options import LLM
from doxasim.llm.tuning.settings import Training
from doxasim.progress import shown as show_progress
from doxasim.protocols import Protocol
from doxasim.society.options import Society

__all__ = ["LLM", "AgentLaw", "Law", "Protocol", "Society", "Training", "load_law", "show_progress"]
