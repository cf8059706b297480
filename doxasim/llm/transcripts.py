"""A collection's transcripts, and what its data keep of them: where meetings failed, and a few to read."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.llm.meetings import Played
from doxasim.llm.replies import explain
from doxasim.notices import Notice
from doxasim.records import files

Transcript = dict[str, Any]

_OF_EACH_RESULT, _MOST_RESULTS = 2, 10
_LONGEST_TURN = 1500
_CELLS_NAMED = 5
FAILED, SAMPLED = "failed-meetings", "sampled-prompts"


def listed(played: Sequence[Played], causes: Mapping[str, str]) -> list[Transcript]:
    """Return a transcript of every meeting of these runs. `causes` maps a failed meeting's name to the reason."""
    transcripts = []
    for run in played:
        for meeting in *run.meetings, *run.unfollowing:
            name = f"{meeting.name}@{meeting.wording}" if meeting.wording else meeting.name
            place = {"sweep": meeting.sweep, "agents": run.roster.name[list(meeting.agents)].tolist()}
            told = {"cell": meeting.cell, "result": meeting.result, "failed": not meeting.after}
            told |= {} if meeting.after else {"cause": causes.get(name, "an unreadable reply")}
            transcripts.append({"run": run.name, "meeting": name, **(place if run.sweeps else {}), **told})
            transcripts[-1]["said"] = meeting.said
    return transcripts


def summary(transcripts: Sequence[Transcript], seed: int) -> dict[str, Any]:
    """Return the attributes `completed`, `failed`, `failed_by_cell` and `examples` of the data."""
    failed = sum(one["failed"] for one in transcripts)
    texts = {"failed_by_cell": _by_cell(transcripts), "examples": _examples(transcripts, np.random.default_rng(seed))}
    return {"completed": len(transcripts) - failed, "failed": failed} | {key: json.dumps(x) for key, x in texts.items()}


def _by_cell(transcripts: Sequence[Transcript]) -> dict[str, tuple[int, int]]:
    """Count the failed meetings and all meetings of each cell that has failures, the worst first."""
    held, failed = Counter(one["cell"] for one in transcripts), Counter(x["cell"] for x in transcripts if x["failed"])
    return {cell: (count, held[cell]) for cell, count in failed.most_common()}


def notices(transcripts: Sequence[Transcript]) -> list[Notice]:
    """Tell how many meetings failed, why and where, if any did."""
    causes, by_cell = [one["cause"] for one in transcripts if one["failed"]], _by_cell(transcripts)
    worst = "; ".join(f"({cell}) {count:,} of {total:,}" for cell, (count, total) in [*by_cell.items()][:_CELLS_NAMED])
    text = (
        f"{len(causes):,} of {len(transcripts):,} meetings failed and are left out: {explain(causes)} "
        f"Failures that gather in some cells bias a fit. They lie in {len(by_cell):,} of "
        f"{len({one['cell'] for one in transcripts}):,} cells, most of them in: {worst}."
    )
    return [Notice(FAILED, text)] if causes else []


def failures(data: xr.Dataset) -> list[Notice]:
    """Return any stored notices of failed meetings and sampled prompts. The others are told as they arise."""
    return [notice for notice in files.notices_of(data) if notice.code in (FAILED, SAMPLED)]


def _examples(transcripts: Sequence[Transcript], rng: np.random.Generator) -> list[Transcript]:
    """Draw a few meetings in which something was said, from the failures and from each of the commonest results."""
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
