"""Collections that were begun in format 2 go on with the very calls that their release would have made.

`begun/` holds the design and the journal that it wrote for each of `CASES`, against the stand-in server. Never
change those files.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from llm.faulty_server import conformist

from doxasim import api

pytestmark = pytest.mark.slow
PERSONAS = pd.DataFrame({"temper": ["open", "sceptic"]})
NETWORK = {"agents": 7, "links": 2, "homophily": 0.4, "sweeps": 2}
COMMITTED = {"committed": 0.2, "committed_opinion": 2}
CASES = {
    "mutual": ("network", NETWORK | {"aware": True, "personas": PERSONAS}, {"orders": "listed,reversed"}),
    "stubborn": ("network", {"agents": 5, "sweeps": 2, "protocol": "stubborn", "repeats": 2}, {"check": False}),
    "dyad": ("network", NETWORK | {"agents": 5, "protocol": "dyad", "rounds": 1, "scale": "1..5"}, {}),
    "dyads": ("dyads", {"statement": "Tea is good.", "repeats": 1, "rounds": 1}, {"check": False}),
    "debates": (
        "debates",
        {"cells": [("a", "c")], "repeats": 4, "scale": "a,b,c", "neighbours": [1, 0, 2], "personas": PERSONAS},
        {},
    ),
    "game": (
        "game",
        NETWORK | {"memory": 2, "start": [1, 1], "committed": 0.2, "committed_opinion": "B", "personas": PERSONAS},
        {"read_replies": True},
    ),
    "view": (
        "view",
        NETWORK | COMMITTED | {"memory": 2, "start": [1] * 5, "reads": 2, "unfollow": True, "personas": PERSONAS},
        {},
    ),
    "written view": ("view", {"agents": 4, "start": [1] * 5, "sweeps": 2}, {"read_replies": True, "check": False}),
    "pasts": ("game", {"memory": 2, "situations": "A/B", "spread": 4, "personas": PERSONAS}, {"read_replies": True}),
    "feeds": ("view", {"memory": 2, "situations": "1,2:0,1,0,4,0", "spread": 6}, {"read_replies": True}),
}
# The hash by which that release's data name each collection. A fit knows by it which runs it has seen.
KNOWN_AS = {
    "mutual": "f65b4e0b0e989d65",
    "stubborn": "03679edd069bc695",
    "dyad": "5f717b8f215223e4",
    "dyads": "ea97ffe1c356b293",
    "debates": "916fe02332aac495",
    "game": "097928d561547b4d",
    "view": "7aadae2d2021e527",
    "written view": "4c06d910ee22bf9c",
    "pasts": "058918e1e7c26207",
    "feeds": "dcddf4bdb3f9143b",
}


def answering(request):
    """Where it must write its answer, the request's seed picks one."""
    if (reply := conformist(request)) is None or request.get("logprobs"):
        return reply
    choice = reply[1]["choices"][0]
    offered = choice.pop("logprobs")["content"][0]["top_logprobs"]
    choice["message"]["content"] = offered[request["seed"] % len(offered)]["token"]
    return reply


def collect(case, server, folder):
    kind, options, of_the_model = CASES[case]
    server.respond = answering
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, **of_the_model)
    return getattr(api, f"collect_{kind}")(llm, folder, seed=3, **options)


@pytest.mark.parametrize("case", CASES)
def test_a_half_finished_collection_makes_just_the_calls_that_it_lacks(case, server, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "begun" / case.replace(" ", "-"), tmp_path / "collection")
    journal = folder / "journal.jsonl"
    whole = journal.read_text().splitlines(keepends=True)
    trials = sum(json.loads(line)["id"].startswith("check/") for line in whole)
    kept = (trials + len(whole)) // 2
    journal.write_text("".join(whole[:kept]))
    assert collect(case, server, folder)["source_collection"].values[0] == KNOWN_AS[case]
    assert len(server.requests) == len(whole) - kept
    assert sorted(journal.read_text().splitlines(keepends=True)) == sorted(whole)
