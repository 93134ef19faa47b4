"""A request as a recording keeps it: without credentials; and how two such requests compare."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl

from askonce.config.settings import Settings
from askonce.core.text import digest
from askonce.gateway import identity
from askonce.gateway.headers import Controls
from askonce.gateway.recordings.pieces import map_texts, members
from askonce.gateway.recordings.secrets import REMOVED, in_headers, pattern_of
from askonce.gateway.types import Incoming
from askonce.providers import parsing, tool_calls
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import Json, MalformedError

MASKED = "<masked>"
_EXCERPT_CHARS, _FIELDS_SHOWN = 60, 4

# The base URL differs between the proxy, `wrap` and a replay without an upstream.
_BASE_PATH = re.compile(r"^.*?/v\d+[a-z0-9]*(?=/)|^/u/[^/]+")
_SECRET_NAME = re.compile(
    r"((x[-_])?(api|access|auth|authorization|subscription|secret|client)[-_]?(key|token|secret)"
    r"|authorization|password|secret|connection[-_]?string)",
    re.IGNORECASE,
)
_SECRET_PARAMETER = re.compile(rf"{_SECRET_NAME.pattern}|key|token|sig|x-amz-.*", re.IGNORECASE)
_CONVERSATION = ("messages", "input", "contents", "prompt", "system", "instructions")
_WHOSE = ("metadata", "user", "safety_identifier")


def described(
    method: str, incoming: Incoming, controls: Controls, body: Json, settings: Settings
) -> tuple[Json, re.Pattern[str]]:
    """All that tells this request from another, and the credentials that came with it."""
    secrets = in_headers(incoming.headers)
    query: dict[str, list[str]] = {}
    for name, value in parse_qsl(incoming.query, keep_blank_values=True):
        if _SECRET_PARAMETER.fullmatch(name):
            secrets.add(value)
        else:
            query.setdefault(name, []).append(value)
    headers = {name: incoming.headers[name] for name in incoming.vendor.version_headers if name in incoming.headers}
    headers |= {name: digest(incoming.headers[name]) for name in settings.key_headers if name in incoming.headers}
    sent = {
        name: value if name in _CONVERSATION else without_secrets(name, value, secrets) for name, value in body.items()
    }
    if isinstance(metadata := sent.get("metadata"), dict):
        ignored = (name for name in metadata if identity.name_matches(name, settings.ignore_metadata))
        sent["metadata"] = metadata | dict.fromkeys(ignored, MASKED)
    request = {
        "vendor": incoming.vendor.name,
        "upstream": incoming.upstream_name,
        "deployment": incoming.deployment,
        "method": method,
        "path": _BASE_PATH.sub("", incoming.route, 1),
        "query": query,
        "headers": headers,
        "otherHeaders": {name: digest(each) for name, each in identity.separating(incoming.headers, settings).items()},
        "namespace": None if controls.namespace == "default" else controls.namespace,
        "sample": controls.sample,
        "body": sent,
    }
    request, pattern = {name: value for name, value in request.items() if value or value == 0}, pattern_of(secrets)
    return map_texts(request, lambda text: pattern.sub(REMOVED, text)), pattern


def without_secrets(name: str, value: Any, found: set[str], is_secret: bool = False) -> Any:
    """Tools that the provider runs, and its data sources, are given credentials in the body."""
    if isinstance(value, str) and (is_secret or _SECRET_NAME.fullmatch(name)):
        found.update((value, value.rpartition(" ")[2]))
        return REMOVED
    if isinstance(value, list):
        return [without_secrets(name, each, found, is_secret) for each in value]
    if isinstance(value, dict) and name != "properties":  # those of a schema are only names
        is_secret |= name in ("headers", "authentication")
        return {key: without_secrets(key, inner, found, is_secret and key != "type") for key, inner in value.items()}
    return value


def compared(request: Json) -> Json:
    """The request without what never changes an answer."""
    if not isinstance(sent := request.get("body"), dict):
        return request
    try:
        body = parsing.pick(sent, "model") | parsing.fields_of(sent) | parsing.pick(sent, *_WHOSE)
        headers, body = without_eager_streaming(request.get("headers", {}), body)
    except (MalformedError, TypeError, AttributeError):
        return request
    body |= {name: tool_calls.numbered(_plain(body[name])) for name in _CONVERSATION if name in body}
    return parsing.omit(request, "headers", "body") | ({"headers": headers} if headers else {}) | {"body": body}


def _plain(node: Any) -> Any:
    """Takes turns and their parts. What is in a tool's input stays as it is."""
    if isinstance(node, list):
        return list(map(_plain, node))
    if not isinstance(node, dict):
        return parsing.BILLING_LINE.sub("", node) if isinstance(node, str) else node
    node = parsing.omit(node, *parsing.MARKERS, *["id"] * ("role" in node))
    node = parsing.without_noise(node) if node.get("role") == "assistant" else node
    return {name: _plain(each) if name in ("content", "text") else each for name, each in node.items()}


def first_id(request: Json, patterns: Sequence[re.Pattern[str]]) -> str:
    """As version 1 of the format has it, where all masked values look alike."""

    def mask(text: str) -> str:
        for pattern in patterns:
            text = MASKED.join(pattern.sub(lambda found: found[0] and MASKED, part) for part in text.split(MASKED))
        return re.sub(f"(?:{MASKED})+", MASKED, text)

    parts = {name: map_texts(request[name], mask) for name in ("query", "body") if name in request}
    if isinstance(body := request.get("body"), dict) and "model" in body:  # its name may end in a date
        parts["body"]["model"] = body["model"]
    return f"1:{id_of(request | parts)}"


def id_of(request: Json) -> str:
    return digest(json.dumps(request, sort_keys=True))


def distance(recorded: Json, asked: Json) -> tuple[int, int]:
    """A missing message counts for all that it holds."""
    found = list(_differences(recorded, asked))
    size = sum(1 for _, *sides in found for _ in members(sides))
    return size, -sum(_shared_start(str(one), str(other)) for _, one, other in found)


def difference(recorded: Json, asked: Json) -> str:
    if not (found := list(_differences(recorded, asked))):
        return ""
    fields = ", ".join(name.removeprefix("body.") for name, _, _ in found[:_FIELDS_SHOWN])
    old, new = (str(each) for each in found[0][1:])
    old, new = (_excerpt(each, _shared_start(old, new)) for each in (old, new))
    return f"differs in: {fields}{', ...' * (len(found) > _FIELDS_SHOWN)} (recorded {old!r}, now {new!r})"


def _excerpt(text: str, at: int) -> str:
    """The text around a place, in whole words where it has any."""
    start = max(0, at - _EXCERPT_CHARS // 2)
    end = start + _EXCERPT_CHARS
    if start:
        start = text.find(" ", start - 1, at) + 1 or start
    if end < len(text) and (space := text.rfind(" ", at + 1, end + 1)) > 0:
        end = space
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (texts, not paths)


def _differences(one: Any, other: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from _differences(one.get(name), other.get(name), f"{path}.{name}".removeprefix("."))
    elif isinstance(one, list) and isinstance(other, list):
        for at, (ours, theirs) in enumerate(zip_longest(one, other)):
            yield from _differences(ours, theirs, f"{path}[{at}]")
    elif one != other:
        yield path, one, other
