"""Gemini's generateContent and streamGenerateContent.

The path names the model and says whether to stream. A stream is a JSON array or, with `alt=sse`, server-sent events.
Each chunk is shaped like the whole reply. There is no terminal event: counts and grounding may follow the chunk
that has the `finishReason`.

A `thoughtSignature` may be on any part, and must come back on that part. A whole reply has it on its last text, and a
stream on an empty text after that. The API demands it back only for function calls and images.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from askonce.providers import parsing
from askonce.providers.base import AnswerApi, Event, Folded, Json, MalformedError, ParsedRequest
from askonce.providers.gemini.vendor import GEMINI, MODEL, camel_case, usage_in
from askonce.providers.parsing import compact, expect, omit, only, pick, text_at
from askonce.providers.sse import payload_of
from askonce.rules.request import Choice, Ending, ParsedReply, Trait

_SIGNATURE = "thoughtSignature"
_FILTERS = "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR".split()
_ENDINGS: dict[str | int, Ending] = {"STOP": "finished", "MAX_TOKENS": "cut", **dict.fromkeys(_FILTERS, "refused")}
# Google's generated clients ask for enums as numbers. These mean the same on Gemini's own API and on Vertex.
_ENDINGS |= {1: "finished", 2: "cut", **dict.fromkeys((3, 4, 6, 7, 8), "refused")}
_STATEFUL = ("cachedContent", "continuationToken")
# What a file holds cannot change once it is uploaded. Google makes up its id, unless the uploader chose one.
_UPLOADED = re.compile(r"(?:https://generativelanguage\.googleapis\.com/\w+/)?files/(?=[a-z]*\d)[a-z\d]{12,}")
_CLIENT_TOOLS = {"functionDeclarations", "computerUse"}
# Signs, in a candidate or in one of its parts, of a tool that Google ran. `citationMetadata` is only about recitation.
_SERVER_WORK = ("groundingMetadata", "urlContextMetadata", "executableCode", "codeExecutionResult", "toolCall")
_PER_CHUNK = ("logprobsResult", "citationMetadata", "groundingMetadata", "urlContextMetadata")
# Members that the other APIs have too, by the names that the shared parser knows.
_COMMON_NAMES = {"labels": "metadata", "serviceTier": "service_tier", "cacheControl": "cache_control"}


class GenerateContent(AnswerApi):
    """The generateContent API, whole and streamed."""

    name = "gemini"
    vendor = GEMINI
    path = ":generateContent"
    pattern = MODEL + "(?:g|(?P<stream>streamG))enerateContent"
    stream_query = "alt=sse"
    has_terminal_event = False
    usage = staticmethod(usage_in)

    def parse_request(self, request: Json) -> ParsedRequest:
        request = {_COMMON_NAMES.get(name, name): value for name, value in camel_case(request).items()}
        turns, config = _plain_turns(request.pop("contents")), camel_case(request.pop("generationConfig", {}))
        system = _plain_parts(_parts_of(request.pop("systemInstruction", {})))
        tools = [camel_case(tool) for tool in _listed(request.pop("tools", []))]
        facts = {**pick(request, *_STATEFUL), "tools": tools, "n": config.get("candidateCount")}
        facts["logprobs"] = config.get("responseLogprobs")
        traits = parsing.traits_of(facts, turns, _STATEFUL, lambda tool: tool.keys() <= _CLIENT_TOOLS)
        files = (camel_case(part["fileData"]) for turn in turns for part in turn["content"] if "fileData" in part)
        if not all(_UPLOADED.fullmatch(text_at(file, "fileUri")) for file in files):
            traits["linked content"] = ""
        request = parsing.with_changes(request, {"generationConfig": config, "tools": tools, "system": system})
        if as_array := request.get("stream") == "array":
            del request["stream"]
        parsed = parsing.split_request(request, "messages", turns, _is_tool_result, traits, system_field="system")
        schema = _schema_in(config) if config.get("responseMimeType") == "application/json" else None
        parsed = parsed._replace(formats=parsed.formats._replace(text=schema))
        return parsed._replace(framing="array") if as_array else parsed

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        if reply.get("error"):
            return ParsedReply(())
        if _is_blocked(reply):  # and there is no candidate
            return ParsedReply([Choice("", "refused")])
        candidates, usage = expect(reply["candidates"], list, "candidates"), usage_in(reply)
        parts = [part for candidate in candidates for part in _parts_of(candidate.get("content", {}))]
        signs: dict[Trait, object] = {
            "server tool": any(each.get(name) for each in (*candidates, *parts) for name in _SERVER_WORK),
            "signed reasoning": any(_SIGNATURE in part and "text" not in part for part in parts),
        }
        return parsing.parsed_reply(list(map(_choice_of, candidates)), usage.output if usage else 0, signs)

    def blank(self, model: str, id: str, at: int) -> Json:
        usage = dict.fromkeys(("promptTokenCount", "candidatesTokenCount", "totalTokenCount"), 0)
        return {"responseId": id, "modelVersion": model, "usageMetadata": usage}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
        return parsing.with_each(reply, "candidates", candidate)

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        candidates = list(map(_answer_in, reply["candidates"]))
        return only(reply, "responseId createTime modelVersion usageMetadata", candidates=candidates)

    def is_terminal(self, event: Event) -> bool:
        return False

    def fold(self, events: Sequence[Event]) -> Folded:
        reply: Json = {}
        pieces: dict[int, list[Json]] = {}
        for chunk in map(payload_of, events):
            if chunk.get("error"):
                raise MalformedError("the stream holds an error")
            reply |= chunk  # counts are cumulative
            for piece in chunk.get("candidates") or ():
                pieces.setdefault(piece.get("index", 0), []).append(piece)
        if not pieces and _is_blocked(reply):
            return Folded(reply, True)
        candidates = [_joined_candidate(pieces[index]) for index in sorted(pieces)]
        if not candidates or not all(candidate.get("finishReason") for candidate in candidates):
            raise MalformedError("the stream ended before its answer did")
        faithful = all(sum(bool(each.get(name)) for each in own) < 2 for own in pieces.values() for name in _PER_CHUNK)
        return Folded({**reply, "candidates": candidates}, faithful)

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        return [Event(None, compact(reply))]


def _is_blocked(reply: Json) -> bool:
    return bool((reply.get("promptFeedback") or {}).get("blockReason"))


def _listed(value: Any) -> list[Json]:
    """A list of one may be written as its only item."""
    return [value] if isinstance(value, dict) else expect(value, list, "each of contents, parts and tools")


def _parts_of(content: Json) -> list[Json]:
    return _listed(content.get("parts") or [])


def _plain_turns(contents: object) -> list[Json]:
    """The SDK's chat keeps a streamed answer as one turn for each chunk. Here it is one turn, however it came."""
    turns = []
    for answered, run in groupby(_listed(contents), lambda content: content.get("role") == "model"):
        if answered:
            parts = _joined_parts(camel_case(part) for content in run for part in _parts_of(content))
            turns.append({"role": "assistant", "content": _plain_parts(parts)})
        else:
            turns += [{"role": each.get("role") or "user", "content": _plain_parts(_parts_of(each))} for each in run]
    return turns


def _plain_parts(parts: list[Json]) -> list[Json]:
    return [{**part, "type": _type_of(part)} for part in map(camel_case, parts)]


def _type_of(part: Json) -> str:
    if "text" in part:
        expect(part["text"], str, "a part's text")
        return "thinking" if part.get("thought") else "text"
    return next((name for name in ("functionCall", "functionResponse", "fileData") if name in part), "data")


def _is_tool_result(turn: Json) -> bool:
    return any(part["type"] == "functionResponse" for part in turn["content"])


def _choice_of(candidate: Json) -> Choice:
    parts = _parts_of(candidate.get("content", {}))
    text = "".join(part["text"] for part in parts if "text" in part and not part.get("thought"))
    called = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [f"{call.get('name', '')}({compact(call.get('args') or {})})" for call in called]
    return Choice(text, _ENDINGS.get(candidate.get("finishReason") or "", "unfinished"), calls)


def _schema_in(config: Json) -> object:
    """`responseSchema` is in OpenAPI's dialect, with its types in capitals."""

    def plain(node: Json) -> Json:
        kind = node.get("type")
        if not isinstance(kind, str):
            return node
        return (node if kind.lower() == "string" else omit(node, "enum")) | {"type": kind.lower()}  # it lists only text

    return config.get("responseJsonSchema") or json.loads(
        compact(config.get("responseSchema") or {}), object_hook=plain
    )


def _answer_in(candidate: Json) -> Json:
    parts = (part for part in _parts_of(candidate["content"]) if not part.get("thought"))
    kept = _joined_parts(filter(None, (pick(part, "text", "inlineData", "fileData", "functionCall") for part in parts)))
    content = {"role": "model", "parts": kept}
    return only(candidate, "index finishReason citationMetadata safetyRatings", content=content)


def _joined_candidate(pieces: list[Json]) -> Json:
    members = {name: value for piece in pieces for name, value in piece.items() if value not in parsing.BLANKS}
    parts = _joined_parts(part for piece in pieces for part in _parts_of(piece.get("content", {})))
    return {**members, "content": {"role": "model", "parts": parts}}


def _joined_parts(parts: Iterable[Json]) -> list[Json]:
    """Neighbouring texts become one, and so do neighbouring thoughts. A signed part with content stays apart."""
    joined: list[Json] = []
    for kind, group in groupby(parts, lambda part: "text" in part and omit(part, "text")):
        run = list(group)
        only_signs = run[0].keys() == {"text", _SIGNATURE} and not run[0]["text"]
        if only_signs and joined and joined[-1].keys() == {"text"}:
            joined[-1:] = [run[0] | joined[-1], *run[1:]]
        elif kind not in ({}, {"thought": True}):
            joined += run
        elif text := "".join(part["text"] for part in run):
            joined.append({**run[0], "text": text})
    return joined
