"""Real groups that deliberate on questions: all answer alone, and then again after hearing the others, in rounds."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from doxasim import progress
from doxasim.errors import BackendError, InputError
from doxasim.importers import dispatch
from doxasim.importers.options import Options
from doxasim.importers.questions import plain
from doxasim.llm import costs
from doxasim.llm.agents import Agent, Setting
from doxasim.llm.calls import Call, Conversation, Reply, together
from doxasim.llm.collector import Collector
from doxasim.llm.menu import Menu
from doxasim.llm.questions import Question
from doxasim.llm.runner import Runner
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Scenario

TABLES = ("opinions.csv", "edges.csv")
PROMPTS = tuple(
    f"question{end}" for end in ("", "_options", "_past", "_heard", "_said", "_argue", "_defend", "_ask", "_free")
)


class Turn(NamedTuple):
    """What one agent says in one round. The answer is empty if it could not be read."""

    answer: str
    argument: str = ""
    chances: Mapping[str, float] = {}


@dataclass(frozen=True)
class Groups:
    """The design of a collection of deliberations."""

    questions: Sequence[Question]
    scenario: Scenario
    """Its scale is right and wrong, and its committed agents are stubborn."""
    rounds: int
    repeats: int
    arguments: bool
    seed: int

    def conversations(self, settings: Sequence[Setting]) -> list[Conversation[pd.DataFrame]]:
        """Return the deliberation of each question and repeat. The agents take the models' `settings` in turn."""
        return [self._deliberate(one, repeat, settings) for repeat in range(self.repeats) for one in self.questions]

    def _deliberate(self, question: Question, repeat: int, settings: Sequence[Setting]) -> Conversation[pd.DataFrame]:
        """Hold all rounds on one question, and return a row for each answer with the speakers whom it heard."""
        name, agents = f"{question.name}/{repeat}" if repeat else question.name, range(self.scenario.agents)
        network, _, opinions, kind = self.scenario.realise(settings[0].rng(f"{name}/society"))
        stubborn = [] if kind is None else np.flatnonzero(kind >= COMMITTED).tolist()
        hears = [[other for other in agents if other != agent] for agent in agents]
        if network is not None:
            hears = [network.neighbours[network.offsets[x] : network.offsets[x + 1]].tolist() for x in agents]
        course, held = list[dict[int, Turn]](), dict[int, Turn]()
        for number in range(self.rounds + 1):
            speakers = {x: Agent(f"{name}/{number}/{x}", question.text, settings[x % len(settings)]) for x in agents}
            free = [agent for agent in agents if agent not in stubborn]
            heard = {agent: [held[other] for other in hears[agent] if other in held] for agent in free}
            turns = yield from together(self._turn(speakers[x], question, held.get(x), heard[x]) for x in free)
            if not number:
                fixed = {x: question.truth if opinions[x] == 0 else _lure(question, turns) for x in stubborn}
                defended = yield from together(self._defence(speakers[x], question, fixed[x]) for x in stubborn)
            course.append(dict(zip([*free, *stubborn], [*turns, *defended], strict=True)))
            held |= {agent: turn for agent, turn in course[-1].items() if turn.answer}
        rows = [
            {"run": name, "sweep": number, "agent": agent, "opinion": turn.answer, "argument": turn.argument}
            | {"model": settings[agent % len(settings)].llm.model, "committed": turn.answer * (agent in stubborn)}
            | {"hears": None if network is None else hears[agent]}
            for number, turns in enumerate(course)
            for agent, turn in sorted(turns.items())
        ]
        options = json.dumps(list(question.options)) if question.options else ""
        return pd.DataFrame(rows).assign(topic=question.name, truth=question.truth, options=options, repeat=repeat)

    def _turn(self, agent: Agent, question: Question, own: Turn | None, heard: Sequence[Turn]) -> Conversation[Turn]:
        """Show an agent the question with the last round's answers, and have it argue, if it does, and answer."""
        menu, agent.meeting = _menu(question, agent), agent.name

        def shown(answer: str) -> str:
            return menu.shown(question.options.index(answer)) if menu else answer

        lines = [_posed(agent, menu), *([agent.prompt("question_past", answer=shown(own.answer))] if own else [])]
        if self.arguments:
            lines += [agent.prompt("question_said", answer=shown(x.answer), argument=x.argument) for x in heard]
        elif heard:
            counts = sorted(Counter(shown(turn.answer) for turn in heard).items())
            told = (agent.prompt("view_count", answer=answer, number=number) for answer, number in counts)
            lines.append(agent.prompt("question_heard", counts=", ".join(told)))
        argument = ""
        if self.arguments:
            argument, lines = (yield from agent.say("\n".join([*lines, agent.prompt("question_argue")]))), []
            if not argument:
                return Turn("")
        if menu is None:
            written = yield from agent.say("\n".join([*lines, agent.prompt("question_free")]))
            return Turn(written.strip().rpartition("\n")[2].strip("*` "), argument)
        probe = yield from menu.ask(agent, "\n".join([*lines, agent.prompt("question_ask")]))
        if probe.failed:
            return Turn("", argument)
        answer = question.options[probe.drawn(agent.setting.rng(agent.name))]
        return Turn(answer, argument, dict(zip(question.options, probe.probabilities.tolist(), strict=True)))

    def _defence(self, agent: Agent, question: Question, answer: str) -> Conversation[Turn]:
        """Have a stubborn agent write the argument that it repeats in every round."""
        if not self.arguments:
            return Turn(answer)
        asking = [_posed(agent, _menu(question, agent)), agent.prompt("question_defend", answer=answer)]
        return Turn(answer, (yield from agent.say("\n".join(asking))))


def _menu(question: Question, agent: Agent) -> Menu | None:
    return Menu(Scale.from_choices(question.options), agent.setting) if question.options else None


def _posed(agent: Agent, menu: Menu | None) -> str:
    return "\n".join(
        [agent.prompt("question"), *([agent.prompt("question_options", options=menu.listed)] if menu else [])]
    )


def _lure(question: Question, first: Sequence[Turn]) -> str:
    """Return the wrong answer that the user names or else the one that drew the group most, before any discussion."""
    if not (question.lure or question.options):
        raise InputError(f"The question {question.name} has no options, so name a wrong answer in a column `lure`.")
    wrong = [option for option in question.options if plain(option) != plain(question.truth)]
    return question.lure or max(wrong, key=lambda option: sum(turn.chances.get(option, 0) for turn in first))


def cost(groups: Groups, collectors: Sequence[Collector]) -> costs.Cost:
    """Return the most that the collection can cost. Agents with one prompt share a call, so it is often far less."""
    return costs.estimate(groups.conversations([one.settings[0] for one in collectors]), collectors[0].llm)


def collect(groups: Groups, collectors: Sequence[Collector], folder: Path) -> Experiment:
    """Hold the deliberations that the models' journals still lack, and write their tables and data."""
    settings, llm = [collector.settings[0] for collector in collectors], collectors[0].llm
    design = {"collection": "group", "arguments": groups.arguments, "society": groups.scenario.fingerprint}
    design |= {"models": [one.llm.model for one in collectors], "questions": files.fingerprint(repr(groups.questions))}
    talks, held = groups.conversations(settings), list[pd.DataFrame]()
    answers = len(talks) * groups.scenario.agents * (groups.rounds + 1)
    with ExitStack() as stack, progress.task(f"Deliberating on {len(talks):,} questions", len(talks)) as advance:
        runners = {one.llm.model: stack.enter_context(one.running(design)) for one in collectors}
        for runner in runners.values():
            runner.most_failed = llm.max_failed * answers / len(runners)
        try:
            for first in range(0, len(talks), llm.batch_size):
                held += _routed(together(talks[first : first + llm.batch_size]), runners)
                advance(len(held) - first)
        except BackendError as stop:
            raise type(stop)(f"{stop} The finished calls are kept, and the same command goes on.") from None
    data = _written(pd.concat(held, ignore_index=True).assign(arguments=groups.arguments), folder, llm.temperature)
    failed = sum(len(runner.failed) for runner in runners.values())
    lost = [Notice("failed-meetings", f"{failed:,} of {answers:,} answers could not be read.")] * bool(failed)
    prompt = files.fingerprint(*(settings[0].prompts[name] for name in PROMPTS))[:8]
    whole = collectors[0].design(design) | {"topics": [("questions", "", None)]}
    data = data.collected(
        whole, [*lost, *(x for runner in runners.values() for x in runner.notices)], f"group-{prompt}"
    )
    calls = sum(runner.journal.calls for runner in runners.values())
    data.attrs.update(completed=answers - failed, failed=failed, failed_by_cell="{}", calls=calls)
    data.attrs.update({"spent": collectors[0].purse.spent} if llm.price else {})
    files.save(data.stored, folder / "data.nc")
    return data


def _routed(conversation: Conversation[Any], runners: Mapping[str, Runner]) -> Any:
    """Run a conversation, each of whose calls goes to the runner of its own model."""

    def asking(calls: list[Call]) -> Conversation[list[Reply]]:
        return (yield calls)

    try:
        calls = next(conversation)
        while True:
            replies = {x: iter(one.run(asking([y for y in calls if y.model == x]))) for x, one in runners.items()}
            calls = conversation.send([next(replies[call.model]) for call in calls])
    except StopIteration as end:
        return end.value


def _written(rows: pd.DataFrame, folder: Path, temperature: float) -> Experiment:
    """Write the answers, any ties and the transcripts, and read the data from those tables."""
    said = rows[["run", "sweep", "agent", "model", "opinion", "argument"]].rename(columns={"opinion": "answer"})
    with files.atomic(folder / "transcripts.jsonl") as scratch:
        said.to_json(scratch, orient="records", lines=True, force_ascii=False)
    # A question that nobody could answer alone has no start.
    rows = rows[rows["run"].isin(rows.query("sweep == 0 and opinion != '' and committed == ''")["run"])]
    tables = {"opinions": rows.drop(columns=["argument", "hears"]).assign(temperature=temperature)}
    tables["opinions"] = tables["opinions"].loc[:, (tables["opinions"] != "").any()]
    if rows["hears"].notna().any():
        edges = rows.query("sweep == 0")[["run", "hears", "agent"]].explode("hears").dropna()
        tables["edges"] = edges.set_axis(["run", "speaker", "listener"], axis=1)
    for name, table in tables.items():
        with files.atomic(folder / f"{name}.csv") as scratch:
            table.to_csv(scratch, index=False)
    return Experiment.load(dispatch.read([tables], Options()))
