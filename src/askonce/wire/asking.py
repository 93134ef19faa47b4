"""What the requests of every API have in common. Nothing here changes the request it is given."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from askonce.wire.api import Ask, Json, MalformedError
from askonce.wire.shapes import BLANKS, expect, omit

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
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

SERVER_TOOL = "it uses a tool that the provider runs"


def end_users_of(request: Json) -> tuple[str, ...]:
    metadata = request.get("metadata")
    in_metadata = metadata.get("user_id") if isinstance(metadata, dict) else None
    users: dict[str, None] = {}
    for user in (request.get("user"), request.get("safety_identifier"), in_metadata):
        if not isinstance(user, str | int | None):
            raise MalformedError("an end-user id must be text")
        if user not in (None, ""):
            users[str(user)] = None
    return tuple(users)


def model_of(request: Json) -> str:
    """Empty where a server with one model is not told its name."""
    return expect(request.get("model") or "", str, "model")


def fields_of(request: Json) -> Json:
    fields = {name: value for name, value in request.items() if name not in _NOT_IN_KEY}
    for name, idle in _PARTLY_IN_KEY.items():
        if request.get(name) and (rest := omit(request[name], *idle)):
            fields[name] = rest
    if fields.get("tools"):
        fields["tools"] = [omit(tool, *MARKERS) for tool in expect(fields["tools"], list, "tools")]
    return fields


def without_noise(members: Json) -> Json:
    """For what a model said and a client sends back."""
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


def common_bypass(request: Json, stateful: Iterable[str], runs_on_client: Callable[[Json], bool]) -> str | None:
    for name in stateful:
        if request.get(name) not in (None, False):
            return f"it depends on state that the provider keeps ({name})"
    if any(request.get(name) == 0 for name in _LIMITS) or (request.get("prompt_cache_options") or {}).get("prewarm"):
        return "it only warms the provider's cache"
    model = model_of(request)
    searches = request.get("web_search_options") is not None or model.endswith(":online") or "-search-" in model
    if searches or request.get("mcp_servers") or request.get("plugins"):
        return SERVER_TOOL
    return None if all(map(runs_on_client, request.get("tools") or ())) else SERVER_TOOL


def ask_of(
    request: Json,
    turns_field: str,
    turns: list[Json],
    is_tool_result: Callable[[Json], bool],
    bypass: str | None,
    *,
    system_field: str | None = None,
    usage_is_optional: bool = False,
) -> Ask:
    """`turns` are plain copies of the request's own, and the question is taken out of them."""
    fields = fields_of(request)
    instructions = plain_parts(fields.pop(system_field, None)) if system_field else []
    spoken = [part for turn in turns if turn.get("role") in _SYSTEM_ROLES for part in turn["content"]]
    system = "\n".join(part["text"] for part in instructions + spoken if part.get("type") == "text")

    place, question = _take_question(turns)
    after_tool = any(map(is_tool_result, turns[place:]))
    # System turns later in the conversation stay where they are, since their place matters.
    leading = next((at for at, turn in enumerate(turns) if turn.get("role") not in _SYSTEM_ROLES), len(turns))
    if instructions or leading or "system" in fields:
        fields["system"] = [instructions, turns[:leading], fields.get("system")]
    fields[turns_field] = turns[leading:]

    exact_only = None
    if after_tool:
        exact_only = "the turn ends in a tool's result"
    elif request.get("n") not in (None, 1):
        exact_only = "it asks for several answers"
    elif not question or any(turn.get("role") == "user" for turn in turns[place + 1 :]):
        exact_only = "the last user turn has no text"
    framing = _framing(request, usage_is_optional)
    return Ask(
        model_of(request), question, fields, system, end_users_of(request), framing, not after_tool, bypass, exact_only
    )


def _take_question(turns: list[Json]) -> tuple[int, str]:
    """Leaves null in the question's place, which no text part of a request can hold."""
    for place in reversed(range(len(turns))):
        if turns[place].get("role") == "user":
            for part in reversed(turns[place]["content"]):
                if part.get("type") == "text":
                    question, part["text"] = part["text"], None
                    return place, question
    return 0, ""


def _framing(request: Json, usage_is_optional: bool) -> Literal["json", "stream", "stream with usage"]:
    if request.get("stream") is None or not expect(request["stream"], bool, "stream"):
        return "json"
    with_usage = usage_is_optional and (request.get("stream_options") or {}).get("include_usage")
    return "stream with usage" if with_usage else "stream"
