"""The fits that ship with the package, and the published data that each was fitted to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from doxasim.errors import InputError, require_choice
from doxasim.records import files
from doxasim.records.files import PathLike

FOLDER = Path(__file__).parents[1] / "ready"


@dataclass(frozen=True)
class Publication:
    """A published data set, the law that is fitted to it, and what the fits' validation holds out."""

    credit: str
    law: str
    held_out: str
    holdout: float | None = None
    holdout_where: dict[str, Any] = field(default_factory=dict)
    fitted_where: dict[str, Any] = field(default_factory=dict)
    """If given, the ready fit itself sees only these runs, and is validated on all the others."""
    choices: str | None = None
    scale: str | None = None
    holdout_after: int | None = None
    kept_draws: int = 400


@dataclass(frozen=True)
class Source:
    """The file or folder of a publication that one ready fit is made from, and the runs of it that are used."""

    publication: Publication
    path: str
    where: dict[str, Any] = field(default_factory=dict)
    sweeps: int | None = None
    """How many sweeps the fit's validation scores, if not all."""


_CAU = Publication(
    "Cau et al. 2026, doi:10.5281/zenodo.22938433, CC BY 4.0",
    "transition",
    "at homophily 0.25 and 0.75",
    holdout_where={"homophily": [0.25, 0.75]},
)
_BROCKERS = Publication(
    "Brockers, Ehrlich and Priesemann 2025, github.com/Priesemann-Group/llm_opinion_dynamics, BSD-3-Clause",
    "kernel",
    "in the last fifth of the repeats",
    holdout=0.2,
)
_ASHERY = Publication(
    "Ashery, Aiello and Baronchelli 2025, github.com/Ariel-Flint-Ashery/AI-norms, MIT",
    "memory",
    "where there are more agents, or committed ones",
    fitted_where={"experiment": "baseline", "agents": 24},
    choices="M,Q",
)
_SAVCISENS = Publication(
    "Savcisens, Dies, Maynard and Eliassi-Rad 2026, github.com/carlomarxdk/coevolve-sim, MIT",
    "response",
    "on graphs 4 and 5",
    holdout_where={"graph": [4, 5]},
    scale="incorrect,neither,correct",
    kept_draws=100,
)
_PIAO = Publication(
    "Piao et al. 2025, github.com/tsinghua-fib-lab/LLM_for_Polarization, MIT",
    "response",
    "after sweep 10",
    scale="-2..2",
    holdout_after=10,
    kept_draws=250,
)
_GAMES, _M_OR_Q = "ashery2025", {"choices": "M_Q", "memory": 5}
_COUNTS = "opinion_proba_results.json"
SOURCES = {
    "llama3.1": Source(_CAU, _COUNTS, {"model": "llama3.1", "aware": False}),
    "llama3.1-aware": Source(_CAU, _COUNTS, {"model": "llama3.1", "aware": True}),
    "gemma3-aware": Source(_CAU, _COUNTS, {"model": "gemma3:4b", "aware": True}),
    "gpt-4o-mini": Source(_BROCKERS, "raw/gpt_4o_mini"),
    "mixtral-8x7b": Source(_BROCKERS, "raw/mixtral_8x7b"),
    "dolphin-mixtral": Source(_BROCKERS, "raw/dolphin_mixtral"),
    "llama2-70b": Source(_ASHERY, _GAMES, _M_OR_Q | {"model": "llama2-70b"}, sweeps=20),
    "llama3-70b": Source(_ASHERY, _GAMES, _M_OR_Q | {"model": "llama3-70b", "agents": [24, 200]}, sweeps=10),
    "llama3.1-70b": Source(_ASHERY, _GAMES, _M_OR_Q | {"model": "llama3.1-70b"}, sweeps=20),
    "specialists": Source(_SAVCISENS, "savcisens2026", {"graph": [0, 1, 2, 3, 4, 5]}),
    "gun-control": Source(_PIAO, "piao2026", {"topic": "gun_control"}),
}


def locate(source: PathLike | files.Stored) -> PathLike | files.Stored:
    """Return the file of the ready fit with this name. A result, or a user's file of that name, passes through."""
    if isinstance(source, files.Stored) or Path(source).is_file():
        return source
    if Path(source).suffix == ".nc":
        raise InputError(f"There is no file {source}.")
    require_choice("file or ready fit", str(source), SOURCES)
    return FOLDER / f"{source}.nc"
