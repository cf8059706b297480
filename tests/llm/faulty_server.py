"""A stand-in for an OpenAI server, to inject faults. Its replies depend on the request alone."""

import json
import math
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = [*"1234567", " accept", " reject", " ignore"]


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.fault = lambda number: None
        """From a request's number to None, a status, "hang" or "no logprobs"."""
        self.text, self.tokens = None, 3
        self.closing = threading.Event()

    def handle_error(self, *_):
        """Killed and impatient clients are part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        fault = self.server.fault(len(self.server.requests))
        if fault == "hang":
            self.server.closing.wait()
        elif isinstance(fault, int):
            self._send(fault, {"error": {"message": f"refused {self.headers['Authorization']}"}})
        else:
            self._send(
                200, {"choices": [self._choice(request, fault)], "usage": {"completion_tokens": self.server.tokens}}
            )

    def _choice(self, request, fault):
        mark = zlib.crc32(json.dumps([request["messages"], request["seed"]]).encode())
        text = f"Reply {mark} {{braces}} $dollar" if self.server.text is None else self.server.text
        choice = {"message": {"content": text}, "finish_reason": "length"}
        if request.get("logprobs") and fault != "no logprobs":
            top = [{"token": word, "logprob": math.log((1 + (mark >> 2 * i) % 4) / 40)} for i, word in enumerate(WORDS)]
            choice["logprobs"] = {"content": [{"top_logprobs": top}]}
        return choice

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
