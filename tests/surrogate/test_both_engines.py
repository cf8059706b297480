"""The compiled loops and JAX give the same numbers, so each is the other's test."""

import jax
import pytest
from surrogate.known_laws import MEDDLING, classical, on_general_path

from doxasim import InputError, api
from doxasim.surrogate import paths
from doxasim.surrogate.general import running

pytestmark = pytest.mark.slow
SOCIETY = {"agents": 300, "homophily": 0.3, "sweeps": 4, "draws": 16}
GAME = {"start": [1, 0], "committed": 0.2, "committed_opinion": "Q", "events": ["sweep=2 broadcast=0.2 opinion=Q"]}
VIEW = {
    "start": [5, 1, 3],
    "committed": 0.1,
    "committed_opinion": "unsure",
    "events": ["sweep=1 broadcast=0.4 opinion=unsure"],
}


@pytest.fixture(autouse=True)
def small_societies_run_as_large_ones(monkeypatch):
    monkeypatch.setattr(paths, "LEAST_AGENTS", 100)
    monkeypatch.setattr(running, "_LEAST_PACKED", 100)
    monkeypatch.setattr("doxasim.machine.cores", lambda: 1)


def assert_alike(fit, **options):
    compiled, in_jax = (api.simulate(fit, **SOCIETY | options, engine=engine) for engine in ("cpu", "jax"))
    assert compiled["shares"].diff("sweep").any()
    assert compiled.equals(in_jax)


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        ("llama3.1", {"chance": "fresh", "mix": {"gemma3-aware": 0.3}, "history": True, **MEDDLING}),
        ("llama3.1-aware", {"homophily": None, "start": [1] * 7}),
        ("llama3.1", {"independent": True, "events": ["sweep=1 cut=0.3"]}),
        ("llama3.1-70b", GAME),
    ],
    ids=["debates", "fully mixed", "independent", "game"],
)
def test_meetings_end_alike(fit, options):
    assert_alike(fit, **options)


@pytest.mark.parametrize(
    ("law", "shares", "reads"),
    [("voter", {}, None), ("majority", {}, 3), ("friedkin-johnsen", {"weight": 0.8, "anchor": 0.4}, None)],
)
def test_views_end_alike(view_fit, law, shares, reads):
    assert_alike(classical(view_fit, law, **shares), reads=reads, **VIEW)


def test_a_law_without_a_table_keeps_the_exact_order_in_waves():
    compiled = api.simulate("llama3.1-70b", **SOCIETY | GAME)
    with on_general_path():
        assert api.simulate("llama3.1-70b", **SOCIETY | GAME).equals(compiled)


def test_an_accelerator_takes_several_societies_at_once_if_a_trial_finds_it_faster(monkeypatch):
    options, taken = SOCIETY | {"draws": 70}, []
    compiled = api.simulate("llama3.1", **options)
    monkeypatch.setattr(paths, "_is_accelerator", lambda _: True)
    monkeypatch.setattr(paths, "_LEAST_TRIED", 1)
    monkeypatch.setattr(paths, "_lanes", lambda *_: paths.SHARING)
    choose = paths.choose

    def choose_with(advantage):
        def patched(*given):
            taken.append(choose(*given[:-1], lambda path: given[-1](path) * (advantage if path.devices else 1)))
            return taken[-1]

        return patched

    for advantage in 1e9, 1e-9:
        monkeypatch.setattr(paths, "choose", choose_with(advantage))
        assert api.simulate("llama3.1", **options).equals(compiled)
    assert [(path.devices, path.size) for path in taken] == [(jax.local_devices(), 96), ([], 32)]


@pytest.mark.parametrize(
    ("option", "cause"), [({"engine": "gpu"}, "auto, cpu, jax"), ({"order": "blocked"}, "sequential")]
)
def test_an_unknown_engine_or_order_is_refused_with_the_choices(option, cause):
    with pytest.raises(InputError, match=cause):
        api.simulate("llama3.1", **SOCIETY | option)
