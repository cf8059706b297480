"""The `collect_` functions whose agents write messages, which `doxasim.api` exports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import xarray as xr

from doxasim import notices, protocols
from doxasim.api import inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.forecasting import Society
from doxasim.errors import InputError
from doxasim.llm import journal, prompts, scales, transcripts
from doxasim.llm.job import Job
from doxasim.llm.options import LLM
from doxasim.llm.personas import Personas
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import SocietyOptions


@named_when_wrong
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
    """Have pairs of real LLM agents discuss a statement, and measure both opinions after each round.

    Each agent starts from an assigned stance, from -2 (strongly disagree) to 2 (strongly agree). All 25 pairs of
    stances discuss each topic in two *framings*: the plain statement and its negation. The model is also asked for its
    opinion with no stance assigned, which is its *topic prior*.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            an unfinished collection there, and a call with more `repeats` extends it.
        topics: One or more of "climate_change", "ai_dangers", "wealth_distribution" and "theseus". With `statement`,
            one name for it.
        statement: Your own statement for the agents to agree or disagree with.
        negation: The negation of your statement. Without it, only the plain framing is collected.
        repeats: The number of discussions for each pair of stances, topic and framing.
        rounds: The number of rounds in a discussion. In a round, each agent writes one message.
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model.

    Returns:
        Data for `calibrate`. `opinion` (discussion, round, role) is each agent's mean answer, where round 0 is before
        the discussion. `answers` holds the probabilities of the five answers, and `prior_answers` the topic priors.
        The attributes `completed` and `failed` count meetings. A dry run returns only its estimate, in the attributes
        `meetings`, `calls`, `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> data = api.collect_dyads(llm, "dyads", topics="ai_dangers", repeats=2, rounds=3)
    """
    names = [topics] if isinstance(topics, str) else list(dict.fromkeys(topics))
    if statement is not None and len(names) > 1:
        raise InputError("--statement is one topic, so give one --topic as its name.")
    chosen = [prompts.topic(name, statement, negation) for name in names]
    return told(job_of(llm, folder, seed, dry_run, []).dyads(chosen, repeats, rounds))


@named_when_wrong
def collect_debates(
    llm: LLM,
    folder: PathLike,
    *,
    topic: str = "theseus",
    statement: str | None = None,
    cells: Sequence[Sequence[float | str]] = (),
    repeats: int = 20,
    protocol: str = "mutual",
    neighbours: Sequence[float] | None = None,
    scale: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    personas: Any = None,
    seed: int = 0,
    dry_run: bool = False,
) -> xr.Dataset:
    """Have real LLM agents hold single debates from chosen opinions, outside any society.

    By default, opinions run from 0 (strongly disagree) to 6 (strongly agree).

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            an unfinished collection there, and a call with more `repeats` extends it.
        topic: "theseus", "climate_change", "ai_dangers" or "wealth_distribution". With `statement`, a name for it.
        statement: Your own statement for the agents to agree or disagree with.
        cells: The pairs (discussant's opinion, opponent's opinion) to debate. By default, all unequal pairs.
        repeats: The number of debates for each pair.
        protocol: "mutual", where the opponent may move after the discussant rejects, or "stubborn", where it never
            does.
        neighbours: A count for each opinion. The discussant is told that its neighbours hold opinions in these
            proportions. By default it is told nothing of neighbours.
        scale: Ordered opinions: a range of agreement such as "1..5", or words such as "against,unsure,for".
        choices: Unordered opinions, such as "bus,train,car".
        personas: A CSV file or DataFrame with a persona in each row, from which each debater is drawn. An agent is
            told the column `description` or, without it, all of its row.
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model.

    Returns:
        Data for `calibrate`. Along the dimension `debate` lie `debate_discussant_opinion`, `debate_opponent_opinion`,
        `debate_discussant_step`, `debate_opponent_step` and the model's `debate_probabilities` of each decision.
        The attributes `completed` and `failed` count meetings. A dry run returns only its estimate, in the attributes
        `meetings`, `calls`, `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> data = api.collect_debates(llm, "debates", cells=[(2, 5), (5, 2)], repeats=10)
    """
    job = job_of(llm, folder, seed, dry_run, [personas])
    subject, chosen_protocol = prompts.topic(topic, statement, None), protocols.named(protocol, protocols.DEBATES)
    on = scales.chosen(chosen_protocol, scale, choices)
    return told(job.debates(subject, cells, repeats, chosen_protocol, neighbours, on, Personas.read(personas)))


@named_when_wrong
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
    choices: str | Sequence[str] | None = None,
    personas: Any = None,
    seed: int = 0,
    dry_run: bool = False,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Run whole societies of real LLM agents, sweep by sweep.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, `transcripts.jsonl` and the journal of finished calls. The same call resumes
            an unfinished collection there, and a call with more `repeats` extends it.
        topic: "theseus", "climate_change", "ai_dangers" or "wealth_distribution". With `statement`, a name for it.
        statement: Your own statement for the agents to agree or disagree with.
        sweeps: The length of each run. In a sweep, every agent meets one random neighbour.
        repeats: The number of runs. A generated network is made anew for each.
        protocol: "mutual" or "stubborn" for debates, or "dyad" for discussions on five points, by default -2..2.
        aware: Tell each discussant which opinions its neighbours hold. This is for debates only.
        rounds: The number of rounds in each discussion, under the dyad protocol.
        choices: For debates, unordered opinions. Ordered ones are the key `scale` of `society`, by default 0..6.
        personas: For debates, as in `collect_view`.
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model.
        **society: The agents, their network and their first opinions. `Society` lists the keys.

    Returns:
        Data for `calibrate` and `validate`, with the meetings as `collect_debates` or `collect_dyads` gives them.
        `society_opinions` (society, state, agent) holds every opinion at the start and after each sweep. On a network,
        `society_edges` and `society_groups` hold each run's graph.
        The attributes `completed` and `failed` count meetings. A dry run returns only its estimate, in the attributes
        `meetings`, `calls`, `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> cost = api.collect_network(llm, "runs", agents=100, homophily=0.5, repeats=5, dry_run=True)
        >>> cost.attrs["calls"]
    """
    job = job_of(llm, folder, seed, dry_run, [personas, *inputs.of_society(society)])
    subject, chosen_protocol = prompts.topic(topic, statement, None), protocols.named(protocol)
    if chosen_protocol.is_game or chosen_protocol.reads:
        raise InputError(f"The {protocol} protocol has a command of its own: `collect {protocol}`.")
    scenario, file_notices = scales.of_debaters(chosen_protocol, SocietyOptions.of(society), choices)
    notices.log(file_notices)
    cast = Personas.read(personas, scenario.agents, scenario.agent_names)
    return told(job.network(subject, scenario, repeats, sweeps, chosen_protocol, aware, rounds, cast))


def job_of(llm: LLM, folder: PathLike, seed: int, dry_run: bool, read: Sequence[object], tables: bool = False) -> Job:
    """`read` are its inputs beside the model's, and `tables` says whether it writes society tables."""
    names = journal.FILES + journal.TABLES if tables else journal.FILES
    files.require_apart([Path(folder) / name for name in names], [*inputs.of_llm(llm), *read])
    return Job(llm, folder, seed, dry_run)


def told(data: xr.Dataset) -> xr.Dataset:
    notices.log(transcripts.failures(data))
    return data
