"""Server-sent events, as the HTML standard defines them."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable

from askonce.providers.base import Event, Json, MalformedError
from askonce.providers.parsing import compact, expect


class Parser:
    """An incremental parser. It gives each event once its blank line has come, and never raises."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._after_cr = False
        self._first_line = True
        self._name: str | None = None
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Event]:
        if not chunk:
            return []
        # A CR ends its line at once, so the LF of a CRLF that was cut in two is not a line.
        rest = chunk.removeprefix(b"\n") if self._after_cr else chunk
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for piece in rest.splitlines(keepends=True):
            self._partial.append(piece)
            if piece.endswith((b"\n", b"\r")):
                line, self._partial = b"".join(self._partial).rstrip(b"\r\n"), []
                if event := self._take(line):
                    events.append(event)
        return events

    def _take(self, line: bytes) -> Event | None:
        if self._first_line:
            line, self._first_line = line.removeprefix(BOM_UTF8), False
        if not line:
            name, data, self._name, self._data = self._name, self._data, None, []
            return Event(name, b"\n".join(data).decode(errors="replace")) if data else None
        field, _, value = line.partition(b":")
        if field == b"data":
            self._data.append(value.removeprefix(b" "))
        elif field == b"event":
            self._name = value.removeprefix(b" ").decode(errors="replace") or None
        return None


def parse(body: bytes) -> list[Event]:
    """An event that the body cuts short is left out."""
    return Parser().feed(body)


def encode(events: Iterable[Event]) -> bytes:
    return "".join(
        (f"event: {name}\n" if name else "") + "data: " + data.replace("\n", "\ndata: ") + "\n\n"
        for name, data in events
    ).encode()


def payload_of(event: Event) -> Json:
    return expect(json.loads(event.data), dict, "an event's data")


def event_of(payload: Json) -> Event:
    """The event is named after its type, if it has one."""
    return Event(payload.get("type"), compact(payload))


def kind_of(event: Event) -> str | None:
    """An event's name or, where a server leaves names out, the type in its data."""
    if event.name:
        return event.name
    try:
        payload = payload_of(event)
    except (MalformedError, ValueError, RecursionError):
        return None
    kind = "error" if payload.get("error") else payload.get("type")
    return kind if isinstance(kind, str) else None
