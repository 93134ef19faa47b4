"""The reply that is kept beside an answer, and what it says besides: other choices, thinking, citations."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from askonce.core.entry import Entry
from askonce.providers import sse
from askonce.providers.base import AnswerApi, Folded, Json, MalformedError, ParsedRequest
from askonce.providers.parsing import parse_object
from askonce.providers.registry import ANSWER_APIS
from askonce.rules.request import Choice

UNREADABLE = (MalformedError, ValueError, LookupError, TypeError, RecursionError)
_NO_REQUEST = ParsedRequest("", "", {}, "", (), "json", {})
# Text is told by its look, since any server may add a member. Ids, states and signatures are one word of ASCII.
_TEXT = re.compile(r"\S\s+\S|[^\0-\x7f]|://")
_THINKING = re.compile("think|thought|reasoning", re.IGNORECASE)
# The hashes of replies that hold only their answer. Most do, and every search would put their streams together anew.
_PLAIN: set[int] = set()
_MAX_PLAIN = 500_000


def api_of(entry: Entry) -> AnswerApi | None:
    return ANSWER_APIS.get(entry.params.get("@route", "")) if entry.principal else None


def parsed(api: AnswerApi, wire: bytes) -> Folded:
    framing, _, body = wire.partition(b"\n")
    return Folded(parse_object(body), True) if framing == b"json" else api.fold(sse.parse(body))


def choices(api: AnswerApi, reply: Json) -> list[Choice]:
    return list(api.parse_reply(reply, _NO_REQUEST).choices)


def saying(api: AnswerApi, reply: Json, text: str) -> Json:
    """With this text for each choice, and without any member that could retell the old answer."""
    return api.answer_only(api.with_text(reply, text, _new_id), _new_id)


def holds_text(node: object) -> bool:
    return any(_TEXT.search(text) for _, text in _strings(node))


def other_texts(entry: Entry) -> list[tuple[str, str]]:
    """All that a caller can be served beside the answer's own text, each with its name."""
    if not entry.wire or (known := hash((entry.wire, entry.response))) in _PLAIN:
        return []
    found, seen = defaultdict[str, list[str]](list), entry.response
    with suppress(*UNREADABLE):
        for name, text in _texts(entry, entry.wire):
            if text not in seen:
                found[name].append(text)
                seen += f"\0{text}"
    if not found:
        if len(_PLAIN) >= _MAX_PLAIN:
            _PLAIN.clear()
        _PLAIN.add(known)
    return [(name, "\n\n".join(texts)) for name, texts in found.items()]


def _texts(entry: Entry, wire: bytes) -> Iterator[tuple[str, str]]:
    strings: list[tuple[str, str]] = []
    if api := api_of(entry):
        reply, faithful = parsed(api, wire)
        for number, choice in enumerate(choices(api, reply), 1):
            yield f"choice {number}", "\n".join(filter(None, [choice.text, *choice.tool_calls]))
        strings += _strings(reply)
        strings += () if faithful else _joined(wire)
        echoed = {text for _, text in _strings(saying(api, reply, ""))}  # such as the request's instructions
        strings = [each for each in strings if each[1] not in echoed]
    elif not entry.principal:  # LangChain's generations
        for number, generation in enumerate(json.loads(wire), 1):
            yield f"choice {number}", generation["text"]
            strings += _strings(generation)
    for path, text in strings:
        if _TEXT.search(text) and "logprobs" not in path:
            yield "thinking" if _THINKING.search(path) else "rest of the reply", text


def _strings(node: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Each with the names and the types that lead to it."""
    if isinstance(node, str):
        yield path, node
        if "\\u" in node:  # JSON within, as a tool's input is, may have its letters escaped
            with suppress(ValueError):
                yield from _strings(json.loads(node), path)
    elif isinstance(node, list):
        for each in node:
            yield from _strings(each, path)
    elif isinstance(node, dict):
        kind = "thought" if node.get("thought") else node.get("type")
        for name, each in node.items():
            yield from _strings(each, f"{path}/{kind}.{name}")


def _joined(wire: bytes) -> list[tuple[str, str]]:
    """The pieces of a stream, which is replayed with all that it held, even what its API does not know."""
    pieces = defaultdict[str, list[str]](list)
    for event in sse.parse(wire.partition(b"\n")[2]):
        with suppress(ValueError):
            for path, piece in _strings(json.loads(event.data)):
                pieces[path].append(piece)
    return [(path, each[0] if len(set(each)) == 1 else "".join(each)) for path, each in pieces.items()]


def _new_id() -> str:
    return secrets.token_hex(16)
