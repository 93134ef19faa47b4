"""Ollama's own API.

A request streams unless it says `"stream": false`. A stream is one JSON object a line, each shaped like the whole
reply; the last has `done` and the counts, and a failure is a line with `error`. A request with no prompt loads or
unloads the model. `/api/tags` lists each model's digest, which covers its weights, template and parameters.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from askonce.providers import parsing, streams, vectors
from askonce.providers.base import (
    AnswerApi,
    Embedding,
    EmbeddingApi,
    EmbeddingInputs,
    Event,
    Folded,
    Json,
    MalformedError,
    ParsedRequest,
    Usage,
    Vendor,
)
from askonce.providers.parsing import compact, count_at, expect, objects_at, omit, only, pick, text_at
from askonce.providers.sse import payload_of
from askonce.rules.request import Choice, Ending, ParsedReply, Trait

TAGS = "/api/tags"

_ENDINGS: dict[str, Ending] = {"stop": "finished", "length": "cut"}
_TEXTS, _LISTS = ("content", "response", "thinking"), ("tool_calls", "images", "logprobs")
_IN_PIECES = (*_TEXTS, *_LISTS, "message")
_OF_THE_ANSWER = """model remote_model remote_host created_at response image done done_reason total_duration
    load_duration prompt_eval_count prompt_eval_cached_count prompt_eval_duration eval_count eval_duration"""
_IN_THE_CLOUD = re.compile(r":(?:[^/:]*-)?cloud$", re.IGNORECASE)
_DEFAULT_REGISTRY = re.compile(r"^(?:https?://)?(?:(?:registry\.ollama\.ai/)?library/)?")


def _full_name(model: str) -> str:
    """`Llama3`, `llama3:latest` and `library/llama3` are one model."""
    name = _DEFAULT_REGISTRY.sub("", model.lower()).removesuffix(":local")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def digest_of(listing: Json, model: str) -> str | None:
    """Gives "" if the model should be listed and is not. One in Ollama's cloud need not be, and goes by its name."""
    wanted = _full_name(model)
    for each in objects_at(listing, "models"):
        if _full_name(text_at(each, "name") or text_at(each, "model")) == wanted:
            return text_at(each, "digest")
    return None if _IN_THE_CLOUD.search(model) else ""


OLLAMA = Vendor(
    name="ollama",
    default_url="http://127.0.0.1:11434",
    key_headers=("authorization",),
    error_body=lambda status, message: {"error": message},
    package="ollama",
    base_url_variable="OLLAMA_HOST",
    own_paths=r"^/api/(?:chat|generate|embed|embeddings|tags|show|ps|version|pull|push|create|copy|delete)$",
    also_serves=("openai", "anthropic"),
    local=True,
)


def _usage(reply: Json) -> Usage | None:
    prompt = count_at(reply, "prompt_eval_count")
    read = min(prompt, count_at(reply, "prompt_eval_cached_count"))
    return Usage(prompt, count_at(reply, "eval_count"), read) if prompt else None


class OllamaChat(AnswerApi):
    """Ollama's chat."""

    name = "ollama chat"
    vendor = OLLAMA
    path = "/api/chat"
    stream_type = streams.JSON_LINES
    usage = staticmethod(_usage)

    def parse_request(self, request: Json) -> ParsedRequest:
        turns = [_plain_turn(message) for message in expect(request.get("messages") or [], list, "messages")]
        return _split(request, turns, {} if turns else {"warm-up": ""})

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        if reply.get("error"):
            return ParsedReply(())
        said = reply.get("message") or {"content": reply["response"]}
        called = [call["function"] for call in said.get("tool_calls") or ()]
        calls = [f"{call['name']}({compact(call.get('arguments') or {})})" for call in called]
        # Before 0.1.35 there was no reason.
        ending = _ENDINGS.get(reply.get("done_reason") or "stop", "unfinished") if reply.get("done") else "unfinished"
        choice = Choice(expect(said.get("content") or "", str, "the answer"), ending, calls)
        signs: dict[Trait, object] = {"reports on prompt": reply.get("context")}
        return parsing.parsed_reply([choice], count_at(reply, "eval_count"), signs)

    def blank(self, model: str, id: str, at: int) -> Json:
        said: Json = {"message": {}} if self.path == OllamaChat.path else {}
        made = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
        return {"model": model, "created_at": made, **said, "done": True, "prompt_eval_count": 0, "eval_count": 0}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        said = {"message": {"role": "assistant", "content": text}} if "message" in reply else {"response": text}
        return {**omit(reply, *_IN_PIECES, "context"), **said, "done_reason": "stop"}

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        if reply.get("context"):  # it is the first prompt's tokens, and without it the next turn would lose this one
            raise MalformedError("the reply holds its own prompt")
        said = {"message": only(reply["message"], "role content images tool_calls")} if "message" in reply else {}
        return only(reply, _OF_THE_ANSWER, **said)

    def is_terminal(self, event: Event) -> bool:
        with suppress(MalformedError, ValueError, RecursionError):
            return any(pick(payload_of(event), "done", "error").values())
        return False

    def fold(self, events: Sequence[Event]) -> Folded:
        lines = list(map(payload_of, events))
        if not lines[-1].get("done") or any(line.get("error") for line in lines):
            raise MalformedError("the stream failed or was cut short")
        return _joined(lines)

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        first = {**pick(reply, "model", "created_at", *_IN_PIECES), "done": False}
        blank = {"message": {"role": "assistant", "content": ""}} if "message" in reply else {"response": ""}
        return [Event(None, compact(line)) for line in (first, omit(reply, *_IN_PIECES) | blank)]


class OllamaGenerate(OllamaChat):
    """Ollama's answer to a single prompt, which has `response` in place of a message."""

    name = "ollama generate"
    path = "/api/generate"

    def parse_request(self, request: Json) -> ParsedRequest:
        turns = [_plain_turn({"role": "user", "content": request.get("prompt") or "", **pick(request, "images")})]
        traits: dict[Trait, str] = {} if request.get("prompt") else {"warm-up": ""}
        if any(map(request.get, ("raw", "suffix", "template"))):
            traits["continuation"] = ""
        return _split(omit(request, "prompt", "images"), turns, traits)


class OllamaEmbed(EmbeddingApi):
    """Ollama's embeddings."""

    name = "ollama embed"
    vendor = OLLAMA
    path = "/api/embed"
    usage = staticmethod(_usage)

    def parse_request(self, request: Json) -> EmbeddingInputs:
        given = request.get(self.input_field)
        inputs = [expect(each, str, "an input") for each in (given if isinstance(given, list) else [given])]
        if not given:
            raise MalformedError("it has no input")
        fields = omit(_options_of(request), "model", self.input_field)
        return EmbeddingInputs(parsing.model_of(request), inputs, inputs, fields, parsing.end_users_of(request))

    def parse_reply(self, reply: Json, texts: Sequence[str]) -> list[Embedding]:
        found: list[tuple[Any, Json]] = [(vector, {}) for vector in expect(reply["embeddings"], list, "embeddings")]
        return vectors.items_of(found, texts, parsing.model_of(reply), count_at(reply, "prompt_eval_count"))

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        rest = reply or {"model": items[0].model, "prompt_eval_count": sum(item.tokens for item in items)}
        return {**rest, "embeddings": [item.embedding for item in items]}


class OllamaEmbeddings(OllamaEmbed):
    """The older route, for one prompt. Its vectors are not normalised, so it shares no entries with the newer."""

    name = "ollama embeddings"
    path = "/api/embeddings"
    input_field = "prompt"

    def parse_reply(self, reply: Json, texts: Sequence[str]) -> list[Embedding]:
        return vectors.items_of([(reply["embedding"], {})], texts, "", 0)

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        return {"embedding": items[0].embedding}


def _options_of(request: Json) -> Json:
    """Clients differ in which empty members they send. How long the model stays loaded changes no answer."""
    return {name: value for name, value in omit(request, "keep_alive").items() if value not in parsing.BLANKS}


def _plain_turn(message: Json) -> Json:
    turn = parsing.plain_message(omit(parsing.without_noise(message), "images"))
    if images := message.get("images"):
        turn["content"] = [*({"type": "image", "data": image} for image in images), *turn.get("content", ())]
    return {"content": [], **turn}


def _split(request: Json, turns: list[Json], own_traits: dict[Trait, str]) -> ParsedRequest:
    request = _options_of(request) | {"stream": request.get("stream") is not False}
    traits = parsing.traits_of(pick(request, "tools", "logprobs"), turns, (), lambda tool: True) | own_traits
    parsed = parsing.split_request(request, "messages", turns, _is_tool_result, traits, system_field="system")
    demanded = request.get("format")
    return parsed._replace(formats=parsed.formats._replace(text={} if demanded == "json" else demanded))


def _is_tool_result(turn: Json) -> bool:
    return turn.get("role") == "tool"


def _joined(pieces: list[Json]) -> Folded:
    """Joins a stream's lines, or the messages in them. Of what does not come in pieces, the last stands."""
    whole: Json = {}
    faithful = True
    for name in dict.fromkeys(name for piece in pieces for name in piece):
        values = [piece[name] for piece in pieces if piece.get(name) is not None] or [None]
        if values == [None] or name not in _IN_PIECES:
            whole[name] = values[-1]
            faithful &= name in ("created_at", "done") or all(value == values[-1] for value in values)
        elif name == "message":
            whole[name], message_is_faithful = _joined(values)
            faithful &= message_is_faithful
        else:
            whole[name] = "".join(values) if name in _TEXTS else [each for value in values for each in value]
    return Folded(whole, faithful)
