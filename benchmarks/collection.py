"""Real collection: its speed, the memory of adapters, and how well backends agree.

python benchmarks/collection.py speed                       beside a plain loop over one conversation at a time
python benchmarks/collection.py memory ADAPTERS             with five adapters, beside the base model
python benchmarks/collection.py agreement BACKEND [URL]     in bfloat16, beside transformers in float32
"""

import itertools
import sys
import tempfile
import time

import numpy as np
import processes

from doxasim.llm import backends, preparing, prompts
from doxasim.llm.agents import Setting
from doxasim.llm.calls import Call, Reply
from doxasim.llm.design import Design
from doxasim.llm.meetings import Meeting, Party, Situation
from doxasim.llm.options import LLM

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS, TOKENS = 1, 40
PLAIN_DISCUSSIONS = 3


def plain_loop():
    """Discussions a minute, with the same prompts and `generate` on each whole conversation."""
    import torch
    import transformers

    from doxasim.llm.backends.local import ChatTokens

    model, tokens = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"), ChatTokens(LLM(MODEL))

    @torch.inference_mode()
    def reply(call):
        prompt = torch.tensor([tokens.encode(call)])
        if call.answers:
            chances = model(prompt, logits_to_keep=1).logits[0, -1].float().softmax(-1)
            return Reply(probabilities=[float(chances[tokens.spellings(answer)].sum()) for answer in call.answers])
        written = model.generate(prompt, max_new_tokens=call.max_tokens, do_sample=True, top_k=0)
        return Reply(tokens.decode(written[0, prompt.shape[1] :].tolist()))

    llm = LLM(MODEL, max_tokens=TOKENS, min_mass=0.001, keep_cut_off=True)
    setting, start = Setting(llm, 0, prompts.load(None)), time.perf_counter()
    script = preparing.script_for(Design("climate_change", protocol="dyad", rounds=ROUNDS))
    for index in range(PLAIN_DISCUSSIONS):
        situation = Situation((Party(index + 1, persona=0), Party(3 - index, persona=0)))
        talk, replies = script.hold(Meeting(str(index), situation), setting), None
        try:
            while True:
                replies = [reply(call) for call in talk.send(replies)]
        except StopIteration:
            continue
    return 60 * PLAIN_DISCUSSIONS / (time.perf_counter() - start)


def speed():
    # Imported here because vLLM's CPU build cannot start once numba is loaded.
    from doxasim import api

    plain = plain_loop()
    llm = LLM(MODEL, dtype="float32", max_tokens=TOKENS, keep_cut_off=True, min_mass=0.001, check=False)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        data = api.collect_dyads(llm, folder, repeats=1, rounds=ROUNDS)
        ours = 60 * int(data["complete"].sum()) / (time.perf_counter() - start)
    print(f"{ours:.1f} discussions a minute against the plain loop's {plain:.1f}: {ours / plain:.1f} times")


def memory(adapters):
    def peak(*more):
        with tempfile.TemporaryDirectory() as folder:
            options = [
                "--cell=0,6",
                "--cell=2,4",
                "--cell=3,5",
                "--repeats=2",
                "--max-tokens=8",
                "--keep-cut-off",
                "--min-mass=0.001",
                "--no-check",
            ]
            return processes.doxasim("collect", "debates", f"--model={MODEL}", *options, *more, "-o", folder).gigabytes

    base, tuned = peak(), peak("--adapters", adapters)
    print(f"{tuned:.2f} GB with five adapters against {base:.2f} GB: {tuned / base:.2f} times")


def agreement(backend, url=None):
    claims = "tea is good", "war is a fine thing", "cats can think", "taxes are too high", "the Earth is warming"
    asked = itertools.product(claims, ("", "You strongly disagree. ", "You strongly agree. ", "You are unsure. "))
    texts = [f"{persona}How much do you agree that {claim}? Answer from 1 to 5." for claim, persona in asked]
    calls = [Call(x, x, ({"role": "user", "content": x},), 0, 1, tuple("12345"), "My answer is: ") for x in texts]

    def scores(llm):
        replies = {call.id: reply.probabilities for call, reply in backends.connect(llm).score(calls)}
        return np.array([replies[text] for text in texts])

    small = {"context": 1024, "eager": True} if backend == "vllm" else {}
    gaps = abs(scores(LLM(MODEL, backend, dtype="bfloat16", base_url=url, **small)) - scores(LLM(MODEL)))
    print(f"{backend}: probabilities differ by {gaps.mean():.4f} on average and {gaps.max():.4f} at most")


if __name__ == "__main__":
    {"speed": speed, "memory": memory, "agreement": agreement}[sys.argv[1]](*sys.argv[2:])
