import json
import subprocess
import sys
import threading

import filelock
import numpy as np
import pytest

from doxasim import InputError, api

pytestmark = pytest.mark.slow


def collect(server, folder, repeats=1, **options):
    options = {"min_mass": 0.01, "check": False, "retries": 2, "batch_size": 8} | options
    llm = api.LLM(options.pop("model", "stand-in"), "openai", base_url=server.url, **options)
    return api.collect_debates(llm, folder, repeats=repeats)


def journal_ids(folder):
    lines = (folder / "journal.jsonl").read_text().splitlines(keepends=True)
    return [json.loads(line)["id"] for line in lines if line.endswith("\n")]


def test_a_collection_killed_at_random_points_loses_and_repeats_nothing(server, tmp_path):
    whole, calls = collect(server, tmp_path / "whole"), len(server.requests)
    folder, rng = tmp_path / "killed", np.random.default_rng(0)
    options = f"--model stand-in --backend openai --base-url {server.url} --repeats 1 --min-mass 0.01 --no-check"
    for _ in range(2):
        reached, stop = threading.Event(), len(server.requests) + rng.integers(15, 35)
        server.fault = lambda number, stop=stop, reached=reached: reached.set() if number >= stop else None
        command = [
            sys.executable,
            "-m",
            "doxasim",
            "collect",
            "debates",
            *options.split(),
            "--batch-size=8",
            "-o",
            folder,
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            assert reached.wait(120)
            process.kill()
        with (folder / "journal.jsonl").open("r+b") as journal:
            journal.truncate(journal.seek(0, 2) - rng.integers(1, 20))
    finished = journal_ids(folder)
    assert 0 < len(finished) < calls
    assert collect(server, folder).equals(whole)
    assert journal_ids(folder)[: len(finished)] == finished
    assert sorted(journal_ids(folder)) == sorted(journal_ids(tmp_path / "whole"))


def test_more_repeats_extend_a_collection(server, tmp_path):
    collect(server, tmp_path)
    assert collect(server, tmp_path, repeats=2).attrs["completed"] == 84
    assert len(server.requests) == len(journal_ids(tmp_path))


@pytest.mark.parametrize("status", [429, 500])
def test_a_passing_fault_is_retried(server, tmp_path, status):
    server.fault = lambda number: status if number in (3, 40) else None
    assert collect(server, tmp_path).attrs["completed"] == 42


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(429, "429"), (500, "500"), (401, "OPENAI_API_KEY"), ("hang", "timed out")],
)
def test_a_lasting_fault_stops_in_one_line_and_keeps_finished_calls(server, tmp_path, monkeypatch, fault, cause):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-123")
    server.fault = lambda number: fault if number > 11 else None
    with pytest.raises(InputError, match=cause) as refusal:
        collect(server, tmp_path, timeout=2 if fault == "hang" else 60, retries=1)
    assert len(journal_ids(tmp_path)) == 11
    # A limit on the rate is waited for with one request at a time, for five minutes.
    assert len(server.requests) <= 11 + 8 * 2 + 20 * (fault == 429)
    server.fault = lambda number: None
    assert collect(server, tmp_path).attrs["completed"] == 42
    assert "secret-123" not in str(refusal.value)
    assert not any(b"secret-123" in path.read_bytes() for path in tmp_path.iterdir())


def test_another_model_or_prompt_in_the_folder_is_refused_by_name(server, tmp_path):
    collect(server, tmp_path / "out")
    with pytest.raises(InputError, match="model was 'stand-in' and is now 'other'"):
        collect(server, tmp_path / "out", model="other")
    (tmp_path / "prompts.toml").write_text('argue = "Shout."')
    with pytest.raises(InputError, match="prompt argue was"):
        collect(server, tmp_path / "out", prompts=tmp_path / "prompts.toml")


def test_a_second_process_is_refused(server, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another process"):
        collect(server, tmp_path)


def test_unreadable_replies_fail_and_never_become_a_default(server, tmp_path):
    server.text = "I cannot accept this"
    with pytest.raises(InputError, match="Every meeting of a run failed"):
        collect(server, tmp_path / "unreadable", read_replies=True)
    server.text = "<ACCEPT>"
    data = collect(server, tmp_path / "readable", read_replies=True)
    assert (abs(data["debate_discussant_step"]) == 1).all()
    assert data["debate_probabilities"].isnull().all()


def test_a_low_answer_mass_fails_the_probe_and_the_check(server, tmp_path):
    data = collect(server, tmp_path / "some", min_mass=0.17)
    assert data.attrs["failed"] > 0
    assert data.attrs["observations"] == 42 - data.attrs["failed"]
    with pytest.raises(InputError, match=r"does not reliably take its assigned stances.* 0 of 7 trial answers"):
        collect(server, tmp_path / "none", min_mass=0.9, check=True)


def test_no_server_is_contacted_unless_it_is_named(tmp_path):
    with pytest.raises(InputError, match="--base-url"):
        api.collect_debates(api.LLM("any", "openai"), tmp_path)
