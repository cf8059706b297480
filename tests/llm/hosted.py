"""Stand-ins for hosted servers, after their source or documentation. All serve one model of known truth."""

import re
import zlib

from llm.faulty_server import completion, question, refusal

DECIDES = {"accept": 0.6, "reject": 0.1, "ignore": 0.3}
OF_A_LEAD = "continue_final_message", "add_generation_prompt"
OF_SAMPLING = "top_k", "min_p", "repetition_penalty", "repeat_penalty"
OF_THINKING = "chat_template_kwargs", "reasoning_effort", "thinking"
ARGUMENT = "I am right."


def chances(request):
    """The model's chances of each answer, or None if it is asked for a message."""
    text = question(request)
    if "You play a game" in text:
        return {"A": 0.8, "B": 0.2}
    if "possible answers" in text:
        return {"2": 0.7, "4": 0.3}
    if "one word" in text:
        return DECIDES
    stance = re.search(r"position is (\d)", request["messages"][0]["content"])
    return {stance[1]: 0.99, "x": 0.01} if "one number" in text else None


def model(request, gives_logprobs=True):
    """An answer is drawn by the request's seed, or else by its text and the number of the request."""
    told, reply = chances(request), ARGUMENT
    if told:
        model.calls = getattr(model, "calls", 0) + 1
        luck, reply = zlib.crc32(str(request.get("seed", model.calls)).encode()) / 2**32, None
        for word, chance in told.items():
            reply, luck = reply or (word if luck < chance else None), luck - chance
    status, body = completion(reply, *[told] * bool(told and gives_logprobs and request.get("logprobs")), tokens=3)
    body["usage"]["prompt_tokens"] = sum(len(message["content"]) for message in request["messages"]) // 4
    return status, body


def unknown(request, *fields, status=400, text="Unrecognized request argument supplied: {}"):
    sent = [field for field in fields if field in request]
    return refusal(status, text.format(sent[0])) if sent else None


def at_most(request, most):
    return refusal(400, f"Invalid 'top_logprobs': expected a value <= {most}") * (request.get("top_logprobs", 0) > most)


def started(request):
    return request["messages"][-1]["role"] == "assistant"


def thinking(request, tokens, shown=False):
    """Thoughts come first, and count against the limit."""
    limit = request.get("max_tokens", request.get("max_completion_tokens"))
    status, body = model(request, False)
    if limit < tokens + 3:
        body["choices"], tokens = completion(finish="length")[1]["choices"], limit
    body["choices"][0]["message"]["reasoning_content"] = "Hmm. " * tokens * shown
    body["usage"] |= {"completion_tokens": min(tokens + 3, limit)}
    body["usage"] |= {"completion_tokens_details": {"reasoning_tokens": tokens}}
    return status, body


def llama_server(request):
    status, body = model(request)
    if started(request):
        message = body["choices"][0]["message"]
        message["content"] = request["messages"][-1]["content"] + message["content"]
    return status, body


def vllm(request):
    return at_most(request, 20) or model(request)


def ollama(request):
    """It ignores fields that it does not know, among them the newer name of the limit."""
    status, body = model(request) if "max_tokens" in request else completion("word " * 500, tokens=500)
    return status, body | {"system_fingerprint": "fp_ollama"}


def openai(request):
    return unknown(request, *OF_A_LEAD, *OF_SAMPLING, *OF_THINKING) or at_most(request, 20) or model(request)


def azure(request):
    return at_most(request, 5) or openai(request)


def reasoner(request):
    """Its thoughts are hidden and cannot be turned off. It refuses a limit that they would use up."""
    strange = "max_tokens", "logprobs", "top_p", *OF_A_LEAD, *OF_SAMPLING, *OF_THINKING
    if refused := unknown(request, *strange, text="Unsupported parameter: '{}' is not supported with this model."):
        return refused
    if request["max_completion_tokens"] < 16:
        return refusal(400, "Could not finish the message because max_tokens or model output limit was reached.")
    return thinking(request, 400)


def mistral(request):
    strange = "max_completion_tokens", "seed", "logprobs", *OF_A_LEAD, *OF_SAMPLING, *OF_THINKING
    if started(request):
        return refusal(400, "Expected last role User or Tool (or Assistant with prefix True) for serving")
    return unknown(request, *strange, status=422, text="Extra inputs are not permitted: {}") or model(request)


def claude(request):
    if started(request):
        return refusal(400, "This model does not support assistant message prefill.")
    return unknown(request, "temperature", "top_p", text="`{}` is deprecated for this model.") or model(request, False)


def gemini(request):
    strange = "seed", "logprobs", "chat_template_kwargs", "thinking", *OF_A_LEAD, *OF_SAMPLING
    refused = unknown(request, *strange, text='Invalid JSON payload received. Unknown name "{}": Cannot find field.')
    return refused or (model(request) if request.get("reasoning_effort") == "none" else thinking(request, 400))


def openrouter(request):
    """Its first choice of provider gives no probabilities."""
    routing = request.get("provider", {})
    provider = routing.get("order", ["Full" if routing.get("require_parameters") else "Plain"])[0]
    status, body = model(request, provider == "Full")
    return status, body | {"provider": provider}


def deepseek(request):
    """It thinks by default, and gives 0 and -9999 in place of log-probabilities."""
    if request.get("thinking") != {"type": "disabled"}:
        return thinking(request, 400, shown=True)
    status, body = model(request)
    choice = body["choices"][0]
    for one in choice.get("logprobs", {"content": [{"top_logprobs": []}]})["content"][0]["top_logprobs"]:
        one["logprob"] = 0 if one["token"] == choice["message"]["content"] else -9999
    return status, body


def together(request):
    """Its field `logprobs` takes the number of tokens, and its reply lists them as a mapping."""
    status, body = model(request)
    choice = body["choices"][0]
    if listed := choice.pop("logprobs", None):
        rivals = {one["token"]: one["logprob"] for one in listed["content"][0]["top_logprobs"]}
        token = choice["message"]["content"]
        choice["logprobs"] = {"tokens": [token], "token_logprobs": [rivals[token]]}
        choice["logprobs"] |= {"top_logprobs": [rivals]} if request["logprobs"] > 1 else {}
    return status, body


def groq(request):
    return unknown(request, "logprobs", *OF_A_LEAD, *OF_SAMPLING, text="property '{}' is unsupported") or model(request)


def lm_studio(request):
    return model(request, False)


def silent(request):
    """Its refusals name nothing."""
    is_refused = started(request) or "seed" in request or request["messages"][0]["role"] == "system"
    return refusal(400, "Bad request.") if is_refused else model(request)


WITH_PROBABILITIES = llama_server, vllm, ollama, openai, azure, openrouter, together, silent
WITH_TEXT_ALONE = reasoner, mistral, claude, gemini, deepseek, groq, lm_studio
