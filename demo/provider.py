"""A stand-in model provider on a loopback port, for the demo, the benchmarks and the tests.

It shares no code with askonce, so the two cannot agree on a mistake. Like the real ones it sets cookies, names each
request, reports rate limits, compresses and chunks its replies, keeps streams alive and remembers responses.
It counts a prompt's tokens, and on OpenAI's and Anthropic's APIs reports those that its prefix cache held.
`python -m demo.provider` runs it for the programs in examples/.
"""

import argparse
import base64
import gzip
import hashlib
import json
import re
import secrets
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from demo import token_counts, vendors
from demo.token_counts import Counts

Json = dict[str, Any]

GATE_SECONDS = 30
_KEEP_ALIVE = b": keep-alive\n\n"
_CREATED = 1_800_000_000
_PREFIX = re.compile(r"^(?:/openai(?:/deployments/[^/]+)?)?(?:/v1(?=/))?")  # Azure's, and the version
_GOOGLE = re.compile(r"/models/([^/:]+):(\w+)$")
_BEDROCK = re.compile(r"/model/(.+)/invoke(-with-response-stream)?$")


class Request(NamedTuple):
    method: str
    path: str  # with its query
    headers: dict[str, str]  # names in lower case
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(gzip.decompress(self.body) if self.headers.get("content-encoding") == "gzip" else self.body)


@dataclass
class Script:
    """How to treat one request. Whatever is left out is as usual."""

    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    chunks: Sequence[bytes] | None = None  # the body; a usual stream has one event a chunk
    content_type: str | None = None  # of `chunks`, if they are neither JSON nor server-sent events
    edit: Callable[[bytes], bytes] | None = None  # applied to each chunk
    hold: threading.Event | None = None  # nothing is sent until this is set
    gates: Mapping[int, threading.Event] = field(default_factory=dict)  # by the index of the chunk they hold back
    stop_after: int | None = None  # send only this many chunks; -1 is all but the last
    drop: bool = False  # then drop the connection; with no chunk to send, before even the status


class Provider:
    """`url` is the base URL for every SDK but OpenAI's, which takes `url + "/v1"`.

    `answer` turns the last user text into the answer. `latency` is the wait before each reply, in seconds.
    With `calls_tools`, a chat that is not streamed calls each of its tools once, with no arguments, before it answers.
    """

    def __init__(
        self, answer: Callable[[str], str] | None = None, latency: float = 0, port: int = 0, calls_tools: bool = False
    ) -> None:
        self.answer, self.latency, self.port, self.calls_tools = answer, latency, port, calls_tools
        self.requests: list[Request] = []
        self.scripts: deque[Script] = deque()
        self.conversations: dict[str, list[Json]] = {}  # by the id of the response that ended each
        self.digests: dict[str, str] = {}  # Ollama's models. A request for the list is not among `requests`.
        self.models: list[Json] = []  # OpenAI's list, as askonce gets it. Its request is not among them either.
        self.hang_ups = 0  # replies whose reader left before the end
        self._lock, self._prefixes = threading.Lock(), token_counts.PrefixCache()

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def script(self, status: int = 200, **how: Any) -> None:
        """Queue a `Script` for the next request that has none."""
        self.scripts.append(Script(status, **how))

    def receive(self, request: Request) -> tuple[Script, str, Sequence[bytes]]:
        """The script, content type and body for a request."""
        if request.path == "/api/tags":
            listed = [{"name": name, "model": name, "digest": digest} for name, digest in self.digests.items()]
            return Script(), *vendors.whole({"models": listed})
        if request.path.endswith("/models") and request.headers.get("user-agent") == "askonce":
            return Script(), *vendors.whole({"object": "list", "data": self.models})
        with self._lock:
            self.requests.append(request)
            number, script = len(self.requests), self.scripts.popleft() if self.scripts else Script()
        if script.chunks is not None:
            streamed = b"".join(script.chunks).startswith((b"data:", b"event:"))
            return (
                script,
                script.content_type or ("text/event-stream" if streamed else "application/json"),
                script.chunks,
            )
        if script.status != 200:
            reply: Any = {"type": "error", "error": {"type": "api_error", "message": f"scripted {script.status}"}}
        else:
            try:
                reply = self._usual(request, number)
            except (ValueError, LookupError, TypeError, AttributeError):
                script, reply = Script(400), {"error": {"type": "invalid_request_error", "message": "unreadable"}}
        if isinstance(reply, tuple):
            return script, *reply
        if isinstance(reply, list):
            return script, "text/event-stream", [reply[0], _KEEP_ALIVE + reply[1], *reply[2:]]
        return script, "application/json", [json.dumps(reply).encode()]

    def _usual(self, request: Request, number: int) -> Json | list[bytes] | vendors.Body:
        route = _PREFIX.sub("", unquote(request.path.partition("?")[0]))
        if request.method == "POST" and (reply := self._other_vendors(route, request, number)):
            return reply
        if request.method == "POST" and route == "/embeddings":
            return _embeddings(request.json)
        if request.method == "DELETE" and route.startswith("/responses/"):
            del self.conversations[route.rpartition("/")[2]]
            return {"id": route.rpartition("/")[2], "object": "response", "deleted": True}
        if request.method != "POST" or route not in _APIS:
            return {"object": "list", "data": [], "has_more": False, "number": number}
        body = request.json
        text = self._text(body, number)
        if route == "/responses":
            self._remember(body, text, number)
        counts = self._prefixes.marked(body) if route == "/messages" else self._prefixes.automatic(body)
        reply = _APIS[route](body, text, number, counts)
        if self.calls_tools and route == "/chat/completions" and isinstance(reply, dict):
            reply["choices"][0] |= _next_tool_call(body, number)
        is_azure_chat = request.path.startswith("/openai/") and route == "/chat/completions"
        return vendors.with_content_filter(reply) if is_azure_chat else reply

    def _other_vendors(self, route: str, request: Request, number: int) -> Json | list[bytes] | vendors.Body | None:
        if route in ("/api/embed", "/api/embeddings"):
            return vendors.ollama_embeddings(request.json, vector_of)
        if route in ("/api/chat", "/api/generate", "/completions"):
            api = vendors.completions if route == "/completions" else vendors.ollama
            return api(request.json, _pieces(self._text(request.json, number)))
        if not (found := _BEDROCK.search(route) or _GOOGLE.search(route)):
            return None
        (model, method), body = found.groups(), request.json
        if found.re is _BEDROCK:
            body |= {"model": model, "stream": bool(method)}
            reply = _messages(body, self._text(body, number), number, self._prefixes.marked(body))
            return vendors.bedrock_stream(reply) if isinstance(reply, list) else reply
        if method in ("rawPredict", "streamRawPredict"):
            body |= {"model": model}
            return _messages(body, self._text(body, number), number, self._prefixes.marked(body))
        if method in ("generateContent", "streamGenerateContent"):
            alt = None if method == "generateContent" else "sse" if "alt=sse" in request.path else "json"
            return vendors.gemini(model, token_counts.count(body), _pieces(self._text(body, number)), alt)
        is_embedding = method in ("embedContent", "batchEmbedContents", "predict")
        return vendors.gemini_embeddings(method, body, vector_of) if is_embedding else None

    def _text(self, body: Json, number: int) -> str:
        return self.answer(_question(body)) if self.answer else f"This is answer {number}."

    def _remember(self, body: Json, text: str, number: int) -> None:
        """An id that it has not given is an error."""
        before = self.conversations[body["previous_response_id"]] if body.get("previous_response_id") else []
        given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        held = (
            {item.get("id"): item for items in self.conversations.copy().values() for item in items}
            if any(map(_is_reference, given))
            else {}
        )
        given = [held[item["id"]] if _is_reference(item) else item for item in given]
        answer = {"id": f"msg_{number}", "role": "assistant", "content": text}
        self.conversations[f"resp_{number}"] = [*before, *given, answer]


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference"


def vector_of(item: object, dimensions: int = 4) -> list[float]:
    """The embedding of one input. Its values are exact in 32 bits."""
    return [byte / 256 for byte in hashlib.shake_128(json.dumps(item).encode()).digest(dimensions)]


def _question(body: Json) -> str:
    if "contents" in body:
        return vendors.gemini_question(body)
    if "prompt" in body:
        return str(body["prompt"])
    content = body["messages"] if "messages" in body else body["input"]
    if isinstance(content, list):
        content = [turn for turn in content if turn.get("role") == "user"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _pieces(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _named(events: Sequence[Json]) -> list[bytes]:
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def _chat(body: Json, text: str, number: int, counts: Counts) -> Json | list[bytes]:
    pieces, head = _pieces(text), {"id": f"chatcmpl-{number}", "created": _CREATED, "model": body["model"]}
    usage: Json = {"prompt_tokens": counts.prompt, "completion_tokens": len(pieces)}
    usage["total_tokens"] = sum(usage.values())
    if counts.read:
        usage["prompt_tokens_details"] = {"cached_tokens": counts.read}
    if not body.get("stream"):
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        choices = [{"index": index, **choice} for index in range(body.get("n") or 1)]
        return {**head, "object": "chat.completion", "choices": choices, "usage": usage}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces), {}]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]} for delta in deltas
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    lines = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return [f"data: {line}\n\n".encode() for line in [*lines, "[DONE]"]]


def _next_tool_call(body: Json, number: int) -> Json:
    called = sum(turn["role"] == "tool" for turn in body["messages"])
    if not (left := body.get("tools", [])[called:]):
        return {}
    function = {"name": left[0]["function"]["name"], "arguments": "{}"}
    calls = [{"id": f"call_{number}", "type": "function", "function": function}]
    return {"message": {"role": "assistant", "content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}


def _responses(body: Json, text: str, number: int, counts: Counts) -> Json | list[bytes]:
    pieces = _pieces(text)
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
    usage = {
        "input_tokens": counts.prompt,
        "input_tokens_details": {"cached_tokens": counts.read},
        "output_tokens": len(pieces),
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": counts.prompt + len(pieces),
    }
    whole = {"id": f"resp_{number}", "object": "response", "created_at": _CREATED, "model": body["model"]}
    whole |= {"status": "completed", "output": [item], "usage": usage, "error": None, "incomplete_details": None}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "metadata": body.get("metadata") or {}}
    whole |= {name: body.get(name) for name in ("instructions", "previous_response_id", "prompt_cache_key", "user")}
    if not body.get("stream"):
        return whole
    begun: Json = {**whole, "status": "in_progress", "output": [], "usage": None}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    steps: list[tuple[str, Json]] = [
        ("created", {"response": begun}),
        ("in_progress", {"response": begun}),
        ("output_item.added", {"output_index": 0, "item": {**item, "status": "in_progress", "content": []}}),
        ("content_part.added", {**place, "part": {**part, "text": ""}}),
        *(("output_text.delta", {**place, "delta": piece, "logprobs": []}) for piece in pieces),
        ("output_text.done", {**place, "text": text, "logprobs": []}),
        ("content_part.done", {**place, "part": part}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return _named([{"type": f"response.{name}", "sequence_number": n, **rest} for n, (name, rest) in enumerate(steps)])


def _messages(body: Json, text: str, number: int, counts: Counts) -> Json | list[bytes]:
    pieces, stop = _pieces(text), {"stop_reason": "end_turn", "stop_sequence": None}
    usage = {"input_tokens": counts.prompt - counts.read - counts.written, "output_tokens": len(pieces)}
    if counts.read or counts.written:
        usage |= {"cache_read_input_tokens": counts.read, "cache_creation_input_tokens": counts.written}
    whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    whole |= {"content": [{"type": "text", "text": text}], **stop, "usage": usage}
    if not body.get("stream"):
        return whole
    begun: Json = {**whole, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return _named(
        [
            {"type": "message_start", "message": begun},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": len(pieces)}},
            {"type": "message_stop"},
        ]
    )


def _embeddings(body: Json) -> Json:
    given = body["input"]
    inputs = [given] if isinstance(given, str) or isinstance(given[0], int) else given
    vectors: list[Any] = [vector_of(item, body.get("dimensions") or 4) for item in inputs]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
    data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    usage = {"prompt_tokens": len(inputs), "total_tokens": len(inputs)}
    return {"object": "list", "model": body["model"], "data": data, "usage": usage}


_APIS = {"/chat/completions": _chat, "/responses": _responses, "/messages": _messages}


class _Server(ThreadingHTTPServer):
    provider: Provider
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _reply(self) -> None:
        provider, headers = self.server.provider, {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        script, content_type, chunks = provider.receive(Request(self.command, self.path, headers, body))
        time.sleep(provider.latency)
        if script.hold:
            script.hold.wait(GATE_SECONDS)
        chunks = chunks[: script.stop_after]
        try:
            if chunks or not script.drop:
                self._send(script, content_type, chunks)
        except ConnectionError:
            provider.hang_ups += 1
            raise
        if script.drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_WR)

    def _send(self, script: Script, content_type: str, chunks: Sequence[bytes]) -> None:
        self.send_response_only(script.status)
        number = len(self.server.provider.requests)
        usual = {"content-type": content_type, "transfer-encoding": "chunked", "x-request-id": f"req_{number}"}
        usual |= {"x-ratelimit-limit-requests": "10000", "x-ratelimit-remaining-requests": str(max(0, 10_000 - number))}
        usual["date"] = self.date_time_string()
        chunks = list(map(script.edit, chunks)) if script.edit else chunks
        is_whole = content_type == "application/json" and not (script.gates or script.stop_after or script.drop)
        if is_whole and "gzip" in self.headers.get("accept-encoding", "") and "content-encoding" not in script.headers:
            packed, usual["content-encoding"] = gzip.compress(b"".join(chunks)), "gzip"
            chunks = [packed[:20], packed[20:]]
        for name, value in (usual | dict(script.headers)).items():
            self.send_header(name, value)
        for name in ("__cf_bm", "_cfuvid"):
            if name not in self.headers.get("cookie", ""):
                self.send_header("set-cookie", f"{name}={secrets.token_urlsafe()}; path=/; HttpOnly")
        self.end_headers()
        for index, chunk in enumerate(chunks):
            if index in script.gates:
                script.gates[index].wait(GATE_SECONDS)
            if chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if not script.drop:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = _reply


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m demo.provider", description="A stand-in provider on loopback.")
    parser.add_argument("--port", type=int, default=7351, help="0 takes any free port (default: %(default)s)")
    with suppress(KeyboardInterrupt), Provider(port=parser.parse_args().port, calls_tools=True) as running:
        print(f"export OPENAI_BASE_URL={running.url}/v1 OPENAI_API_KEY=none", flush=True)
        threading.Event().wait()
