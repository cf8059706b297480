"""What every reader is told, where it leaves what it noticed, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.dyads import TopicPrior
from doxasim.records.experiments import Run
from doxasim.scales.scale import Scale

OTHER_SCALES = (
    " (for a code that means no answer, give --missing CODE; for another scale, --scale A..B, --scale 0.0..1.0 with "
    "fractions, --scale low,middle,high or --choices X,Y)"
)
_ENOUGH_TO_SHOW_A_SCALE = 100


class Found(NamedTuple):
    """What one source holds."""

    runs: Sequence[Run]
    societies: Mapping[int, Run] = MappingProxyType({})
    """The societies in which its discussions were held, by the number that their places give."""
    priors: Sequence[TopicPrior] = ()


class Graph(NamedTuple):
    """The network that the user gave with `--network`."""

    names: NDArray
    group: NDArray
    edges: pd.DataFrame
    """Its edges in the form of the table `edges`."""


@dataclass(frozen=True)
class Options:
    """The options of `api.import_data`, and then what has been seen in the sources so far."""

    where: conditions.Filters = field(default_factory=dict)
    stated: dict[str, Any] = field(default_factory=dict)
    scale: Scale | None = None
    protocol: Protocol | None = None
    topic: str | None = None
    network: Graph | None = None
    sheet: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    start_round: int = 0
    wide: bool = False
    missing: tuple[str, ...] = ()
    sweep_length: str | float | None = None

    notices: list[Notice] = field(default_factory=list)
    passed_over: list[pd.DataFrame] = field(default_factory=list)
    """The tables of which `where` keeps no row."""
    columns_seen: set[str] = field(default_factory=set)
    """The columns of all tables, under the user's names."""
    rows: list[int] = field(default_factory=list)
    """The number of rows in each table."""
    unused: list[str] = field(default_factory=list)
    _used: dict[Scale, NDArray] = field(default_factory=dict)

    def note_unused(self, path: Path, names: Sequence[str], hints: Mapping[str, str] = MappingProxyType({})) -> None:
        """Leave a notice of a table's columns that were not used. `hints` has what some of them may stand for."""
        self.unused.extend(names)
        listed = ", ".join(f"{name} (did you mean {hints[name]}?)" if hints.get(name) else name for name in names)
        advice = "To use one, give --column KNOWN=YOURS; to pass over it, --ignore-column YOURS."
        if names:
            self.notices.append(
                Notice("unused-columns", f"{path.name}: these columns were not used: {listed}. {advice}")
            )

    def note_similar(self, path: Path, names: pd.Index, what: str) -> None:
        """Leave a notice if two names differ only in letter case, Unicode form or a trailing full stop."""
        plain = names.str.normalize("NFKC").str.casefold().str.rstrip(".")
        if plain.has_duplicates:
            one, other, *_ = names[plain == plain[plain.duplicated()][0]]
            text = f"{path.name}: {one} and {other} count as two {what}. If they are one, spell them alike."
            self.notices.append(Notice("similar-names", text))

    def note_used(self, scale: Scale, opinions: NDArray) -> None:
        """Count the opinions that a table holds, if the user gave no scale."""
        if self.scale is None:
            self._used[scale] = self._used.get(scale, 0) + np.bincount(opinions[opinions >= 0], minlength=scale.size)

    def scale_notices(self) -> list[Notice]:
        """Point out data that never reach an end of the default scale, since they may be on another one.

        Many opinions that fill a range with a higher start, such as 1..5, almost surely are, and are refused.
        """
        notices = []
        for scale, counts in self._used.items():
            if counts.any() and not (counts[0] and counts[-1]):
                low, high = scale.values[np.flatnonzero(counts)[[0, -1]]]
                theirs = Scale(max(2, high - low + 1), low)
                # A value that begins with a minus needs the equals sign.
                given, default = (f"--scale{'=' if one.low < 0 else ' '}{one}" for one in (theirs, scale))
                text = (
                    f"The opinions run only from {low} to {high}, but the default scale is {scale}. Say which scale "
                    f"they are on, as in {given}, or confirm the default with {default}."
                )
                if (
                    not counts[0]
                    and np.count_nonzero(counts) == theirs.size
                    and counts.sum() >= _ENOUGH_TO_SHOW_A_SCALE
                ):
                    raise InputError(text)
                notices.append(Notice("part-of-scale", text))
        return notices
