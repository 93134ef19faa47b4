"""The formats in which a stream of events is sent. Whichever it came in, a stream is stored as server-sent events."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from askonce.providers import aws_events, sse
from askonce.providers.base import Event
from askonce.providers.parsing import compact

JSON_LINES = "application/x-ndjson"
AWS_EVENTS = "application/vnd.amazon.eventstream"


class Parser(Protocol):
    """An incremental parser. It gives each event once it is whole, and never raises."""

    def feed(self, chunk: bytes) -> list[Event]: ...


class Format(NamedTuple):
    """One way to send events."""

    content_type: str
    parser: Callable[[], Parser]
    encode: Callable[[Iterable[Event]], bytes]

    def to_sse(self, body: bytes) -> bytes:
        return body if self.parser is sse.Parser else sse.encode(self.parser().feed(body))

    def from_sse(self, body: bytes) -> bytes:
        return body if self.parser is sse.Parser else self.encode(sse.parse(body))


class _LineParser:
    """A parser of one JSON value a line."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Event]:
        self._partial.append(chunk)
        if b"\n" not in chunk:
            return []
        *lines, rest = b"".join(self._partial).split(b"\n")
        self._partial = [rest]
        return [Event(None, line.decode(errors="replace")) for line in map(bytes.strip, lines) if line]


def _as_lines(events: Iterable[Event]) -> bytes:
    return "".join(f"{event.data}\n" for event in events).encode()


class _ArrayParser:
    """A parser of one JSON array's items. It is fed the whole body, since such a stream ends only with that."""

    def feed(self, chunk: bytes) -> list[Event]:
        try:
            return [Event(None, compact(item)) for item in json.loads(chunk)]
        except (ValueError, TypeError, RecursionError):
            return []


def _as_array(events: Iterable[Event]) -> bytes:
    return f"[{','.join(event.data for event in events)}]".encode()


ARRAY = Format("application/json", _ArrayParser, _as_array)
FORMATS = {
    "text/event-stream": Format("text/event-stream; charset=utf-8", sse.Parser, sse.encode),
    JSON_LINES: Format(JSON_LINES, _LineParser, _as_lines),
    AWS_EVENTS: Format(AWS_EVENTS, aws_events.Parser, aws_events.encode),
}


def format_of(content_type: str, framing: str = "") -> Format | None:
    """Gives None for a body that is not a stream. An array has no content type of its own."""
    if framing == "array":
        return ARRAY
    return next((each for name, each in FORMATS.items() if name in content_type.lower()), None)
