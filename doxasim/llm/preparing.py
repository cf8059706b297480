"""Turns the options of an experiment into the script of its meetings and the scenario of its society."""

from dataclasses import replace
from pathlib import Path

from doxasim import protocols
from doxasim.errors import InputError, require_count
from doxasim.importers import count_tables
from doxasim.llm import journal, prompts
from doxasim.llm.design import Design
from doxasim.llm.personas import Personas
from doxasim.llm.scripts.debate import Debate
from doxasim.llm.scripts.discussion import Discussion
from doxasim.llm.scripts.forum import Forum
from doxasim.llm.scripts.game import Game
from doxasim.llm.scripts.poll import Poll
from doxasim.llm.scripts.script import Script
from doxasim.llm.scripts.view import View
from doxasim.notices import Notice
from doxasim.protocols.memories import Memory
from doxasim.records.files import PathLike
from doxasim.scales.scale import Scale
from doxasim.society import feeds
from doxasim.society.options import Society
from doxasim.society.scenario import Committed, Mixed, Scenario

# These protocols have conversations and prompts of their own. Any other is held as a `Poll`.
_SCRIPTS: dict[protocols.Protocol, type[Script]] = {
    protocols.STUBBORN: Debate,
    protocols.MUTUAL: Debate,
    protocols.DYAD: Discussion,
    protocols.GAME: Game,
    protocols.VIEW: View,
    protocols.FORUM: Forum,
}
_MOST_ROUNDS, _LONGEST_MEMORY = 100, 10


def script_class(protocol: protocols.Protocol) -> type[Script]:
    """Return the class whose conversation and prompts hold the protocol's meetings."""
    if protocol not in _SCRIPTS and (protocol.seats == 1 or type(protocol.memory) is not Memory):
        raise InputError(f"The {protocol.name} protocol has no conversation, and its agents do not simply meet.")
    return _SCRIPTS.get(protocol, Poll)


def script_for(design: Design, folder: PathLike | None = None) -> Script:
    """Check the options, and return the script of meetings outside any society. `folder` may hold some already."""
    protocol = protocols.named(design.protocol)
    kind = script_class(protocol)
    for option in {"memory", "aware", "unfollow"} - {*kind.options}:
        if getattr(design, option) != getattr(Design, option):
            raise InputError(f"--{option} has no meaning under the {protocol.name} protocol.")
    topic = kind.usual_topic
    if design.topic or design.statement is not None or design.negation:
        topic = prompts.topic(design.topic or "theseus", design.statement, design.negation)
    memory = protocol.memory.usual_length if design.memory is None else design.memory
    return kind(
        protocol,
        _as_begun(_scale(design, kind.usual_scale or protocol.usual.scale), design, folder),
        (prompts.framed(topic, design.framing) if design.framing and topic.plain else topic,),
        Personas.read(design.personas),
        require_count("memory", memory, least=0 if protocol.seats == 1 else 1, most=_LONGEST_MEMORY),
        require_count("rounds", design.rounds, most=_MOST_ROUNDS),
        design.aware,
        design.unfollow,
    )


def society_for(design: Design, folder: PathLike | None = None) -> tuple[Script, Scenario, list[Notice]]:
    """Check the options, and return the script, the society's scenario and the notices from reading its files."""
    script, society = script_for(replace(design, personas=None), folder), Society(**{**design.society, "scale": None})
    if society.traits is not None:
        raise InputError("Real agents are told who they are by --personas. Give the table there, and not as traits.")
    if script.protocol.seats > 1 and (society.directed or society.weighted):
        raise InputError("Real agents meet along plain edges. Drop --directed and --weighted.")
    if (design.committed is None) != (design.committed_opinion is None):
        raise InputError("--committed and --committed-opinion go together: the share, and the opinion that it holds.")
    scenario, notices = society.scenario(_scale(design, script.scale), script.protocol)
    if design.committed is not None:
        opinion = scenario.scale.index_of(design.committed_opinion, "The committed opinion")
        scenario = replace(scenario, committed=Committed(design.committed, opinion, design.committed_on))
    if design.schedule is not None:
        if script.protocol.seats > 1 or not isinstance(scenario.population, Mixed):
            raise InputError("Real agents hear joiners only in a view or a forum that is fully mixed.")
        scenario = replace(scenario, joiners=count_tables.read_schedule(design.schedule, scenario.scale))
    if (feed := feeds.from_options(design.feed, design.feed_strength, design.feed_beyond)) and not scenario.reads:
        raise InputError(
            "--feed is for a view or a forum, and needs --reads: how many posts an agent reads in a sweep."
        )
    scenario = scenario.with_feed(feed)
    personas = Personas.read(design.personas, scenario.agents, scenario.agent_names)
    return replace(script, personas=personas), replace(scenario, scale=script.scale), notices


def _scale(design: Design, usual: Scale) -> Scale:
    """Return the scale that the options give, or else the usual one."""
    ordered = design.society.get("scale")
    if ordered is not None and design.choices is not None:
        raise InputError("Give --scale for ordered opinions or --choices for unordered ones, but not both.")
    if ordered is not None:
        return Scale.parse(ordered)
    return usual if design.choices is None else Scale.from_choices(design.choices)


def _as_begun(scale: Scale, design: Design, folder: PathLike | None) -> Scale:
    """Return `scale`, or the protocol's default scale if an old release began the folder renumbered onto that."""
    usual, has_file = protocols.named(design.protocol).usual.scale, design.society.get("opinions") is not None
    could_be = scale == Scale(usual.size, low=1) or (has_file and scale.size == usual.size)
    return usual if folder and could_be and journal.begun_with(Path(folder)).get("renumbered") else scale
