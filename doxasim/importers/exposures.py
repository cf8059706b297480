"""The table `exposures`, which has a row for each post that an agent was shown."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import columns, copies, tables
from doxasim.importers.options import OTHER_SCALES, Options
from doxasim.importers.tables import Sheet
from doxasim.notices import Notice
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale

COLUMNS = ("run", "sweep", "agent", "source", "source_opinion", "post")
# If so many different rows of one sweep are all there twice, chance has not done that.
_LEAST_DOUBLED = 10


def checked(sheet: Sheet, options: Options) -> Sheet:
    """Account for the table's columns, and drop the rows that a post's id shows to be copies."""
    path, rows = sheet
    columns.refuse_near_misses(path, rows, COLUMNS, options)
    tables.require_columns(path, rows, ["sweep", "agent", *["source"] * ("source_opinion" not in rows)])
    options.note_unused(path, [name for name in rows if name not in COLUMNS])
    rows, when = rows.filter(COLUMNS), [key for key in ("run", "sweep") if key in rows]
    if "post" in rows:
        again = rows.duplicated() & (rows["post"] != "")
        options.notices.extend(copies.dropped(path, rows.index[again]))
        return Sheet(path, rows[~again])
    times = rows.value_counts().groupby(when)
    if (doubled := (times.min() > 1) & (times.size() >= _LEAST_DOUBLED)).any():
        raise InputError(
            f"{path}: every row of sweep {doubled.reset_index().loc[doubled.to_numpy(), 'sweep'].iloc[0]} is there "
            "twice. If a resumed job wrote them again, keep one of each. If all are meant, number them in "
            "a column `post`."
        )
    return Sheet(path, rows)


def of_run(sheet: Sheet, names: NDArray, scale: Scale, span: tuple[int, float], options: Options) -> dict[str, NDArray]:
    """Return one run's posts, by the sweep from 0 that they lead into. `span` has the user's first and last sweep."""
    sweep, rows, index = sheet.counts("sweep") - span[0] - 1, sheet.rows, pd.Index(names)
    opinion = sheet.opinions("source_opinion", scale, OTHER_SCALES, optional=True)
    agent, source = (index.get_indexer(rows.get(key, [""] * len(rows))) for key in ("agent", "source"))
    sheet.refuse("agent", agent == UNKNOWN, "an agent of its run")
    lacking = "source" if "source" in rows else "source_opinion"
    sheet.refuse(lacking, (source == UNKNOWN) & (opinion == UNKNOWN), "an agent of its run, or have a source_opinion")
    last = span[1] - span[0] - 1
    if (sweep == -1).any() and sweep.max() == last - 1:
        raise InputError(
            f"{sheet.path} has posts in sweep {span[0]}, the start, and none in the last. Posts count toward the "
            "opinions of their own sweep. If yours were read after those, add 1 to their sweeps."
        )
    if not (kept := (sweep >= 0) & (sweep <= last)).all():
        text = f"{sheet.path.name}: posts up to a run's first survey, or after its last, bear on no answer."
        options.notices.extend({Notice("unused-exposures", text)} - {*options.notices})
    order = np.flatnonzero(kept)[np.lexsort((opinion[kept], source[kept], agent[kept], sweep[kept]))]
    return {"sweep": sweep[order], "agent": agent[order], "source": source[order], "opinion": opinion[order]}
