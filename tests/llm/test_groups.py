import json
import re

import pandas as pd
import pytest
from llm.faulty_server import completion, question

from doxasim import InputError, api

QUESTIONS = pd.DataFrame(
    {"question": ["Sky?", "Grass {x}?"], "options": ["red|blue|green", "red|green"], "truth": ["B", "green"]}
)


def knows(request):
    """The model "wise" takes green for grass and blue for the sky. Any other takes red."""
    text = "\n".join(message["content"] for message in request["messages"])
    word = "red" if request["model"] != "wise" else "green" if "Grass" in text else "blue"
    if not request.get("logprobs"):
        return completion(word if "final answer" in question(request) else f"Because {request['model']} says so.")
    label = re.search(rf"(\w) \({word}\)", text)
    return completion("", {label[1] if label else word: 1.0})


def collect(server, folder, **options):
    server.respond = knows
    llm = api.LLM("wise", backend="openai", base_url=server.url)
    return api.collect_group(llm, folder, **{"questions": QUESTIONS, "agents": 4, "sweeps": 1} | options)


def test_several_models_hear_each_other_and_nothing_is_paid_twice(server, tmp_path):
    data = collect(server, tmp_path, with_models=["dull"])
    assert (data["shares"].values[..., 0] == 0.5).all()
    assert data["person_trait_model"].values.tolist() == ["wise", "dull"] * 4
    heard = [question(one) for one in server.requests if one["model"] == "wise"]
    assert any(text.count("Because dull says so.") == 2 and "Grass {x}?" in text for text in heard)
    paid = len(server.requests)
    assert collect(server, tmp_path, with_models=["dull"])["shares"].equals(data["shares"])
    assert len(server.requests) == paid
    assert (api.import_data(tmp_path / "opinions.csv")["shares"].values == data["shares"].values).all()


def test_agents_with_one_prompt_share_a_call_and_a_stubborn_one_stays_wrong(server, tmp_path):
    data = collect(server, tmp_path, arguments=False, committed=0.25, committed_opinion="wrong")
    assert (data["shares"].values[..., 0] == 0.75).all()
    assert len(server.requests) == 4


def test_free_answers_from_json_lines(server, tmp_path):
    lines = [{"question": "Sky?", "answer": "Blue"}, {"question": "Sea?", "answer": "grey"}]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = collect(server, tmp_path / "out", questions=tmp_path / "q.jsonl", arguments=False)
    assert data["shares"].values[:, -1, 0].tolist() == [1, 0]


def test_a_truth_that_is_no_option_is_refused_before_any_call(server, tmp_path):
    with pytest.raises(InputError, match="row 1: truth is 'pink', but must be one of the options"):
        collect(server, tmp_path, questions=QUESTIONS.assign(truth=["red", "pink"]))
    assert not server.requests
