"""A reply as it is kept beside its entry, and as it is replayed in whichever framing is asked for."""

import json
from typing import NamedTuple

from askonce.wire import sse
from askonce.wire.api import Api, Json, MalformedError


class Recorded(NamedTuple):
    """The provider's own bytes. On disk, a line with the framing comes first."""

    framing: str
    body: bytes

    def packed(self) -> bytes:
        return self.framing.encode() + b"\n" + self.body

    @classmethod
    def unpack(cls, wire: bytes) -> "Recorded":
        framing, _, body = wire.partition(b"\n")
        return cls(framing.decode(), body)

    def framed(self, api: Api, framing: str) -> bytes | None:
        """None if some of the reply would be lost on the way."""
        if framing == self.framing:
            return self.body
        try:
            if self.framing == "json":
                events = api.unfold(parse_object(self.body), framing)
                return None if events is None else sse.encode(events)
            if framing != "json":
                return sse.encode(api.reframe(sse.parse(self.body), framing))
            reply, faithful = api.fold(sse.parse(self.body))
        except MalformedError:
            return None
        return json.dumps(reply).encode() if faithful else None


def content_type(framing: str) -> str:
    return "application/json" if framing == "json" else "text/event-stream; charset=utf-8"


def parse_object(body: bytes) -> Json:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise MalformedError("the body is not JSON") from error
    if not isinstance(parsed, dict):
        raise MalformedError("the body is not a JSON object")
    return parsed
