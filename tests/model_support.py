# SPDX-License-Identifier: MIT
"""What the tests of the model clients share: a ledger, and a model's server on this machine's loopback."""

import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from qx.base.progress import Progress
from qx.propose.models.clients import Prompt, Reply

PROMPT = Prompt("The rules.", "The kernel.", "The task.")


class Answer(Reply):
    word: str


@dataclass
class Books:
    cap: float = 25
    uses: list = field(default_factory=list)
    transcripts: list = field(default_factory=list)

    def reserve(self, usd):
        return nullcontext()

    def charge(self, use):
        self.uses.append(use)

    def save_transcript(self, text):
        self.transcripts.append(text)
        return f"transcripts/{len(self.transcripts)}.md"

    def usd_left(self):
        return self.cap - sum(use.usd or 0 for use in self.uses)


def ask(client, books, progress=None, role="author"):
    return client.ask(role, PROMPT, Answer, books, progress or Progress())


@dataclass
class Response:
    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    ending: str = "whole"
    """Or `broken`, which drops the connection mid-body, or `hanging`."""


def events(*blocks, stop_reason="end_turn", stop_details=None, output_tokens=100):
    """A whole reply. A string stands for a text block, which comes in two deltas."""
    usage = {"input_tokens": 1000, "output_tokens": 1, "cache_creation_input_tokens": 2000}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-that-answered", "content": []}
    sent = [{"type": "message_start", "message": message | {"usage": usage | {"cache_read_input_tokens": 5000}}}]
    for index, block in enumerate(blocks):
        start = {"type": "text", "text": ""} if isinstance(block, str) else block
        sent.append({"type": "content_block_start", "index": index, "content_block": start})
        for half in (block[:5], block[5:]) if isinstance(block, str) else ():
            sent.append({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": half}})
        sent.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": stop_reason, "stop_details": stop_details}
    ending = {"type": "message_delta", "delta": delta, "usage": {"output_tokens": output_tokens}}
    return [*sent, ending, {"type": "message_stop"}]


def stream(sent, ending="whole"):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in sent)
    return Response(body.encode(), headers={"content-type": "text/event-stream"}, ending=ending)


def completion(text, finish_reason="stop", usage=True, **delta):
    """A chat completion's stream."""
    choices = [{"delta": {"content": half} | delta, "finish_reason": None} for half in (text[:5], text[5:])]
    chunks = [{"choices": [choice]} for choice in [*choices, {"delta": {}, "finish_reason": finish_reason}]]
    counts = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    chunks += [{"choices": [], "usage": counts}] * usage
    lines = [*(json.dumps(chunk | {"model": "/models/small.gguf"}) for chunk in chunks), "[DONE]"]
    body = "".join(f"data: {line}\n\n" for line in lines)
    return Response(body.encode(), headers={"content-type": "text/event-stream"})


def error_body(kind, message="No.", code=None):
    return {"type": "error", "error": {"type": kind, "message": message, "details": {"error_code": code}}}


def failure(status, message="No.", code=None, headers=None):
    body = json.dumps(error_body("api_error", message, code)).encode()
    return Response(body, status, {"content-type": "application/json"} | (headers or {"retry-after-ms": "1"}))


class LoopbackApi(ThreadingHTTPServer):
    """Gives `responses` in order, and the last one from then on. One may be a function of the request's body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.requests = [], []
        self.asked, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = self.server
        response = api.responses[min(len(api.requests), len(api.responses) - 1)]
        api.requests.append(self)
        response = response(self.body) if callable(response) else response
        self.send_response(response.status)
        length = len(response.body) + (response.ending != "whole")
        for name, value in (response.headers | {"content-length": length}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)
        api.asked.set()
        if response.ending == "hanging":
            self.rfile.read(1)
            api.hung_up.set()

    def log_message(self, *arguments):
        pass
