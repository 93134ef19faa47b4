"""Reading the two strings that LangChain hands a cache. They are parsed as data, and never revived as objects."""

import ast
import json
import re

from askonce.core.keys import canonical_json
from askonce.core.text import digest
from askonce.providers import anthropic, parsing
from askonce.providers.base import Json, ParsedRequest
from askonce.providers.parsing import omit
from askonce.providers.tools import formats_of

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_NEVER_SENT = ("type", "response_metadata", "usage_metadata", "artifact", "tool_call_chunks", "chunk_position")
MODEL_NAMES = ("model", "model_name", "model_id", "deployment_name")
_STATEFUL = ("previous_response_id", "use_previous_response_id", "conversation", "container", "reuse_last_container")
_CONNECTION_SUFFIXES = ("timeout", "client")  # settings with these endings cannot change an answer


def parse(prompt: str, llm_string: str, own: Json) -> tuple[ParsedRequest, Json]:
    """The request and its settings. `own` are the model's fields, over which the options of the call prevail."""
    try:
        reported, options = _settings(llm_string)
    except (SyntaxError, ValueError):  # an option is an object's repr, which two different ones may share
        reported, options = {}, {}
    settings = reported | own | (own.get("model_kwargs") or reported.get("model_kwargs") or {}) | options
    model = next((settings[name] for name in MODEL_NAMES if isinstance(settings.get(name), str)), None) or "langchain"
    turns = [_turn(message) for message in _messages(prompt) or [{"type": "human", "content": prompt}]]
    traits = parsing.traits_of(settings | {"model": model}, turns, _STATEFUL, _runs_on_client)
    relevant = [value for name, value in reported.items() if not name.endswith(_CONNECTION_SUFFIXES)]
    if not options or _has_unserialised_object([relevant, options, turns]):  # two such calls would look alike
        traits["undescribed"] = "LangChain"
    parsed = parsing.split_request({"model": model}, "messages", turns, _is_tool_result, traits)
    tools = [tool for tool in settings.get("tools") or () if isinstance(tool, dict)]
    return parsed._replace(formats=formats_of(settings | {"tools": tools}, [])), settings


def is_chat(prompt: str) -> bool:
    return _messages(prompt) is not None


def params_of(fields: Json, llm_string: str, knows_model: bool) -> Json:
    """The params are digests, since settings and history may hold a credential."""
    if knows_model and llm_string.startswith("{"):  # its headers are read from it, and count as at the proxy
        llm_string = re.sub(r'^(.*?"default_headers": )\{[^{}]*\}', r"\1{}", llm_string)
    history = canonical_json([fields.get("system"), fields["messages"]], "the messages")
    return {"@langchain": digest(llm_string), "messages": digest(history)}


def _settings(llm_string: str) -> tuple[Json, Json]:
    """A model writes `{its JSON}---[the call's pairs]`, or the pairs alone."""
    settings: Json = {}
    pairs = llm_string
    if llm_string.startswith("{"):
        model, end = json.JSONDecoder().raw_decode(llm_string)
        settings, pairs = model["kwargs"], llm_string[end:].removeprefix("---")
    return settings, dict(ast.literal_eval(pairs))


def _has_unserialised_object(node: object) -> bool:
    """In place of what it cannot serialise, LangChain puts the name of its class and at most a repr."""
    if isinstance(node, dict):
        return ("lc" in node and node.get("type") == "not_implemented") or _has_unserialised_object([*node.values()])
    return isinstance(node, list) and any(map(_has_unserialised_object, node))


def _messages(prompt: str) -> list[Json] | None:
    """Gives None for the prompt of a plain-text model, which may itself be JSON."""
    if not prompt.startswith('[{"lc":'):
        return None
    try:
        return [message["kwargs"] for message in json.loads(prompt)]
    except (ValueError, LookupError, TypeError):
        return None


def _turn(message: Json) -> Json:
    content = message["content"]
    return parsing.plain_message(
        {
            **omit(message, *_NEVER_SENT),
            "role": _ROLES.get(role := message.get("role") or message["type"], role),
            "content": content if isinstance(content, str) else [_part(part) for part in content],
            "additional_kwargs": parsing.without_noise(message.get("additional_kwargs") or {}) or None,
        }
    )


def _part(part: str | Json) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return omit(part, "id") if str(part.get("id")).startswith("lc_") else part  # made up anew on each run


def _is_tool_result(turn: Json) -> bool:
    parts = turn.get("content", ())  # an answer that only calls tools has none
    return turn["role"] in ("tool", "function") or any(part.get("type") == "tool_result" for part in parts)


def _runs_on_client(tool: object) -> bool:
    if not isinstance(tool, dict):
        return True
    return "function" in tool or tool.get("type") == "function" or anthropic.runs_on_client(tool)
