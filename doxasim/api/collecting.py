"""The three `collect` commands as functions, which `doxasim.api` exports.

Each writes `data.nc` and `transcripts.jsonl` into `folder` and returns the data. The same call resumes a
collection, and more `repeats` extend it. With `dry_run`, the result's attributes state the cost instead.
"""

from collections.abc import Sequence
from typing import Unpack

import xarray as xr

from doxasim import notices
from doxasim.api.forecasting import Society
from doxasim.errors import InputError
from doxasim.llm import prompts
from doxasim.llm.job import Job
from doxasim.llm.options import LLM
from doxasim.records import protocols
from doxasim.records.files import PathLike
from doxasim.society.options import SocietyOptions


def collect_dyads(
    llm: LLM,
    folder: PathLike,
    *,
    topics: str | Sequence[str] = "climate_change",
    statement: str | None = None,
    negation: str | None = None,
    repeats: int = 25,
    rounds: int = 5,
    seed: int = 0,
    dry_run: bool = False,
) -> xr.Dataset:
    """Two-agent discussions of all 25 stance pairs in both framings, and the topic priors."""
    names = [topics] if isinstance(topics, str) else list(dict.fromkeys(topics))
    if statement is not None and len(names) > 1:
        raise InputError("--statement is one topic, so give one --topic as its name.")
    chosen = [prompts.topic(name, statement, negation) for name in names]
    return Job(llm, folder, seed, dry_run).dyads(chosen, repeats, rounds)


def collect_debates(
    llm: LLM,
    folder: PathLike,
    *,
    topic: str = "theseus",
    statement: str | None = None,
    cells: Sequence[Sequence[float]] = (),
    repeats: int = 20,
    protocol: str = "mutual",
    neighbours: Sequence[float] | None = None,
    seed: int = 0,
    dry_run: bool = False,
) -> xr.Dataset:
    """Debates in the given (discussant, opponent) cells, by default all 42 unequal ones."""
    job = Job(llm, folder, seed, dry_run)
    return job.debates(
        prompts.topic(topic, statement, None), cells, repeats, protocols.named(protocol, protocols.DEBATES), neighbours
    )


def collect_network(
    llm: LLM,
    folder: PathLike,
    *,
    topic: str = "theseus",
    statement: str | None = None,
    sweeps: int = 30,
    repeats: int = 1,
    protocol: str = "mutual",
    aware: bool = False,
    rounds: int = 5,
    seed: int = 0,
    dry_run: bool = False,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Societies of LLM agents, as `Society` describes them, under the mutual, stubborn or dyad protocol."""
    job, chosen = Job(llm, folder, seed, dry_run), prompts.topic(topic, statement, None)
    how = protocols.named(protocol)
    scenario, of_files = SocietyOptions.of(society).scenario(how.default_scale)
    notices.log(of_files)
    return job.network(chosen, scenario, repeats, sweeps, how, aware, rounds)
