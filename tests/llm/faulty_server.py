"""A stand-in for an OpenAI server, to inject faults. Its replies depend on the request alone."""

import json
import math
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = [*"1234567", " accept", " reject", " ignore"]


def completion(text="", *positions, finish="stop", tokens=1, **message):
    """A reply with the status 200. Each of `positions` maps the likeliest tokens to their chances."""
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    listed = [[{"token": token, "logprob": math.log(chance)} for token, chance in one.items()] for one in positions]
    if listed:
        choice["logprobs"] = {"content": [{"top_logprobs": top} for top in listed]}
    return 200, {"choices": [choice], "usage": {"completion_tokens": tokens}}


def refusal(status, message):
    return status, {"error": {"message": message}}


def question(request):
    return next(message["content"] for message in request["messages"][::-1] if message["role"] == "user")


def conformist(request):
    """Answers in games and views by a known rule: the more often an option is named, the likelier it is."""
    text = question(request)
    if "go on following" in text:
        own, other = re.findall(r"(?:answer is|answers) (\w)", text)
        return completion("", {" yes": 0.95, " no": 0.05} if own == other else {" yes": 0.5, " no": 0.5})
    if "You play a game" in text:
        options = re.findall(r"\b[A-Z]\b", re.search(r"at once, from: (.*)", text)[1])
        weights = {word: 0.1 + text.count(f"partner chose {word}") ** 2 for word in sorted(options)}
    elif "possible answers" in text:
        heard = {word: int(count) for word, count in re.findall(r"(\w)(?: \([a-z ]+\))? from (\d+) of them", text)}
        own = re.findall(r"(?:so far:|then) (\w)", text)[-1:]
        weights = {word: 0.05 + (word in own) + 2 * heard.get(word, 0) / (sum(heard.values()) or 1) for word in "12345"}
        weights["1"] += "sceptic" in request["messages"][0]["content"]
        weights[re.search(r"answers are: (\w)", text)[1]] += 0.5
    else:
        return None
    return completion("", {word: weight / sum(weights.values()) for word, weight in weights.items()})


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.fault = lambda number: None
        """From a request's number to None, a status, "hang" or "no logprobs"."""
        self.text, self.tokens = None, 3
        self.respond = lambda request: None
        """From a request to None, or to the status and the body, as JSON or as bytes, of a server of another kind."""
        self.paths, self.keys = [], []
        self.headers = {"Retry-After-Ms": "1"}
        self.closing = threading.Event()

    def handle_error(self, *_):
        """Killed and impatient clients are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths.append(self.path)
        self.server.keys.append(self.headers["api-key"])
        fault = self.server.fault(len(self.server.requests))
        if not fault and (reply := self.server.respond(request)):
            self._send(*reply)
        elif fault == "hang":
            self.server.closing.wait()
        elif isinstance(fault, int):
            self._send(fault, {"error": {"message": f"refused {self.headers['Authorization']}"}})
        else:
            self._send(
                200, {"choices": [self._choice(request, fault)], "usage": {"completion_tokens": self.server.tokens}}
            )

    def _choice(self, request, fault):
        mark = zlib.crc32(json.dumps([request["messages"], request.get("seed")]).encode())
        text = f"Reply {mark} {{braces}} $dollar" if self.server.text is None else self.server.text
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        if request.get("logprobs") and fault != "no logprobs":
            top = [{"token": word, "logprob": math.log((1 + (mark >> 2 * i) % 4) / 40)} for i, word in enumerate(WORDS)]
            choice["logprobs"] = {"content": [{"top_logprobs": top}]}
        return choice

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass
