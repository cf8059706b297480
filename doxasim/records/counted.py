"""What a run's debates alone say of it. Runs that differ only in their names and conditions share one such object."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.records import files
from doxasim.records.debates import Seen, summed
from doxasim.records.meetings import Log


def hash_of(*whole_numbers: NDArray) -> str:
    return files.fingerprint(*(part.astype("<i8").ravel() for part in whole_numbers))


class Counted:
    def __init__(self, tally: pd.DataFrame, log: Log | None) -> None:
        self.tally, self.log = tally, log

    @cached_property
    def columns(self) -> dict[str, NDArray]:
        """The tally as plain arrays, which are far quicker than pandas where the runs are many and small."""
        return dict(zip(self.tally.columns.tolist(), self.tally.to_numpy(np.int64).T, strict=True))

    def by(self, *keys: str) -> NDArray:
        """Each distinct sweep, pair of opinions and `keys` in order, followed by its number of debates."""
        columns = [self.columns[key] for key in ("sweep", "discussant", "opponent", *keys)]
        return summed(np.array(columns).T, self.columns["count"])

    @property
    def content(self) -> list[NDArray]:
        return [self.by("discussant_step", "opponent_step", "neighbourhood"), *(self.log or ())]

    @cached_property
    def content_hash(self) -> str:
        return hash_of(*self.content)

    @cached_property
    def debates(self) -> int:
        return int(self.columns["count"].sum())

    @cached_property
    def pattern(self) -> str:
        """Of which opinions met in each sweep, which is all that every source lists."""
        return hash_of(self.by())

    @cached_property
    def moves_hash(self) -> str:
        """Each role's direction and, from a log, how far it went."""
        hashes = []
        for role, name in enumerate(("discussant_step", "opponent_step")):
            listed = self.columns[name].max() <= Seen.STAYED
            hashes.append(hash_of(self.by(name)) if listed else "")
            if listed and self.log is not None:
                moves = np.column_stack([self.log.sweep, self.log.before, self.log.after[:, role]])
                hashes.append(hash_of(summed(moves, np.ones(len(moves), dtype=int))))
            else:
                hashes.append("")
        return "/".join(hashes)

    @cached_property
    def discussant_steps(self) -> str:
        vaguest = self.columns["discussant_step"].max()
        if vaguest <= Seen.STAYED:
            return "observed"
        return "toward only" if vaguest == Seen.NOT_TOWARD else "labels"

    @cached_property
    def opponent_steps(self) -> str:
        return "unlisted" if (self.columns["opponent_step"] == Seen.UNLISTED).any() else "observed"
