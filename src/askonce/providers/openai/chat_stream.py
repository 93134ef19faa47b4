"""Between a chat completion and its chunks."""

from collections.abc import Iterator, Sequence
from typing import Any

from askonce.providers.base import Event, Folded, Json, MalformedError
from askonce.providers.parsing import BLANKS, compact, expect, omit, pick
from askonce.providers.sse import payload_of

DONE = Event(None, "[DONE]")

_CHUNK = "chat.completion.chunk"
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
_RUNNING_TOTALS = ("usage", "timings")
_ON_EVERY_CHUNK = ("id", "created", "model", "system_fingerprint", "service_tier")


class _Pieces(list[str]):
    """A text that is still arriving. Joining once at the end keeps a long answer linear."""


class _Assembly:
    """A completion being put together from its chunks."""

    def __init__(self) -> None:
        self.faithful = True
        self._head: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, list[tuple[int, Json]]] = {}  # for each choice, with their indexes

    def add(self, chunk: Json) -> None:
        for name, value in omit(chunk, "choices", "object", "obfuscation").items():
            if name in _ON_EVERY_CHUNK:  # the first counts: some servers stamp each chunk with its own time
                self._head[name] = self._head.get(name) or value
            elif name in _RUNNING_TOTALS:
                self._head[name] = value or self._head.get(name)
            else:
                self._set_once(self._head, name, value)
        for choice in chunk.get("choices") or ():
            self._add_choice(choice)

    def reply(self) -> Json:
        if not self._choices or not all(choice.get("finish_reason") for choice in self._choices.values()):
            raise MalformedError("the stream ended before its answer did")
        for index, calls in self._calls.items():
            self._choices[index]["message"]["tool_calls"] = [
                {"type": "function", **call} for _, call in sorted(calls, key=lambda each: each[0])
            ]
        choices = [_joined(self._choices[index]) for index in sorted(self._choices)]
        usage = self._head.get("usage") or dict(_NO_USAGE)
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": usage}

    def _add_choice(self, piece: Json) -> None:
        if piece.get("error"):
            raise MalformedError("the stream holds an error")
        index = expect(piece.get("index", 0), int, "a choice's index")
        choice = self._choices.setdefault(index, {"index": index, "message": {"role": "assistant", "content": None}})
        for name, value in omit(piece, "index").items():
            if name == "delta":
                self._add_delta(index, choice["message"], value or {})
            elif name == "logprobs" and value:
                choice[name] = choice.get(name) or {}
                for kind, entries in value.items():
                    _extend(choice[name], kind, entries)
            elif name == "token_ids":
                _extend(choice, name, value)
            else:
                self._set_once(choice, name, value)

    def _add_delta(self, index: int, message: Json, delta: Json) -> None:
        for name, value in delta.items():
            if value is None or name == "role":
                self._set_once(message, name, value)
            elif name in _TEXTS and isinstance(value, str):
                _append(message, name, value)
            elif name == "content":  # Mistral sends its thinking in parts, and the first of its text with the last
                self.faithful = False
                _append(message, name, "".join(part["text"] for part in value if part["type"] == "text"))
            elif name in ("annotations", "images"):
                _extend(message, name, value)
            elif name == "tool_calls":
                for call in value:
                    self._add_call(self._call_for(index, call), omit(call, "index"))
            elif name == "function_call":
                self._add_call(message, {name: value})
            elif name == "reasoning_details":
                for detail in value:
                    self._add_detail(message, detail)
            elif value not in BLANKS:
                self.faithful = False
                message.setdefault(name, value)  # it may show a search or a signature

    def _call_for(self, index: int, piece: Json) -> Json:
        """Gemini numbers no call, or all of them 0. There a new id begins a call, as does a name without an id."""
        calls, place = self._calls.setdefault(index, []), expect(piece.get("index") or 0, int, "a tool call's index")
        last = next((call for at, call in reversed(calls) if at == place), None)
        if piece.get("id"):
            is_new = last is not None and last.get("id") not in (None, "", piece["id"])
        else:
            is_new = piece.get("index") is None and bool((piece.get("function") or {}).get("name"))
        if last is None or is_new:
            calls.append((place, last := {}))
        return last

    def _add_call(self, call: Json, piece: Json) -> None:
        for name, value in piece.items():
            if name in ("function", "function_call") and value:
                function = call[name] = call.get(name) or {}
                _append(function, "arguments", value.get("arguments") or "")
                for member, given in omit(value, "arguments").items():
                    self._set_once(function, member, given)
            else:
                self._set_once(call, name, value)

    def _add_detail(self, message: Json, piece: Json) -> None:
        """OpenRouter sends a block of reasoning as a run of pieces with one type and index."""
        details = message["reasoning_details"] = message.get("reasoning_details") or []
        if not details or "data" in piece or pick(details[-1], "type", "index") != pick(piece, "type", "index"):
            details.append({})
        for name, value in piece.items():
            if name in ("text", "summary") and value is not None:
                _append(details[-1], name, value)
            else:
                self._set_once(details[-1], name, value)

    def _set_once(self, members: Json, name: str, value: object) -> None:
        """Sets a member that is said once, or repeated. If it changes, there is no knowing how it adds up."""
        if members.get(name) is None or (members[name] in BLANKS and value is not None):
            members[name] = value
        elif value not in BLANKS and value != members[name]:
            if name == "finish_reason":
                raise MalformedError("the stream ends in two ways")
            self.faithful = False


def _append(members: Json, name: str, text: object) -> None:
    if members.get(name) is None:
        members[name] = _Pieces()
    members[name].append(expect(text, str, name))


def _extend(members: Json, name: str, entries: object) -> None:
    if members.get(name) is None:
        members[name] = None if entries is None else []
    if entries is not None:
        members[name].extend(expect(entries, list, name))


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, list):
        return [_joined(entry) for entry in value]
    return {name: _joined(member) for name, member in value.items()} if isinstance(value, dict) else value


def fold(events: Sequence[Event]) -> Folded:
    if not events or events[-1] != DONE:
        raise MalformedError("the stream was cut short")
    assembly = _Assembly()
    for event in events[:-1]:
        chunk = payload_of(event) if _is_chunk(event) else {}
        if event.name == "error" or chunk.get("error"):
            raise MalformedError("the stream holds an error")
        if "choices" in chunk or "usage" in chunk:
            assembly.add(chunk)
        elif event.name != "ping":
            assembly.faithful = False
    return Folded(assembly.reply(), assembly.faithful)


def unfold(reply: Json, framing: str) -> list[Event] | None:
    choices, with_usage = expect(reply["choices"], list, "choices"), framing == "stream with usage"
    if not all(_can_stream(choice["message"]) for choice in choices):
        return None
    head = {**pick(reply, *_ON_EVERY_CHUNK), "object": _CHUNK, **({"usage": None} if with_usage else {})}
    chunks = [{**head, "choices": [piece]} for choice in choices for piece in _pieces_of(choice)]
    if with_usage:
        chunks.append({**head, "choices": [], "usage": reply.get("usage") or _NO_USAGE})
    # The SDK keeps a server's own members from the first chunk, and other clients look in the last.
    for chunk in (chunks[0], chunks[-1]):
        chunk.update(omit(reply, "object", "choices", "usage"))
    return events_of(chunks)


def reframe(events: Sequence[Event], framing: str) -> list[Event]:
    reply, faithful = fold(events)
    if not faithful:
        raise MalformedError("the stream can be replayed only as it was recorded")
    chunks: list[Json] = []
    for chunk in map(payload_of, filter(_is_chunk, events[:-1])):
        if chunk.pop("usage", None) and not chunk.get("choices") and chunks:
            chunks[-1] = {**chunk, **chunks[-1]}  # llama.cpp's timings ride on the usage chunk
        else:
            chunks.append(chunk)
    if framing == "stream with usage":
        last = {**pick(reply, *_ON_EVERY_CHUNK, *_RUNNING_TOTALS), "object": _CHUNK, "choices": []}
        chunks = [*({**chunk, "usage": None} for chunk in chunks), last]
    return events_of(chunks)


def _is_chunk(event: Event) -> bool:
    return event.name in (None, "message")


def _can_stream(message: Json) -> bool:
    """Chunks have no place for custom tool calls or for content in parts, and carry audio in another format."""
    functions_only = all("function" in call for call in message.get("tool_calls") or ())
    return functions_only and isinstance(message.get("content"), str | None) and not message.get("audio")


def _pieces_of(choice: Json) -> Iterator[Json]:
    message = choice["message"]
    blank = {"index": choice.get("index", 0), "logprobs": None, "finish_reason": None}
    own = omit(choice, "message", *blank)
    opening = {"role": message.get("role", "assistant"), "content": None if message.get("content") is None else ""}
    yield {**blank, **own, "delta": opening}
    if reasoning := pick(message, *_REASONING):
        yield {**blank, "delta": reasoning}
    yield {**blank, "delta": omit(message, "role", "tool_calls", *_REASONING), "logprobs": choice.get("logprobs")}
    for place, call in enumerate(message.get("tool_calls") or ()):
        yield {**blank, "delta": {"tool_calls": [{**call, "index": place}]}}
    yield {**blank, **omit(own, "token_ids"), "delta": {}, "finish_reason": choice["finish_reason"]}


def events_of(chunks: list[Json]) -> list[Event]:
    return [*(Event(None, compact(chunk)) for chunk in chunks), DONE]
