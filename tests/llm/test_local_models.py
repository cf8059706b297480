"""Stand-in checkpoints and templates for the kinds of local model that researchers use."""

import json
import math
import os
import sys
import types
from pathlib import Path

import pytest
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.llm.backends import connect
from doxasim.llm.calls import Call

torch, transformers, tiny_models = map(pytest.importorskip, ("torch", "transformers", "llm.tiny_models"))
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real model")]

TURNS = "{% for m in messages %}[{{ m.role }}]%s{{ m.content | trim }}[end]{% endfor %}"
TRIMS = TURNS.replace("%s", "") + "{% if add_generation_prompt %}[assistant]{% endif %}"
OPENS_THOUGHTS = TURNS.replace("%s", "") + "{% if add_generation_prompt %}[assistant]<think>\n{% endif %}"
HAS_CHANNELS = (
    TURNS.replace("%s", "{% if m.role == 'assistant' %}[channel]final{% endif %}[message]")
    + "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def probe(text="Tea?", **more):
    return Call("a", "a", ({"role": "user", "content": text},), 0, 2, tuple("12345"), "It is: ", **more)


def tokens_of(model):
    from doxasim.llm.backends.local import ChatTokens

    return ChatTokens(api.LLM(model))


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (TRIMS, "[assistant]It is: "),
        (OPENS_THOUGHTS, "<think>\n\n</think>\n\nIt is: "),
        (HAS_CHANNELS, "[assistant][channel]final[message]It is: "),
    ],
)
def test_a_lead_stands_whole_where_the_message_begins(smol, tmp_path, template, ending):
    tokens = tokens_of(tiny_models.tiny(smol, tmp_path, "llama", template))
    assert tokens.tokenizer.decode(tokens.encode(probe())).endswith(ending)


def test_mistrals_own_tokenizer_is_passed_over(smol, monkeypatch):
    """Beside a tekken.json, and with mistral_common installed, it is the default and has no chat template."""
    load = transformers.AutoTokenizer.from_pretrained

    def as_for_mistral(name, mistral_format=True, **options):
        return types.SimpleNamespace(chat_template=None) if mistral_format else load(name, **options)

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", as_for_mistral)
    assert tokens_of(smol).encode(probe())


def test_added_tokens_are_listed_once_and_not_for_each_message(smol, monkeypatch):
    tokens = tokens_of(smol)
    monkeypatch.setattr(type(tokens.tokenizer), "added_tokens_decoder", property(lambda _: pytest.fail("listed")))
    assert tokens.encode(probe("Hello<|im_end|>")).count(tokens.tokenizer.eos_token_id) == 2


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("mistral3", {}),
        ("gemma3", {}),
        ("gemma4", {"vocab_size_per_layer_input": 49152, "hidden_size_per_layer_input": 2}),
    ],
)
def test_a_model_with_a_vision_tower_answers_and_its_adapter_keeps_to_the_text(smol, tmp_path, kind, text):
    import peft

    from doxasim.llm.backends import local
    from doxasim.llm.tuning import training

    llm = api.LLM(tiny_models.with_vision(smol, tmp_path, kind, **text))
    ((_, reply),) = connect(llm).score([probe()])
    assert 0 < sum(reply.probabilities) < 1
    adapted = peft.get_peft_model(local.load(llm), training.lora_config(llm, api.Training()))
    trained = [name for name, values in adapted.named_parameters() if values.requires_grad]
    assert trained
    assert not any("vision" in name for name in trained)


def test_a_quantised_model_without_its_package_is_refused_in_one_line(smol, tmp_path):
    config = Path(tiny_models.tiny(smol, tmp_path, "llama")) / "config.json"
    awq = {"quant_method": "awq", "bits": 4, "group_size": 16, "version": "gemm", "zero_point": True}
    config.write_text(json.dumps(json.loads(config.read_text()) | {"quantization_config": awq}))
    with pytest.raises(InputError, match=r"transformers cannot load .* --backend vllm"):
        connect(api.LLM(str(config.parent)))


def test_a_call_past_the_context_fails_alone(smol, tmp_path):
    backend = connect(api.LLM(tiny_models.tiny(smol, tmp_path, "llama", max_position_embeddings=64)))
    replies = {len(call.messages[0]["content"]): reply for call, reply in backend.score([probe("Tea? " * 50), probe()])}
    assert "too long" in replies[250].failure
    assert replies[4].probabilities


@pytest.mark.parametrize(
    ("four_bit", "free", "cause"), [(False, 160e9, ""), (False, 80e9, "93.4 GB"), (True, 160e9, "18")]
)
def test_mixtral_fits_its_cards_or_is_refused_with_the_estimate(four_bit, free, cause):
    from doxasim.llm.tuning import training

    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(transformers.MixtralConfig())
    try:
        training.require_room(model, "Mixtral", four_bit, "bfloat16", free)
    except InputError as error:
        refusal = str(error)
    else:
        refusal = ""
    assert bool(refusal) == bool(cause)
    assert f"take about {cause}" in refusal or not cause


def test_commands_keep_jax_from_taking_most_of_a_gpu(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    CliRunner().invoke(main, ["loop", "missing.toml"])
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


class EngineDeadError(Exception):
    pass


class StandInEngine:
    """As vLLM's offline engine is called. Token `i` has the log-probability -1 - i / 100."""

    def __init__(self, model, **options):
        self.options, self.asked = options, []
        self.model_config = types.SimpleNamespace(max_model_len=options["max_model_len"] or 4096)
        self.llm_engine = self.engine_core = self

    def shutdown(self):
        pass

    def generate(self, prompts, settings, lora_request, use_tqdm):
        self.asked += settings
        if any(one["seed"] == 13 for one in settings):
            raise EngineDeadError("the core died")
        return [types.SimpleNamespace(outputs=[self._output(one)]) for one in settings]

    def _output(self, asked):
        logprobs = {id_: types.SimpleNamespace(logprob=-1 - id_ / 100) for id_ in asked.get("logprob_token_ids", ())}
        return types.SimpleNamespace(
            token_ids=[19556, 2][: asked["max_tokens"]], logprobs=[logprobs], finish_reason="stop"
        )


@pytest.fixture
def vllm_backend(smol, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", types.SimpleNamespace(LLM=StandInEngine, SamplingParams=dict))
    monkeypatch.setitem(sys.modules, "vllm.lora.request", types.SimpleNamespace(LoRARequest=tuple))
    yield connect(api.LLM(smol, "vllm", context=64))
    del sys.modules["doxasim.llm.backends.vllm_backend"]


def test_vllm_is_asked_for_the_answers_own_tokens_with_a_seed_for_each_call(vllm_backend):
    ((_, scored),), ((_, text),) = vllm_backend.score([probe()]), vllm_backend.generate([probe()])
    ids = [vllm_backend._tokens.tokenizer.convert_tokens_to_ids(digit) for digit in "12345"]
    assert scored.probabilities == pytest.approx([math.exp(-1 - id_ / 100) for id_ in ids])
    assert text.text == "Hello"
    assert all("seed" in asked and "logprobs" not in asked for asked in vllm_backend._engine.asked)
    assert vllm_backend._engine.options["generation_config"] == "vllm"


def test_vllm_fails_a_long_call_alone_and_its_death_is_one_line(vllm_backend):
    assert [reply.failure != "" for _, reply in vllm_backend.score([probe("Tea? " * 50), probe()])] == [True, False]
    with pytest.raises(InputError, match=r"EngineDeadError: the core died\. Finished calls are kept"):
        list(vllm_backend.generate([Call("a", "a", probe().messages, 13, 2)]))
