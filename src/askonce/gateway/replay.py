"""A reply as it is kept beside its entry, and as it is replayed in whichever framing is asked for."""

import json
import secrets
from collections.abc import Callable
from typing import NamedTuple

from askonce.core.entry import Entry
from askonce.gateway.types import Headers, Reply
from askonce.providers import sse, streams, tool_calls
from askonce.providers.base import AnswerApi, Json, MalformedError
from askonce.providers.parsing import parse_object, with_changes
from askonce.reading.variables import Variables
from askonce.rules.request import Request


class _Prepared(NamedTuple):
    """An entry as one request would get it."""

    entry: Entry
    body: bytes
    reply: Json | None  # the same, parsed, if it has a new id


class RawReply(NamedTuple):
    """The provider's own bytes, with any stream as server-sent events. On disk, a line with the framing comes first."""

    framing: str
    body: bytes

    def packed(self) -> bytes:
        return self.framing.encode() + b"\n" + self.body

    @classmethod
    def unpack(cls, wire: bytes) -> "RawReply":
        framing, _, body = wire.partition(b"\n")
        return cls(framing.decode(), body)

    def parsed(self, api: AnswerApi) -> Json:
        return parse_object(self.body) if self.framing == "json" else api.fold(sse.parse(self.body)).reply

    def framed(self, api: AnswerApi, framing: str) -> bytes | None:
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

    def for_rewording(self, api: AnswerApi) -> "RawReply":
        """What a stream held beside its reply is not known to belong to the answer, so it is left behind."""
        reply, faithful = (parse_object(self.body), True) if self.framing == "json" else api.fold(sse.parse(self.body))
        answer = api.answer_only(reply, lambda: secrets.token_hex(16))
        return self if faithful and answer == reply else RawReply("json", json.dumps(answer).encode())

    def masked(self, api: AnswerApi, variables: Variables, request_text: str, echo: Json) -> bytes | None:
        """Packed, as one JSON reply, since a stream may cut a value in two. None if it cannot be shared."""
        try:
            reply = self.for_rewording(api).parsed(api)
        except MalformedError:
            return None
        # What the reply repeats of the request is put in again for each hit.
        masked = variables.mask_answer(with_changes(reply, dict.fromkeys(echo)), request_text)
        return None if masked is None else RawReply("json", json.dumps(masked).encode()).packed()

    def with_members(self, api: AnswerApi, members: Json) -> "RawReply":
        """The very same bytes if that changes nothing."""
        if self.framing == "json":
            after = with_changes(reply := parse_object(self.body), members)
            return self if after == reply else self._replace(body=json.dumps(after).encode())
        changed = api.with_members(events := sse.parse(self.body), members)
        return self if changed == events else self._replace(body=sse.encode(changed))


class Replayer:
    """Turns entries into replies for one request."""

    def __init__(self, api: AnswerApi, framing: str, echo: Json, request: Request | None = None) -> None:
        """`request` is set before the first entry is given."""
        self.api, self.framing, self.echo, self.request = api, framing, echo, request
        # For an API that keeps replies. `new_id` is given the provider's id where the hit is exact.
        self.new_id: Callable[[Entry, str | None], str] | None = None
        self.on_served: Callable[[Json, str], None] | None = None  # it is given the entry's id too
        self._last: _Prepared | None = None  # an entry is checked first, and then served

    def unusable(self, entry: Entry) -> str | None:
        try:
            self._last = self._prepare(entry)
        except MalformedError:
            self._last = None
        return None if self._last else "it can be replayed only as it was recorded"

    def reply(self, entry: Entry, headers: Headers) -> Reply:
        """For an entry that is not `unusable`."""
        if self._last is None or self._last.entry is not entry:
            self.unusable(entry)
        assert self._last
        if self.on_served and self._last.reply:
            self.on_served(self._last.reply, entry.id)
        if self.framing == "json" or not (stream := streams.format_of(self.api.stream_type, self.framing)):
            return Reply(200, [("content-type", "application/json"), *headers], self._last.body)
        return Reply(200, [("content-type", stream.content_type), *headers], stream.from_sse(self._last.body))

    def _prepare(self, entry: Entry) -> _Prepared | None:
        assert self.request
        exact, hinted, members, reply = self.request.produced(entry), self.request.hinted, self.echo, None
        if entry.is_vouched:
            blank = self.api.blank(self.request.key.model, id := secrets.token_hex(16), int(entry.created_at))
            raw = RawReply("json", json.dumps(self.api.with_text(blank, entry.response, lambda: id)).encode())
        elif entry.wire:
            raw = RawReply.unpack(entry.wire) if exact else RawReply.unpack(entry.wire).for_rewording(self.api)
        else:
            return None
        if hinted and hinted.variables and not exact:
            raw = RawReply("json", json.dumps(Variables(hinted.variables).fill(raw.parsed(self.api))).encode())
        if tool_calls.may_be_in(raw.body):
            raw = raw._replace(body=tool_calls.with_fresh_ids(raw.body, raw.parsed(self.api), {}))
        if self.new_id:
            reply = raw.parsed(self.api)
            members = members | {"id": self.new_id(entry, str(reply.get("id")) if exact else None)}
            reply = with_changes(reply, members)
        body = (raw.with_members(self.api, members) if members else raw).framed(self.api, self.framing)
        return None if body is None else _Prepared(entry, body, reply)
