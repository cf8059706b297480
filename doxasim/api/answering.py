"""The `collect_` functions whose agents only answer questions, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import xarray as xr

from doxasim import notices
from doxasim.api import collecting, inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.forecasting import Society
from doxasim.errors import InputError, require_count
from doxasim.forecast.options import WhatIf
from doxasim.llm import prompts, scales
from doxasim.llm.answering import choosing
from doxasim.llm.answering.situations import Terms
from doxasim.llm.job import Job
from doxasim.llm.options import LLM
from doxasim.llm.personas import Personas
from doxasim.protocols import GAME, VIEW, Protocol
from doxasim.records.files import PathLike
from doxasim.society.options import SocietyOptions

_MOST_SPREAD = 100_000


@named_when_wrong
def collect_game(
    llm: LLM,
    folder: PathLike,
    *,
    choices: str | Sequence[str] | None = None,
    statement: str | None = None,
    memory: int = 5,
    personas: Any = None,
    sweeps: int = 20,
    repeats: int = 1,
    committed: float | None = None,
    committed_opinion: int | str | None = None,
    committed_on: str = "random",
    situations: str | Sequence[str] = (),
    spread: int = 0,
    seed: int = 0,
    dry_run: bool = False,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Have real LLM agents play a game in which two partners gain by choosing alike.

    With `situations` or `spread`, no society is run: an agent is given a past, and is asked for its next choice.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, the same data as society tables, `transcripts.jsonl` and the journal of
            finished calls. The same call resumes there, and one with more `repeats` or `sweeps` extends the collection.
        choices: What the players choose from, by default "A,B". For ordered ones, give the key `scale` of `society`.
        statement: What the choice is about, if anything.
        memory: How many of its last meetings a player is shown.
        personas: As in `collect_view`.
        sweeps: The length of each run. A sweep has as many meetings as there are agents.
        repeats: The number of runs, or how often each situation is asked.
        committed: The share of agents who always give `committed_opinion`, and are never asked.
        committed_opinion: The opinion of the committed agents.
        committed_on: Which agents are committed: "random" ones, or "hubs", those with the most neighbours.
        situations: Pasts to ask for every persona. Each lists what the player said and heard, from its oldest meeting
            on, as in "A/B,B/B", or is "none".
        spread: How many pasts to draw, from unanimous to mixed, and to ask for every persona.
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model.
        **society: The agents, their network and their start. `Society` lists the keys.

    Returns:
        Data for `calibrate` and `validate`, as `import_data` gives them for society tables. The attributes `completed`
        and `failed` count meetings. A dry run returns only its estimate, in the attributes `meetings`, `calls`,
        `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> data = api.collect_game(llm, "games", choices="M,Q", memory=3, agents=24, repeats=5)
    """
    job = collecting.job_of(llm, folder, seed, dry_run, [personas, *inputs.of_society(society)], tables=True)
    what_if = WhatIf(committed=committed, committed_opinion=committed_opinion, committed_on=committed_on)
    asked = _Asked(GAME, prompts.of_game(statement), choices, memory, personas, repeats, what_if, society)
    data = asked.directly(job, situations, spread, seed) if situations or spread else asked.in_runs(job, sweeps)
    return collecting.told(data)


@named_when_wrong
def collect_view(
    llm: LLM,
    folder: PathLike,
    *,
    topic: str = "theseus",
    statement: str | None = None,
    choices: str | Sequence[str] | None = None,
    memory: int = 1,
    personas: Any = None,
    sweeps: int = 10,
    repeats: int = 1,
    committed: float | None = None,
    committed_opinion: int | str | None = None,
    committed_on: str = "random",
    unfollow: bool = False,
    situations: str | Sequence[str] = (),
    spread: int = 0,
    seed: int = 0,
    dry_run: bool = False,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Have real LLM agents read their neighbours' opinions, and answer, sweep by sweep.

    With `situations` or `spread`, no society is run: an agent is given an opinion and neighbours, and answers once.

    Args:
        llm: The model, and how to ask it.
        folder: Where to write `data.nc`, the same data as society tables, `transcripts.jsonl` and the journal of
            finished calls. The same call resumes there, and one with more `repeats` or `sweeps` extends the collection.
        topic: "theseus", "climate_change", "ai_dangers" or "wealth_distribution". With `statement`, a name for it.
        statement: Your own statement or question.
        choices: Unordered opinions. Ordered ones are the key `scale` of `society`, by default "1..5".
        memory: How many of its own last answers an agent is shown.
        personas: A CSV file or DataFrame with a persona in each row. An agent is told the column `description` or,
            without it, all of its row. The other columns are its traits in a fit. Rows go to the agents as those of
            `traits` in `Society` do.
        sweeps: The length of each run. In a sweep, every agent answers once.
        repeats: The number of runs, or how often each situation is asked.
        committed: The share of agents who always give `committed_opinion`, and are never asked.
        committed_opinion: The opinion of the committed agents.
        committed_on: Which agents are committed: "random" ones, or "hubs", those with the most neighbours.
        unfollow: Before each sweep, ask every agent of each neighbour whether it goes on following it. A stranger
            replaces one that is dropped.
        situations: Situations to ask for every persona. Each is the agent's opinion, after any earlier ones, and
            then how many neighbours hold each opinion, as in "2:0,1,0,4,0".
        spread: How many situations to draw, with 1 to 50 neighbours and a random persona each.
        seed: The seed from which each call's own seed is made.
        dry_run: Only estimate the cost, and call no model.
        **society: The agents, their network and their first opinions. `Society` lists the keys.

    Returns:
        Data for `calibrate` and `validate`, as `import_data` gives them for society tables. The attributes `completed`
        and `failed` count meetings. A dry run returns only its estimate, in the attributes `meetings`, `calls`,
        `written_tokens`, `written_tokens_without_thinking` and `prompt_tokens`.

    Example:
        >>> llm = api.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", orders="listed,reversed")
        >>> data = api.collect_view(llm, "views", agents=30, family="small-world", start=[1, 1, 1, 1, 1], repeats=4)
    """
    job = collecting.job_of(llm, folder, seed, dry_run, [personas, *inputs.of_society(society)], tables=True)
    what_if = WhatIf(committed=committed, committed_opinion=committed_opinion, committed_on=committed_on)
    subject = prompts.topic(topic, statement, None)
    asked = _Asked(VIEW, subject, choices, memory, personas, repeats, what_if, society, unfollow)
    data = asked.directly(job, situations, spread, seed) if situations or spread else asked.in_runs(job, sweeps)
    return collecting.told(data)


@dataclass(frozen=True)
class _Asked:
    protocol: Protocol
    topic: prompts.Topic
    choices: scales.Words
    memory: int
    personas: Any
    repeats: int
    what_if: WhatIf
    society: Mapping[str, Any]
    unfollow: bool = False

    def in_runs(self, job: Job, sweeps: int) -> xr.Dataset:
        scale = scales.chosen(self.protocol, self.society.get("scale"), self.choices)
        scenario, file_notices = scales.of_answerers(self.protocol, SocietyOptions.of(self.society), scale)
        notices.log(file_notices)
        personas = Personas.read(self.personas, scenario.agents, scenario.agent_names)
        terms = Terms.of(self.protocol, self.topic, scale, self.memory, personas)
        scenarios = [self.what_if.applied_to(scenario)] * require_count("repeats", self.repeats, most=10**6)
        return job.answering(self.protocol, self.topic, terms, scenarios, sweeps, self.unfollow)

    def directly(self, job: Job, situations: str | Sequence[str], spread: int, seed: int) -> xr.Dataset:
        of_runs = dict(self.society, scale=None, committed=self.what_if.committed, unfollow=self.unfollow)
        if given := [key for key, value in of_runs.items() if _is_given(value)]:
            raise InputError(f"Situations are asked outside any society, so drop --{given[0].replace('_', '-')}.")
        scale = scales.chosen(self.protocol, self.society.get("scale"), self.choices)
        terms = Terms.of(self.protocol, self.topic, scale, self.memory, Personas.read(self.personas))
        texts = [situations] if isinstance(situations, str) else situations
        chosen = choosing.for_each_persona([choosing.written(text, self.protocol, terms) for text in texts], terms)
        drawn = choosing.spread(require_count("spread", spread, 0, _MOST_SPREAD), self.protocol, terms, seed)
        chosen += choosing.for_each_persona(drawn, terms) if self.protocol.is_game else drawn
        return job.situations(self.protocol, self.topic, terms, list(dict.fromkeys(chosen)), self.repeats)


def _is_given(value: Any) -> bool:
    return bool(value) if isinstance(value, bool | dict) else value is not None
