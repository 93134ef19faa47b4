"""Reading JSON of any shape, and what the requests of every API have in common. Nothing here changes its input."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from askonce.providers.base import Framing, Json, MalformedError, ParsedRequest, Terms
from askonce.providers.tools import asks_for_search, formats_of, offered_later, shows_search
from askonce.rules.request import Choice, ParsedReply, Trait

T = TypeVar("T")

BLANKS: tuple[object, ...] = (None, "", [], {})
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object", int: "a whole number", bool: "true or false"}
_NOT_IN_KEY = frozenset(
    "model stream stream_options user safety_identifier metadata service_tier "
    "cache_control prompt_cache_key prompt_cache_retention prompt_cache_options".split()
)
# Options whose named members leave the answer alone; any others are in the key.
_PARTLY_IN_KEY = {"stream_options": ("include_usage", "include_obfuscation"), "prompt_cache_options": ("mode", "ttl")}
MARKERS = ("cache_control", "prompt_cache_breakpoint")
_NOT_OF_A_MESSAGE = frozenset({*MARKERS, "id", "message_id", "trace_id"})
# What the SDKs' parsing helpers add to an answer. Each repeats text that stays in the key.
_PARSED = frozenset({"parsed", "parsed_output", "parsed_arguments"})
_TEXT_TYPES = ("text", "input_text", "output_text")
_SYSTEM_ROLES = ("system", "developer")
_REPORTS = ("moderation", "logprobs", "prompt_logprobs", "return_token_ids", "prompt_token_ids", "echo")
_ABSENT = object()
_SIGNATURE = re.compile(r"signatures?_*$|^encrypted_", re.IGNORECASE)
_LINK = re.compile(r"(?:https?|gs|s3|file)://", re.IGNORECASE)
# Claude Code opens its system text with this, and one of its values changes with each call.
BILLING_LINE = re.compile(r"(?:(?<!\s)\s++)?x-anthropic-billing-header:(?: ?[\w-]+=[^;\s]*;?)+\s*", re.IGNORECASE)
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise MalformedError(f"{what} must be {_KINDS[kind]}")
    return value


def omit(members: Json, *names: str) -> Json:
    return {name: value for name, value in members.items() if name not in names}


def pick(members: Json, *names: str) -> Json:
    return {name: members[name] for name in names if name in members}


def only(members: Json, names: str, **others: object) -> Json:
    """The members that `names` lists, with the `others`. Blank ones stay too, since they tell nothing."""
    listed = names.split()
    return {name: value for name, value in members.items() if name in listed or value in BLANKS} | others


def only_parts(parts: Iterable[Json], names_by_type: Mapping[str, str]) -> list[Json]:
    return [only(part, f"type {names_by_type[part['type']]}") for part in parts if part.get("type") in names_by_type]


def with_changes(members: Json, changes: Json) -> Json:
    """A blank value replaces a member, and adds none."""
    return members | {name: value for name, value in changes.items() if value or name in members}


def with_each(reply: Json, name: str, choice: Json) -> Json:
    """This choice in place of each that the reply has, since its caller counts on their number."""
    return {**reply, name: [{"index": index, **choice} for index in range(len(reply.get(name) or [choice]))]}


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def parse_object(body: bytes) -> Json:
    try:
        return expect(json.loads(body), dict, "the body")
    except (ValueError, RecursionError) as error:
        raise MalformedError("the body is not JSON") from error


def _at(node: object, path: Iterable[str]) -> object:
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node


def count_at(node: object, *path: str) -> int:
    """The token count at a path; 0 where there is none."""
    return count if type(count := _at(node, path)) is int and 0 <= count < 2**31 else 0


def text_at(node: object, *path: str) -> str:
    return text if isinstance(text := _at(node, path), str) else ""


def objects_at(node: object, *path: str) -> list[Json]:
    return [each for each in found if isinstance(each, dict)] if isinstance(found := _at(node, path), list) else []


def terms_of(node: object) -> Terms:
    """Requests ask for them, and replies report them, under the same names."""
    return Terms(text_at(node, "service_tier"), text_at(node, "speed"), text_at(node, "inference_geo"))


def end_users_of(request: Json) -> tuple[str, ...]:
    users = [request.get("user"), request.get("safety_identifier"), _at(request, ("metadata", "user_id"))]
    if not all(isinstance(user, str | int | None) for user in users):
        raise MalformedError("an end-user id must be text")
    return tuple(dict.fromkeys(str(user) for user in users if user not in (None, "")))


def model_of(request: Json) -> str:
    """The name is empty where a server with one model is not told it."""
    return expect(request.get("model") or "", str, "model")


def fields_of(request: Json) -> Json:
    fields = {name: value for name, value in request.items() if name not in _NOT_IN_KEY}
    for name, ignored in _PARTLY_IN_KEY.items():
        if request.get(name) and (rest := omit(request[name], *ignored)):
            fields[name] = rest
    if fields.get("tools"):
        fields["tools"] = [omit(tool, *MARKERS) for tool in expect(fields["tools"], list, "tools")]
    return fields


def without_noise(members: Json) -> Json:
    """Drops what clients add or leave blank when they send back what a model said."""
    return {name: value for name, value in members.items() if value not in BLANKS and name not in _PARSED}


def plain_message(message: Json) -> Json:
    """A copy in one spelling, whose content is a list of parts."""
    answered = message.get("role") == "assistant"
    plain = {name: value for name, value in message.items() if value is not None and name not in _NOT_OF_A_MESSAGE}
    plain["content"] = plain_parts(message.get("content"), answered)
    if answered:
        plain["content"] = [part for part in plain["content"] if part != {"type": "text", "text": ""}]
        return without_noise(plain)
    return plain


def plain_parts(content: Any, answered: bool = False) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [] if content is None else [_plain_part(part, answered) for part in expect(content, list, "content")]


def _plain_part(part: Json, answered: bool) -> Json:
    plain = omit(without_noise(part) if answered else part, *MARKERS)
    kind = part.get("type")
    if kind in _TEXT_TYPES:
        plain["type"], plain["text"] = "text", expect(part["text"], str, "a part's text")
    elif kind in ("tool_result", "search_result") and "content" in plain:
        plain["content"] = plain_parts(plain["content"])
    elif kind == "document" and (source := part.get("source")) and source.get("type") == "content":
        plain["source"] = {**source, "content": plain_parts(source["content"])}
    return plain


def traits_of(
    request: Json, turns: list[Json], stateful: Iterable[str], runs_on_client: Callable[[Json], bool]
) -> dict[Trait, str]:
    """`stateful` names the fields that refer to something the provider keeps."""
    traits: dict[Trait, str] = {}
    if name := next((name for name in stateful if request.get(name) not in (None, False)), None):
        traits["provider state"] = name
    if any(request.get(name) == 0 for name in _LIMITS) or (request.get("prompt_cache_options") or {}).get("prewarm"):
        traits["warm-up"] = ""
    tools = [*(request.get("tools") or ()), *offered_later(turns)]
    if asks_for_search(request, model_of(request)) or not all(map(runs_on_client, tools)):
        traits["server tool"] = ""
    if request.get("tools") or request.get("functions"):
        traits["tools"] = ""
    if request.get("n") not in (None, 1):
        traits["several answers"] = ""
    if name := next((name for name in _REPORTS if request.get(name) is not None and request[name] is not False), None):
        traits["reports on prompt"] = name
    if any(map(_links_to_content, turns)):
        traits["linked content"] = ""
    return traits


def signs_in(reply: Json, ran_tool: bool = False) -> dict[Trait, object]:
    """Finds what shows each trait in a reply of OpenAI's or Anthropic's shape."""
    return {"server tool": shows_search(reply) or ran_tool, "reports on prompt": any(map(reply.get, _REPORTS))}


def parsed_reply(choices: list[Choice], tokens: int, signs: dict[Trait, object]) -> ParsedReply:
    """The reply has each trait whose sign is true. It lacks usage if it counts no tokens, unless `signs` differs."""
    found: dict[Trait, object] = {"no usage": not tokens, **signs}
    return ParsedReply(choices, tokens or None, {trait: "" for trait, sign in found.items() if sign})


def holds_signature(node: object) -> bool:
    """Whether signed or encrypted reasoning is anywhere within."""
    if isinstance(node, dict):
        sealed = node.get("type") in ("redacted_thinking", "reasoning.encrypted")
        named = any(value and _SIGNATURE.search(name) for name, value in node.items())
        return sealed or named or holds_signature([*node.values()])
    return isinstance(node, list) and any(map(holds_signature, node))


def _links_to_content(part: Json) -> bool:
    """The part may be a whole turn. A search result only cites its source."""
    for name, value in () if part.get("type") == "search_result" else part.items():
        if isinstance(value, list):
            inner = objects_at(part, name) if name in ("content", "output") else ()
            if any(map(_links_to_content, inner)):
                return True
        elif name.endswith("url") or name in ("source", "file", "output"):
            named = value.values() if isinstance(value, dict) else (value,)
            if any(isinstance(each, str) and _LINK.match(each) for each in named):
                return True
    return False


def split_request(
    request: Json,
    turns_field: str,
    turns: list[Json],
    is_tool_result: Callable[[Json], bool],
    traits: dict[Trait, str],
    *,
    system_field: str | None = None,
    usage_is_optional: bool = False,
) -> ParsedRequest:
    """`turns` are plain copies of the request's own, and the question is taken out of them."""
    fields = fields_of(request)
    instructions = plain_parts(fields.pop(system_field, None)) if system_field else []
    system_parts = [part for turn in turns if turn.get("role") in _SYSTEM_ROLES for part in turn["content"]]
    system = "\n".join(part["text"] for part in instructions + system_parts if part.get("type") == "text")

    place, question = _take_question(turns)
    if any(map(is_tool_result, turns[place:])):
        traits = traits | {"tool result": ""}
    elif not question or any(turn.get("role") == "user" for turn in turns[place + 1 :]):
        traits = traits | {"no text": ""}
    # System turns later in the conversation stay where they are, since their place matters.
    leading = next((at for at, turn in enumerate(turns) if turn.get("role") not in _SYSTEM_ROLES), len(turns))
    opening, other = [{"content": instructions}, *turns[:leading]], fields.pop("system", _ABSENT)
    earlier = {}
    if (stripped := _without_billing_line(opening)) is not None:
        earlier, opening = _system_field(opening, other), stripped
    fields |= {**_system_field(opening, other), turns_field: turns[leading:]}
    framing, users = _framing(request, usage_is_optional), end_users_of(request)
    parsed = ParsedRequest(model_of(request), question, fields, system, users, framing, traits, turns_field=turns_field)
    return parsed._replace(metadata=request.get("metadata"), formats=formats_of(request, turns), earlier_fields=earlier)


def _system_field(opening: list[Json], other: object) -> Json:
    """`opening` is the API's own field as a turn, then the leading system turns."""
    if not (opening[0]["content"] or opening[1:] or other is not _ABSENT):
        return {}
    return {"system": [opening[0]["content"], opening[1:], None if other is _ABSENT else other]}


def _without_billing_line(opening: list[Json]) -> list[Json] | None:
    """Gives None if there is no such line."""
    place = 0 if opening[0]["content"] or len(opening) == 1 else 1
    parts = opening[place]["content"]
    if not (parts and parts[0].get("type") == "text" and (line := BILLING_LINE.match(parts[0]["text"]))):
        return None
    rest = parts[0]["text"][line.end() :]
    parts = [{**parts[0], "text": rest}, *parts[1:]] if rest else parts[1:]
    kept = [{**opening[place], "content": parts}] if parts or not place else []
    return [*opening[:place], *kept, *opening[place + 1 :]]


def _take_question(turns: list[Json]) -> tuple[int, str]:
    """Leaves null in the question's place, which no text part of a request can hold."""
    for place in reversed(range(len(turns))):
        if turns[place].get("role") == "user":
            for part in reversed(turns[place]["content"]):
                if part.get("type") == "text":
                    question, part["text"] = part["text"], None
                    return place, question
    return 0, ""


def _framing(request: Json, usage_is_optional: bool) -> Framing:
    if request.get("stream") is None or not expect(request["stream"], bool, "stream"):
        return "json"
    with_usage = usage_is_optional and (request.get("stream_options") or {}).get("include_usage")
    return "stream with usage" if with_usage else "stream"
