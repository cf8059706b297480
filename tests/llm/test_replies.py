"""Replies that could be misread: labels that are words, signs and digits of other scripts, and thoughts in the text."""

import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llm.faulty_server import completion, question

from doxasim import InputError, api
from doxasim.llm import thoughts
from doxasim.llm.replies import read_answer, spelling

NUMBERS = [str(number) for number in range(-10, 31)]
SAID = "Parks are good for us."


def llm(server, **options):
    return api.LLM("stand-in", "openai", base_url=server.url, **{"lead": False} | options)


def answers(server, folder, situation, scale, **options):
    api.collect_view(llm(server, **options), folder, situations=situation, **scale)
    return pd.read_csv(folder / "opinions.csv", keep_default_na=False).iloc[-1]


@pytest.mark.parametrize(
    ("scale", "situation", "word", "meant"),
    [
        ({"scale": "0..10"}, "5:" + ",".join("1" * 11), "I", "2"),
        ({"scale": "0..10"}, "5:" + ",".join("1" * 11), " a", "2"),
        ({"choices": "bus,train,car"}, "bus:1,1,1", "A", "car"),
        ({"choices": "H,I,J"}, "H:1,1,1", "I", "J"),
        ({"choices": "A,B,C"}, "A:1,1,1", " a", "C"),
    ],
)
def test_a_word_that_begins_a_reply_is_no_answer(server, tmp_path, scale, situation, word, meant):
    def respond(request):
        offered = re.search(r"answers are: (.*)\. Reply", question(request))[1]
        return completion(word, {word: 0.4, offered.split(", ")[2][0]: 0.6})

    server.respond = respond
    assert float(answers(server, tmp_path, situation, scale)[f"p_{meant}"]) == 1


def test_a_users_own_label_a_is_not_counted_where_it_begins_a_sentence(server, tmp_path):
    server.respond = lambda request: completion("A fair", {"A": 0.7, "B": 0.3}, {" fair": 1})
    with pytest.raises(InputError, match="first word is also an option's label"):
        api.collect_game(llm(server), tmp_path, situations="none")
    server.respond = lambda request: completion("A is", {"A": 0.7, "B": 0.3}, {" is": 1})
    assert api.collect_game(llm(server), tmp_path, situations="none").attrs["failed"] == 0


def test_a_minus_sign_reaches_the_data(server, tmp_path):
    server.respond = lambda request: completion("\N{MINUS SIGN}3")
    assert answers(server, tmp_path, "0:" + ",".join("1" * 21), {"scale": "-10..10"})["opinion"] == -3


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("\N{EN DASH}3", "-3"),
        ("\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH DIGIT THREE}", "-3"),
        ("**\N{NON-BREAKING HYPHEN}3**.", "-3"),
        ("\N{ARABIC LETTER MARK}-\N{ARABIC-INDIC DIGIT THREE}", "-3"),
        ("\N{DEVANAGARI DIGIT ONE}\N{DEVANAGARI DIGIT ZERO}", "10"),
        ("+3", "3"),
        ("My answer is: (-3)", "-3"),
        *[
            (unclear, None)
            for unclear in ("- 3", "3-", "±3", "~3", "<3", "3%", ".5", "2²", "1½", "3-4", "\N{EM DASH}3")
        ],
    ],
)
def test_a_number_is_read_with_its_sign_or_not_at_all(reply, answer):
    assert read_answer(reply, NUMBERS, [""] * len(NUMBERS)) == answer


@pytest.mark.parametrize("reply", ["4 (agree)", "4 - Agree.", "Agree!", "4) agree", "**4**: agree"])
def test_an_answer_may_come_with_its_meaning(reply):
    assert read_answer(reply, ["2", "4"], ["disagree", "agree"]) == "4"


@given(
    st.integers(-10, 30), st.sampled_from([0x30, 0x660, 0x6F0, 0x966, 0xE50, 0xFF10]), st.sampled_from("-\u2212\uff0d")
)
def test_every_script_spells_the_same_number(number, zero, minus):
    written = str(number).translate({ord("-"): minus} | {ord("0") + digit: zero + digit for digit in range(10)})
    assert read_answer(written, NUMBERS) == spelling(written) == str(number)


GEMMA = f"<|channel>thought\nPRIVATE plan.<channel|>{SAID}"
HARMONY = f"<|channel|>analysis<|message|>PRIVATE plan.<|end|><|start|>assistant<|channel|>final<|message|>{SAID}"


@pytest.mark.parametrize(
    "reply",
    [
        GEMMA,
        HARMONY + "<|return|>",
        f"analysisPRIVATE plan.assistantfinal{SAID}",
        f"[THINK]PRIVATE[/THINK]{SAID}",
        f"PRIVATE</think>\n\n{SAID}",
        f"<seed:think>PRIVATE</seed:think>{SAID}",
        f"◁think▷PRIVATE◁/think▷{SAID}",
        f"{SAID}<Reflection>PRIVATE</Reflection>",
        f"PRIVATE <answer>{SAID}</answer>",
        f"<|START_THINKING|>PRIVATE<|END_THINKING|><|START_RESPONSE|>{SAID}<|END_RESPONSE|>",
        f"<|begin_of_thought|>PRIVATE<|end_of_thought|><|begin_of_solution|>{SAID}<|end_of_solution|>",
    ],
)
def test_thoughts_are_parted_from_the_message(reply):
    parted = thoughts.apart(reply)
    assert (parted.message.strip(), parted.unknown_mark) == (SAID, "")
    assert "PRIVATE" in parted.thoughts


@pytest.mark.parametrize(
    ("reply", "mark"),
    [
        (f"<plan>PRIVATE</plan>{SAID}", "<plan>"),
        (f"<unused94>PRIVATE<unused95>{SAID}", "<unused94>"),
        (f"PRIVATE<|sep|>{SAID}", "<|sep|>"),
        (f"PRIVATE [BEGIN FINAL RESPONSE]{SAID}", "[BEGIN FINAL RESPONSE]"),
        (f"{SAID}<think>PRIVATE", "<think>"),
        ("<script>alert(1)</script> If 1 < 2 and 3 > 2, <b>agree</b> [1].", ""),
        ("<ACCEPT>", ""),
    ],
)
def test_an_unknown_mark_is_named_and_html_stays_text(reply, mark):
    assert thoughts.apart(reply) == ("", reply, mark)


@pytest.mark.parametrize("reply", [GEMMA, HARMONY, f"<plan>PRIVATE</plan>{SAID}"])
def test_no_agent_hears_thoughts(server, tmp_path, reply):
    server.respond = lambda request: None if request.get("logprobs") else completion(reply)
    model = llm(server, min_mass=0.01)
    if "<plan>" in reply:
        with pytest.raises(InputError, match="the mark <plan>"):
            api.collect_debates(model, tmp_path, cells=[(2, 5)], repeats=2)
    else:
        assert api.collect_debates(model, tmp_path, cells=[(2, 5)], repeats=2).attrs["completed"] == 2
        assert SAID in question(server.requests[-1])
    assert "PRIVATE" not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        *[
            (x, "4")
            for x in ("4/5", "I'd say 4 out of 5", "Rating: 4", r"\boxed{4}", '{"answer": 4}', "4.0", "4\n\nAll do.")
        ],
        *[(x, None) for x in ("4/10", "4.5", "1. Cars are loud", "4\nOr rather 2.", "I accept. No, I reject it.")],
        ("Accept. That convinces me.", "accept"),
    ],
)
def test_an_answer_may_stand_in_a_frame_or_before_a_reason_that_names_no_other(reply, answer):
    assert read_answer(reply, ["accept", "reject"] if "ccept" in reply else list("54321")) == answer


def test_a_token_may_carry_its_vocabularys_mark_for_a_space():
    assert spelling("\u0120Accept") == spelling("\u2581accept") == "accept"
