# isort: skip_file
from .collecting import (
    collect_debates as collect_debates,
    collect_dyads as collect_dyads,
    collect_forum as collect_forum,
    collect_game as collect_game,
    collect_network as collect_network,
    collect_view as collect_view,
)
from .comparing import contrast as contrast, robustness as robustness
from .data import import_data as import_data, transitions as transitions
from .deliberating import collect_group as collect_group
from .finetuning import finetune as finetune
from .fitting import calibrate as calibrate, compare as compare
from .forecasting import hysteresis as hysteresis, rerun as rerun, simulate as simulate, tipping as tipping
from .networks import network as network, to_networkx as to_networkx
from .objects import (
    LLM as LLM,
    AgentLaw as AgentLaw,
    Law as Law,
    Protocol as Protocol,
    Society as Society,
    Training as Training,
    load_law as load_law,
    show_progress as show_progress,
)
from .ready_fits import load as load, models as models
from .reporting import demo as demo, report as report
from .showing import plot as plot, table as table
from .studies import loop as loop, run as run, sweep as sweep
from .validating import crossval as crossval, validate as validate
