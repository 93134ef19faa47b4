"""The text of one exchange's file. See docs/reference/formats.md."""

import base64
import json
from contextlib import suppress
from typing import Any

from askonce.providers import sse, streams
from askonce.providers.base import Event, Json

FORMAT, VERSION = "askonce-recording", 3
_KINDS = {"step": int, "repeat": int, "key": str, "holdsFor": dict, "took": dict}


def dumps(content: Json) -> bytes:
    text = _indented({"format": FORMAT, "version": VERSION} | content, "\n")
    return f"{text}\n".encode(errors="backslashreplace")  # a lone surrogate becomes JSON's own escape


def _indented(value: Any, newline: str, name: str = "") -> str:
    """A vector, and each event of a stream, takes one line."""
    inner = newline + "  "
    if isinstance(value, dict) and value:
        members = (f"{_compact(key)}: {_indented(each, inner, key)}" for key, each in value.items())
        return "{" + inner + f",{inner}".join(members) + newline + "}"
    if isinstance(value, list) and not all(isinstance(each, int | float) for each in value):
        items = (_compact(each) if name == "events" else _indented(each, inner) for each in value)
        return "[" + inner + f",{inner}".join(items) + newline + "]"
    return _compact(value)


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def loads(data: bytes) -> Json | None:
    """None for JSON that is something else. Raises ValueError for a damaged file."""
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        conflict = b"\n=======" in data and b"<<<<<<< " in data
        raise ValueError("it has a merge conflict" if conflict else f"it is not valid JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        return None
    if content.get("version") not in (1, VERSION):
        raise ValueError(f"this askonce reads versions 1 and {VERSION} of the format, not {content.get('version')!r}")
    request, response = content.get("request"), content.get("response")
    if not (isinstance(request, dict) and isinstance(request.get("path"), str) and isinstance(response, dict)):
        raise ValueError("it needs a request with a path, and a response")
    for name, kind in _KINDS.items():
        if name in content and not isinstance(content[name], kind):
            raise ValueError(f"its {name} has the wrong type")
    if response.get("status", 200) not in range(200, 600):
        raise ValueError("its status is not one of HTTP's")
    return content


def encoded_response(content_type: str, body: bytes) -> Json:
    """A stream comes as server-sent events, whichever format it was sent in."""
    if streams.format_of(content_type):
        return {"contentType": content_type, "events": [_encoded_event(event) for event in sse.parse(body)]}
    if "json" in content_type.partition(";")[0].replace("+", "/").split("/"):
        with suppress(ValueError, RecursionError):
            return {"contentType": content_type, "body": json.loads(body)}
    try:
        return {"contentType": content_type, "text": body.decode()}
    except UnicodeDecodeError:
        return {"contentType": content_type, "base64": base64.b64encode(body).decode()}


def _encoded_event(event: Event) -> Json:
    name = {"event": event.name} if event.name else {}
    try:
        return name | {"data": json.loads(event.data)}
    except (ValueError, RecursionError):
        return name | {"text": event.data}


def decoded_response(response: Json) -> tuple[str, bytes]:
    """The content type and the body. Raises ValueError for one that was edited out of shape."""
    try:
        content_type = response["contentType"]
        if not (content_type.isascii() and content_type.isprintable()):
            raise ValueError("its contentType is not a header's value")
        if stream := streams.format_of(content_type):
            events = response["events"]
            texts = (each["text"] if "text" in each else json.dumps(each["data"]) for each in events)
            return content_type, stream.encode(map(Event, (each.get("event") for each in events), texts))
        if "base64" in response:
            return content_type, base64.b64decode(response["base64"])
        return content_type, (response["text"] if "text" in response else json.dumps(response["body"])).encode()
    except (KeyError, TypeError, AttributeError):
        raise ValueError("its response needs a contentType, and a body or, for a stream, events") from None
