"""A model's name and an address are enough for any server, and its limits and its price are kept to."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from llm import hosted
from llm.faulty_server import refusal

from doxasim import InputError, api
from doxasim.cli import main

pytestmark = pytest.mark.slow
PRICE = 2, 10
CELLS = (1, 5), (5, 1), (2, 4), (0, 6)


def command(server, folder, words):
    given = ["collect", *words.split(), "--model", "m", "--base-url", server.url, "-o", str(folder)]
    result = CliRunner().invoke(main, given)
    assert result.exit_code == 0, result.stderr or result.exception
    return api.load(folder / "data.nc")


def debates(server, folder, repeats=1, dry_run=False, **options):
    llm = api.LLM("m", base_url=server.url, **options)
    return api.collect_debates(llm, folder, cells=CELLS, repeats=repeats, dry_run=dry_run)


@pytest.mark.parametrize("stand_in", hosted.WITH_PROBABILITIES + hosted.WITH_TEXT_ALONE)
def test_a_name_and_an_address_give_the_right_debates_game_and_view(server, tmp_path, stand_in):
    server.respond = stand_in
    debate = command(server, tmp_path / "debates", "debates --cell 1,5 --repeats 4")
    game = command(server, tmp_path / "game", "game --agents 10 --sweeps 3 --repeats 1")
    view = command(server, tmp_path / "view", "view --agents 10 --sweeps 3 --repeats 1")
    assert [one.attrs["failed"] for one in (debate, game, view)] == [0, 0, 0]
    lines = (tmp_path / "debates/transcripts.jsonl").read_text().splitlines()
    assert {json.loads(line)["said"][0][1] for line in lines} == {hosted.ARGUMENT}
    games, views = (pd.read_csv(tmp_path / one) for one in ("game/meetings.csv", "view/opinions.csv"))
    assert set(views.query("sweep > 0")["opinion"]) == {2, 4}
    assert 0.55 < (games["opinion"] == "A").mean() < 1
    if stand_in in hosted.WITH_PROBABILITIES:
        assert debate["debate_probabilities"].values[0, 0] == pytest.approx(list(hosted.DECIDES.values()))
        paid = map(json.loads, (tmp_path / "game/journal.jsonl").read_text().splitlines())
        assert np.allclose([sorted(one["probabilities"]) for one in paid], [0.2, 0.8])
        assert np.allclose(views["p_2"].dropna(), 0.7)
    else:
        assert debate["debate_probabilities"].isnull().all()


def test_the_way_of_asking_is_told_and_stored_so_that_nothing_is_refused_again(server, tmp_path, caplog):
    replies = []
    server.respond = lambda request: replies.append(hosted.azure(request)) or replies[-1]
    with caplog.at_level("INFO", "doxasim"):
        debates(server, tmp_path)
    assert "the probabilities of 5 tokens, no started reply" in caplog.text
    replies.clear()
    debates(server, tmp_path, repeats=2)
    assert {status for status, _ in replies} == {200}


def test_a_temperature_that_the_user_set_is_never_dropped(server, tmp_path):
    server.respond = hosted.claude
    with pytest.raises(InputError, match="temperature"):
        debates(server, tmp_path, temperature=0.3)


def paid_once(server, folder, respond, **options):
    """Collect through `respond`, which may refuse a request. No answered request may come twice."""
    answered, server.headers = [], {}
    server.respond = lambda request: respond(request, answered) or answered.append(request) or hosted.model(request)
    try:
        return debates(server, folder, **options)
    finally:
        assert len({json.dumps(request) for request in answered}) == len(answered)


def test_sixty_calls_a_minute_give_whole_data(server, tmp_path, clock):
    times = []

    def limited(request, answered):
        is_over = sum(clock.now - then < 60 for then in times) >= 60
        return refusal(429, "Rate limit reached.") if is_over else times.append(clock.now)

    assert paid_once(server, tmp_path, limited, repeats=16).attrs["completed"] == 64
    assert clock.now >= 120
    assert len(server.requests) < 1.7 * len(times)


def test_a_minute_of_outage_gives_whole_data(server, tmp_path, clock):
    def down(request, answered):
        return refusal(503, "Down.") if len(answered) >= 20 and clock.now < 60 else None

    assert paid_once(server, tmp_path, down, repeats=4).attrs["completed"] == 16
    assert clock.now >= 60


def test_a_change_of_mind_is_followed_unless_it_changes_what_is_measured(server, tmp_path):
    def changing(field):
        return lambda request, answered: len(answered) > 30 and hosted.unknown(request, field)

    assert paid_once(server, tmp_path / "limit", changing("max_tokens"), repeats=8).attrs["completed"] == 32
    with pytest.raises(InputError, match="check what has changed on it"):
        paid_once(server, tmp_path / "probabilities", changing("logprobs"), repeats=8)


@pytest.mark.parametrize("reply", [refusal(429, "insufficient_quota"), refusal(401, "Incorrect API key.")])
def test_a_spent_quota_or_a_bad_key_stops_at_once(server, tmp_path, clock, reply):
    with pytest.raises(InputError, match="Finished calls are kept"):
        paid_once(server, tmp_path, lambda _, answered: len(answered) >= 20 and reply, repeats=8, batch_size=1)
    assert (clock.now, len(server.requests)) == (0, 21)


@pytest.fixture
def bill(server):
    """The cost of each reply of a model that thinks."""
    costs = []

    def billing(request):
        status, body = hosted.reasoner(request)
        usage = body.get("usage", {})
        costs.append((usage.get("prompt_tokens", 0) * PRICE[0] + usage.get("completion_tokens", 0) * PRICE[1]) / 1e6)
        return status, body

    server.respond = billing
    return costs


def test_the_cost_of_a_thinker_is_within_the_greatest_and_near_the_expected_after_a_pilot(server, tmp_path, bill):
    blind = debates(server, tmp_path, 20, dry_run=True, price=PRICE).attrs
    assert not bill
    debates(server, tmp_path, 4, price=PRICE)
    piloted = debates(server, tmp_path, 20, dry_run=True, price=PRICE).attrs
    data = debates(server, tmp_path, 20, price=PRICE)
    assert data.attrs["spent"] == pytest.approx(sum(bill))
    assert sum(bill) <= min(blind["most_money"], piloted["most_money"])
    assert sum(bill) == pytest.approx(piloted["expected_money"], rel=0.3)


def test_a_budget_is_never_passed_and_a_higher_one_goes_on(server, tmp_path, bill):
    for budget in 0.001, 0.2, 0.3:
        with pytest.raises(InputError, match="Raise --budget"):
            debates(server, tmp_path, 10, price=PRICE, budget=budget)
        assert budget - 0.06 < sum(bill) <= budget
    assert debates(server, tmp_path, 10, price=PRICE, budget=5).attrs["completed"] == 40


def test_a_function_stands_for_a_model(tmp_path):
    def agent(messages):
        return hosted.model({"messages": messages})[1]["choices"][0]["message"]["content"]

    api.collect_view(api.LLM("ours", function=agent), tmp_path, agents=10, sweeps=3, repeats=1)
    assert set(pd.read_csv(tmp_path / "opinions.csv").query("sweep > 0")["opinion"]) == {2, 4}
    with pytest.raises(InputError, match="ZeroDivisionError"):
        api.collect_view(api.LLM("ours", function=lambda _: 1 / 0), tmp_path / "broken", agents=10)


def test_a_dry_run_of_the_loop_calls_nothing_and_plans_a_narrower_answer_for_more_money(server, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        f'[model]\nmodel = "m"\nbase_url = "{server.url}"\n[question]\nprotocol = "mutual"\nagents = 500\n'
        'sweeps = 3\noutcome = "final_mean"\n[loop]\ncalls = 3000\ntolerance = 0.0001\n'
    )
    plan = api.loop(study, dry_run=True, like="llama3.1", price=PRICE).mean("truth").dropna("round")
    assert not server.requests
    assert plan["width"][-1] < plan["width"][0]
    assert 0 < plan["money"][0] < plan["money"][-1]
    assert "What the budget buys" in (tmp_path / "study-results/plan.html").read_text()
