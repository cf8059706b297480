"""What the agents of a collection were told, and a few of the things that they said."""

import pandas as pd
import xarray as xr

from doxasim.records import files, origins
from doxasim.report.parts import Excerpt, Section, Table, counted

# Templates that only some collections of a kind use.
_ALSO = {"debates": ("stance", "traits")}


def sections(name: str, data: xr.Dataset) -> list[Section]:
    """None for data that were imported."""
    design = files.get(data, "settings", {})
    if "collection" not in design:
        return []
    kind, examples = data.attrs["kind"], files.get(data, "examples", [])
    names = [name for name in (*origins.TEMPLATES[kind], *_ALSO.get(kind, ())) if f"prompt {name}" in design]
    excerpts = [Excerpt("The prompts", [(name, design[f"prompt {name}"]) for name in names])]
    for wording, own in design.get("wordings", {}).items():
        changed = [(name, text) for name, text in own.items() if name in (*names, "order")]
        excerpts.append(Excerpt(f"What the wording {wording} changes", changed))
    for one in examples:
        cause = f", by {one['cause']}" if "cause" in one else ""
        title = f"{one['result'].capitalize()}{cause} (one of {one['count']:,}): {one['cell']}"
        excerpts.append(Excerpt(title, one["said"]))

    lead = "Each example is drawn at random from the meetings with its result." if examples else ""
    facts = {"Model": design["model"], "Statement": " / ".join(topic[1] for topic in design["topics"]) or "none"}
    if "completed" in data.attrs:
        facts["Collected"] = f"{counted(data.attrs['completed'], 'meeting')}, and {data.attrs['failed']:,} failed"
    failures = [(cell, *counts) for cell, counts in files.get(data, "failed_by_cell", {}).items()]
    table = Table("Failures by cell", pd.DataFrame(failures, columns=["cell", "failed", "meetings"]), folded=True)
    return [
        Section(
            f"Transcripts: {name}",
            f"{lead} All are in the collection's transcripts.jsonl.".strip(),
            facts=facts,
            tables=[table] if failures else [],
            excerpts=excerpts,
        )
    ]
