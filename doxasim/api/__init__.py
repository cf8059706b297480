"""The public interface: one function for each command.

Each returns xarray, takes a stored file or another function's result as input, and writes `output` if it is
given. Bad input raises `doxasim.InputError`. Notices go to the logger "doxasim" and stay with the result.
Wrap calls in `with api.show_progress():` to see progress.

JAX, Matplotlib and torch take seconds to load, so each function imports them only when it needs them.
"""

from doxasim.api.collecting import collect_debates, collect_dyads, collect_network
from doxasim.api.data import import_data, transitions
from doxasim.api.finetuning import finetune
from doxasim.api.fitting import calibrate, compare, crossval, validate
from doxasim.api.forecasting import Society, network, simulate, to_networkx
from doxasim.api.ready_fits import load, models
from doxasim.api.reporting import demo, report
from doxasim.api.studies import loop, run, sweep
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.llm.options import LLM
from doxasim.llm.tuning.settings import Training
from doxasim.progress import shown as show_progress
from doxasim.records.protocols import Protocol

__all__ = [
    "LLM",
    "AgentLaw",
    "Law",
    "Protocol",
    "Society",
    "Training",
    "calibrate",
    "collect_debates",
    "collect_dyads",
    "collect_network",
    "compare",
    "crossval",
    "demo",
    "finetune",
    "import_data",
    "load",
    "loop",
    "models",
    "network",
    "report",
    "run",
    "show_progress",
    "simulate",
    "sweep",
    "to_networkx",
    "transitions",
    "validate",
]
