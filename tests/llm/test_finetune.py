"""Training on tiny random models that have SmolLM2's tokenizer, and a few steps on SmolLM2 itself."""

import dataclasses
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from doxasim import InputError, api
from doxasim.llm.backends import connect
from doxasim.llm.calls import Call
from doxasim.llm.tuning import messages

peft, torch, transformers = map(pytest.importorskip, ("peft", "torch", "transformers"))
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real model")]

WORDS = "never", "hardly", "perhaps", "mostly", "always"
TABLE = pd.DataFrame(
    [(f"Tea is {word} good, {n}.", level) for level, word in enumerate(WORDS, 1) for n in range(10)],
    columns=["text", "level"],
)
QUICK = api.Training(epochs=2, learning_rate=0.02, eval_steps=1, batch_size=5)


def tiny(smol, folder, kind, **more):
    from llm import tiny_models

    TABLE.to_csv(folder / "messages.csv", index=False)
    return tiny_models.tiny(smol, folder, kind, **more)


@pytest.fixture(scope="module")
def tuned(smol, tmp_path_factory):
    model = tiny(smol, folder := tmp_path_factory.mktemp("tuned"), "llama")
    return model, folder, api.finetune(folder / "messages.csv", model, folder / "adapters", training=QUICK)


def require_rows_as_plain_peft_gives_them(model, adapters):
    backend, names = connect(api.LLM(model, adapters=adapters)), ["level5", "", "level1", "level5"]
    calls = [
        Call(
            str(row),
            str(row),
            ({"role": "user", "content": "Tea? " * (1 + row // 3)},),
            0,
            1,
            tuple("12345"),
            adapter=name,
        )
        for row, name in enumerate(names)
    ]
    together = {call.id: reply.probabilities for call, reply in backend.score(calls)}
    for call in calls:
        alone = transformers.AutoModelForCausalLM.from_pretrained(model)
        alone = peft.PeftModel.from_pretrained(alone, adapters / call.adapter) if call.adapter else alone
        chances = alone(torch.tensor([backend._tokens.encode(call)])).logits[0, -1].softmax(-1).detach()
        np.testing.assert_allclose(
            together[call.id], [chances[backend._tokens.spellings(x)].sum() for x in "12345"], rtol=1e-3
        )
    assert not np.allclose(together["0"], together["1"], rtol=0.01, atol=0)


def test_adapters_learn_their_levels_and_are_reported(tuned, tmp_path):
    assert (tuned[2]["best_loss"] < tuned[2]["base_loss"]).all()
    assert "5 of 5 adapters" in api.report(tuned[2], output=tmp_path / "report.html").read_text()


def test_a_mixed_batch_gives_each_row_what_its_adapter_gives_alone(tuned):
    require_rows_as_plain_peft_gives_them(tuned[0], tuned[1] / "adapters")


def test_mixtrals_experts_are_really_trained_and_used(smol, tmp_path):
    model, settings = (
        tiny(smol, tmp_path, "mixtral", num_local_experts=3),
        dataclasses.replace(QUICK, epochs=1, targets=["experts"]),
    )
    api.finetune(tmp_path / "messages.csv", model, tmp_path / "adapters", training=settings)
    base, other = (transformers.AutoModelForCausalLM.from_pretrained(model) for _ in range(2))
    merged = peft.PeftModel.from_pretrained(other, tmp_path / "adapters" / "level1").merge_and_unload().state_dict()
    changed = [
        name.split(".", 4)[-1] for name, weights in base.state_dict().items() if not torch.equal(weights, merged[name])
    ]
    assert sorted(changed) == ["experts.down_proj", "experts.gate_up_proj"]
    require_rows_as_plain_peft_gives_them(model, tmp_path / "adapters")


def test_a_few_real_steps_lower_a_real_models_loss(smol, tmp_path):
    from doxasim.llm.tuning import training

    table, settings = (
        messages.split(TABLE, None, None, 0).query("level == 5"),
        api.Training(epochs=1, batch_size=3, learning_rate=2e-3),
    )
    losses = training.train(api.LLM(smol), table, settings, tmp_path / "level5", 0)
    assert losses["best_loss"] < losses["base_loss"] - 0.1


def test_killed_training_resumes_to_the_same_losses(tuned, tmp_path, monkeypatch):
    from doxasim.llm.tuning import training

    (model, folder, whole), steps, watch = tuned, [], training._Watcher.on_step_end
    shutil.copytree(folder / "adapters", tmp_path / "adapters", ignore=shutil.ignore_patterns("level5"))

    def stop_once(self, args, state, control, **_):
        steps.append(state.global_step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        watch(self, args, state, control)

    monkeypatch.setattr(training._Watcher, "on_step_end", stop_once)
    with pytest.raises(KeyboardInterrupt):
        api.finetune(folder / "messages.csv", model, tmp_path / "adapters", training=QUICK)
    resumed = api.finetune(folder / "messages.csv", model, tmp_path / "adapters", training=QUICK)
    assert steps == [1, 2, 3, 3, 4]
    np.testing.assert_allclose(resumed["eval_loss"], whole["eval_loss"], rtol=1e-5)


def test_the_loss_covers_the_reply_alone(smol):
    from doxasim.llm.tuning import training

    example = training._example(tokens := training.ChatTokens(api.LLM(smol)), "Say why.", "Tea is good.", 100)
    assert tokens.tokenizer.decode([label for label in example["labels"] if label >= 0]) == "Tea is good.<|im_end|>"


def test_messages_without_levels_are_model_labelled(tuned, server, tmp_path):
    lines = [json.dumps({"text": f"Message {number % 60}"}) for number in range(64)]
    (tmp_path / "messages.jsonl").write_text("\n".join(lines))
    labeller = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01)
    options = {
        "topic": "ai_dangers",
        "per_level": 10,
        "labeller": labeller,
        "training": dataclasses.replace(QUICK, epochs=0.5),
    }
    assert (
        api.finetune(tmp_path / "messages.jsonl", tuned[0], tmp_path / "out", **options).attrs["labels"]
        == "model-labelled"
    )
    kept = pd.read_json(tmp_path / "out" / "messages.jsonl", lines=True)
    assert kept["text"].nunique() == 50
    assert kept.groupby("level")["score"].mean().is_monotonic_increasing
    assert len(server.requests) == 60


def test_messages_saved_by_a_spreadsheet_give_the_clean_table(tmp_path):
    table = TABLE.assign(text=TABLE["text"] + '\n"Quite"; ça')
    table.to_csv(tmp_path / "clean.csv", index=False)
    table.rename(columns=str.title).to_csv(
        tmp_path / "saved.csv", index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    )
    for name in "clean.csv", "saved.csv":
        assert messages.read(tmp_path / name, None)[0].to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize(
    ("table", "targets", "cause"),
    [
        (TABLE[:-1], [], "Level 5 of 5 has 9 different messages"),
        (TABLE.rename(columns={"text": "body"}), [], "lacks the column text"),
        (TABLE, ["w1"], "The target w1 matches nothing"),
    ],
)
def test_bad_input_is_refused_before_training(tuned, tmp_path, table, targets, cause):
    table.to_csv(tmp_path / "messages.csv", index=False)
    with pytest.raises(InputError, match=cause):
        api.finetune(tmp_path / "messages.csv", tuned[0], tmp_path / "out", training=api.Training(targets=targets))
    assert not (tmp_path / "out").exists()


def test_adapters_of_another_model_or_without_effect_are_refused(tuned, smol, server, tmp_path):
    with pytest.raises(InputError, match=r"made for .*llama, not for .*SmolLM2"):
        api.collect_dyads(api.LLM(smol, adapters=tuned[1] / "adapters"), tmp_path)
    llm = api.LLM(tuned[0], "openai", base_url=server.url, adapters=tuned[1] / "adapters")
    with pytest.raises(InputError, match="level1 changes nothing"):
        api.collect_dyads(llm, tmp_path)
    assert {request["model"] for request in server.requests} == {tuned[0], *(f"level{n}" for n in range(1, 6))}
