"""The public interface: one function for each command.

Each returns xarray, takes a stored file or another function's result as input, and writes `output` if it is
given. Bad input raises `doxasim.InputError`. Notices go to the logger "doxasim" and stay with the result.
Wrap calls in `with api.show_progress():` to see progress.

JAX, Matplotlib and torch take seconds to load, so each function imports them only when it needs them.
"""

from doxasim.calibrate.own_law import Law
from doxasim.llm.options import LLM
from doxasim.llm.tuning.settings import Training
from doxasim.progress import shown as show_progress
from doxasim.study.collect import collect_debates, collect_dyads, collect_network
from doxasim.study.data import import_data, transitions
from doxasim.study.finetuning import finetune
from doxasim.study.fitting import calibrate, compare, crossval, validate
from doxasim.study.forecasting import network, simulate, to_networkx
from doxasim.study.ready import load, models
from doxasim.study.reporting import demo, report
from doxasim.study.society import Society
from doxasim.study.studies import loop, run, sweep

__all__ = [
    "LLM",
    "Law",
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
