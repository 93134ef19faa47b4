"""A request as a recording keeps it: without credentials, and with what changes from run to run masked."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl

from askonce.config.settings import Settings
from askonce.core.text import digest
from askonce.gateway import identity
from askonce.gateway.headers import Controls
from askonce.gateway.recordings.secrets import REMOVED, in_headers, pattern_of
from askonce.gateway.types import Incoming
from askonce.providers.base import Json

MASKED = "<masked>"

# The base URL differs between the proxy, `wrap` and a replay without an upstream.
_BASE_PATH = re.compile(r"^.*?/v\d+[a-z0-9]*(?=/)|^/u/[^/]+")
_SECRET_NAME = re.compile(
    r"((x[-_])?(api|access|auth|authorization|subscription|secret|client)[-_]?(key|token|secret)"
    r"|authorization|password|secret|connection[-_]?string)",
    re.IGNORECASE,
)
_SECRET_PARAMETER = re.compile(rf"{_SECRET_NAME.pattern}|key|token|sig|x-amz-.*", re.IGNORECASE)
_CONVERSATION = ("messages", "input", "contents", "prompt", "system", "instructions")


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
        name: value if name in _CONVERSATION else _without_secrets(name, value, secrets) for name, value in body.items()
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
    return _map_texts(request, lambda text: pattern.sub(REMOVED, text)), pattern


def _without_secrets(name: str, value: Any, found: set[str], is_secret: bool = False) -> Any:
    """Tools that the provider runs, and its data sources, are given credentials in the body."""
    if isinstance(value, str) and (is_secret or _SECRET_NAME.fullmatch(name)):
        found.update((value, value.rpartition(" ")[2]))
        return REMOVED
    if isinstance(value, list):
        return [_without_secrets(name, each, found, is_secret) for each in value]
    if isinstance(value, dict) and name != "properties":  # those of a schema are only names
        is_secret |= name in ("headers", "authentication")
        return {key: _without_secrets(key, inner, found, is_secret and key != "type") for key, inner in value.items()}
    return value


def masked(request: Json, patterns: Sequence[re.Pattern[str]]) -> Json:
    """Masking twice changes nothing more, so a pattern can be added after the recording was made."""

    def mask(text: str) -> str:
        for pattern in patterns:
            text = MASKED.join(pattern.sub(lambda found: found[0] and MASKED, part) for part in text.split(MASKED))
        return re.sub(f"(?:{MASKED})+", MASKED, text)

    parts = {name: _map_texts(request[name], mask) for name in ("query", "body") if name in request}
    if isinstance(body := request.get("body"), dict) and "model" in body:  # its name may end in a date
        parts["body"]["model"] = body["model"]
    return request | parts


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _map_texts(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_map_texts(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def id_of(request: Json) -> str:
    return digest(json.dumps(request, sort_keys=True))


def differences(one: Any, other: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from differences(one.get(name), other.get(name), f"{path}.{name}".removeprefix("."))
    elif isinstance(one, list) and isinstance(other, list):
        for at, (ours, theirs) in enumerate(zip_longest(one, other)):
            yield from differences(ours, theirs, f"{path}[{at}]")
    elif one != other:
        yield path, one, other
