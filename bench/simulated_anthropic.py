"""A loopback provider that models Anthropic's documented prompt caching. It shares no code with askonce.

Its token count is an estimate, and it has one workspace.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from demo.provider import Json, Provider, Request, Script

MINIMUMS = {
    "claude-opus-5": 512,
    "claude-opus-4-8": 1024,
    "claude-sonnet-4-5": 1024,
    "claude-opus-4-7": 2048,
    "claude-haiku-4-5": 4096,
}
SECONDS = {"5m": 300, "1h": 3600}
SLOTS, LOOKBACK, CHARACTERS_A_TOKEN = 4, 20, 3.5


class RejectedError(Exception):
    """The provider would answer 400."""


class Block(NamedTuple):
    prefix: str
    tokens: int  # up to and with this block
    position: int
    markable: bool
    ttls: list[str]


def cost(usage: Json) -> float:
    """In the price of one uncached input token."""
    written = usage["cache_creation"]
    return float(
        usage["input_tokens"]
        + 0.1 * usage["cache_read_input_tokens"]
        + 1.25 * written["ephemeral_5m_input_tokens"]
        + 2 * written["ephemeral_1h_input_tokens"]
    )


def reading(body: Json) -> list[tuple[str, Json]]:
    """What the model reads: each block with its role, in order, and no markers."""
    return [(role, _bare(block)) for role, block in _rendered(body)]


class PromptCache:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[float, float]] = {}  # by prefix: when last used, and the lifetime

    def start(self, body: Json, now: float) -> tuple[Json, Callable[[], None]]:
        """The request's usage, and what to call when its response begins, which makes its writes readable."""
        blocks = _blocks(body)
        marked = {at: ttl for at, ttl in _breakpoints(body, blocks) if blocks[at].tokens >= MINIMUMS[body["model"]]}
        found = {hit for at in marked if (hit := self._look_back(blocks, at, now)) is not None}
        for at in found:
            self._entries[blocks[at].prefix] = (now, self._entries[blocks[at].prefix][1])
        read = cached = blocks[max(found)].tokens if found else 0
        written = dict.fromkeys(SECONDS, 0)
        for at, ttl in marked.items():
            written[ttl] += max(0, blocks[at].tokens - cached)
            cached = max(cached, blocks[at].tokens)
        usage = {
            "input_tokens": blocks[-1].tokens - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": tokens for ttl, tokens in written.items()},
        }
        # A marker on an entry that is held pays for no write, so it cannot lengthen its life.
        writes = {blocks[at].prefix: (now, SECONDS[ttl]) for at, ttl in marked.items() if at not in found}
        return usage, lambda: self._entries.update(writes)

    def answer(self, body: Json, now: float = 0) -> Json:
        usage, begin = self.start(body, now)
        begin()
        return usage

    def _look_back(self, blocks: Sequence[Block], start: int, now: float) -> int | None:
        for at in range(start, -1, -1):
            if blocks[start].position - blocks[at].position >= LOOKBACK:
                break
            used, lifetime = self._entries.get(blocks[at].prefix, (now, 0))
            if now < used + lifetime:
                return at
        return None


class SimulatedAnthropic(Provider):
    """`first_token` is the real wait before a response begins, in seconds. Lifetimes run on `clock`."""

    def __init__(self, clock: Callable[[], float] = time.time, first_token: float = 0) -> None:
        super().__init__()
        self._clock, self._first_token, self._cache = clock, first_token, PromptCache()

    def receive(self, request: Request) -> tuple[Script, str, Sequence[bytes]]:
        if not request.body:  # askonce asks a local server for its models
            return super().receive(request)
        try:
            with self._lock:
                usage, begin = self._cache.start(request.json, self._clock())
        except RejectedError as reason:
            error = {"type": "error", "error": {"type": "invalid_request_error", "message": str(reason)}}
            return Script(400), "application/json", [json.dumps(error).encode()]
        script, content_type, (first, *rest) = super().receive(request)
        time.sleep(self._first_token)
        with self._lock:
            begin()
        opening, brace, data = first.partition(b"{")
        reply = json.loads(brace + data)
        reply.get("message", reply)["usage"].update(usage)
        return script, content_type, [opening + json.dumps(reply).encode() + (b"\n\n" if rest else b""), *rest]


def _rendered(body: Json) -> Iterator[tuple[str, Json]]:
    yield from (("tools", tool) for tool in body.get("tools", ()))
    for message in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            yield message["role"], block


def _inner(block: Json) -> list[Json]:
    content: Any = block.get("content")
    return content if isinstance(content, list) else []


def _bare(block: Json) -> Json:
    bare = {key: block[key] for key in sorted(block) if key != "cache_control"}
    return bare | {"content": [_bare(each) for each in _inner(block)]} if _inner(block) else bare


def _ttls(block: Json) -> list[str]:
    own = [block["cache_control"].get("ttl", "5m")] if block.get("cache_control") else []
    return [ttl for each in _inner(block) for ttl in _ttls(each)] + own


def _blocks(body: Json) -> list[Block]:
    blocks, prefix, tokens, position, previous = [], hashlib.sha256(body["model"].encode()), 0, 0, None
    for role, block in _rendered(body):
        kind, text = block.get("type"), json.dumps(_bare(block))
        settings = [body.get("thinking"), body.get("tool_choice")] if role in ("user", "assistant") else None
        prefix.update(json.dumps([role, text, settings]).encode())
        tokens += math.ceil(len(block.get("text", text)) / CHARACTERS_A_TOKEN)
        position += not (kind == previous and kind in ("tool_use", "tool_result"))
        previous = kind
        markable = kind not in ("thinking", "redacted_thinking") and block.get("text") != ""
        blocks.append(Block(prefix.hexdigest(), tokens, position, markable, _ttls(block)))
    return blocks


def _breakpoints(body: Json, blocks: Sequence[Block]) -> list[tuple[int, str]]:
    markers = [(at, ttl) for at, block in enumerate(blocks) for ttl in block.ttls]
    for ttl in _ttls(body):
        last = max(at for at, block in enumerate(blocks) if block.markable)
        if blocks[last].ttls[-1:] not in ([], [ttl]):
            raise RejectedError("the last block has another ttl than the request")
        markers.append((last, ttl))
    if len(markers) > SLOTS:
        raise RejectedError(f"at most {SLOTS} blocks may have cache_control")
    if not all(blocks[at].markable for at, _ in markers):
        raise RejectedError("this block cannot have cache_control")
    if not all(ttl in SECONDS for _, ttl in markers):
        raise RejectedError("ttl must be 5m or 1h")
    lifetimes = [SECONDS[ttl] for _, ttl in markers]
    if lifetimes != sorted(lifetimes, reverse=True):
        raise RejectedError("a 1h marker must not follow a 5m marker")
    return markers
