"""What every importer is told, and where it leaves its notices."""

from dataclasses import dataclass, field
from typing import Any

from doxasim.records.debates import NamedGraph


@dataclass(frozen=True)
class Options:
    stated: dict[str, Any] = field(default_factory=dict)
    """Conditions that the user states. They replace what a source says."""
    scale: str | None = None
    """The scale of a tidy CSV, where it is not the native one."""
    topic: str | None = None
    """The topic of discussions that name none."""
    graph: NamedGraph | None = None
    """The graph that logs were run on."""
    notices: list[str] = field(default_factory=list)
