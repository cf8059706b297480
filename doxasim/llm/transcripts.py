"""What the data keep of a collection's transcripts: where meetings failed, and a few of each result to read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.llm import troubles
from doxasim.notices import Notice
from doxasim.records import files

Transcript = dict[str, Any]

_OF_EACH_RESULT, _MOST_RESULTS = 2, 10
_LONGEST_TURN = 1500
_CELLS_NAMED = 5
_FAILED = "failed-meetings"


def summarise(data: xr.Dataset, transcripts: Sequence[Transcript], seed: int) -> list[Notice]:
    """Add the attributes `completed`, `failed`, `failed_by_cell` and `examples`."""
    failed = [one for one in transcripts if one["failed"]]
    held = Counter(one["cell"] for one in transcripts)
    by_cell = {cell: [count, held[cell]] for cell, count in Counter(one["cell"] for one in failed).most_common()}
    data.attrs.update(completed=len(transcripts) - len(failed), failed=len(failed))
    files.put(data, "failed_by_cell", by_cell)
    files.put(data, "examples", _examples(transcripts, np.random.default_rng(seed)))
    if not failed:
        return []
    worst = "; ".join(f"({cell}) {count:,} of {total:,}" for cell, (count, total) in [*by_cell.items()][:_CELLS_NAMED])
    text = (
        f"{len(failed):,} of {len(transcripts):,} meetings failed and are left out: "
        f"{troubles.in_words(one['cause'] for one in failed)}. Failures that gather in some cells bias a fit. "
        f"They lie in {len(by_cell):,} of {len(held):,} cells, most of them in: {worst}. "
        f"{troubles.remedies(one['cause'] for one in failed)}"
    ).strip()
    return [Notice(_FAILED, text)]


def failures(data: xr.Dataset) -> list[Notice]:
    """The notice of failed meetings, if any. A collection's other notices are told as they arise."""
    return [notice for notice in files.notices_of(data) if notice.code == _FAILED]


def _examples(transcripts: Sequence[Transcript], rng: np.random.Generator) -> list[Transcript]:
    """Of the commonest results, and of failures. A meeting in which nothing was said is none."""
    by_result = defaultdict(list)
    for one in transcripts:
        if one["said"]:
            by_result["failed" if one["failed"] else one["result"]].append(one)
    ranked = sorted(by_result, key=lambda result: (result != "failed", -len(by_result[result])))[:_MOST_RESULTS]
    examples = []
    for result in sorted(ranked, key=lambda result: result == "failed"):
        alike = by_result[result]
        for index in rng.permutation(len(alike))[:_OF_EACH_RESULT]:
            one = alike[index]
            said = [(who, text[:_LONGEST_TURN]) for who, text in one["said"]]
            about = {key: one[key] for key in ("meeting", "cell", "cause") if key in one}
            examples.append({"result": result, "count": len(alike), "said": said} | about)
    return examples
