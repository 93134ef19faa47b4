"""Requests and replies as the gateway sees them, whatever carries them."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from email.utils import formatdate
from typing import NamedTuple

from askonce.gateway.broadcast import Subscriber
from askonce.providers.base import Json, Vendor
from askonce.providers.parsing import pick

log = logging.getLogger("askonce")

Headers = list[tuple[str, str]]

CONTROL_PREFIX = "x-askonce-"
# These describe one connection, not the message (RFC 9110 section 7.6.1).
HOP_BY_HOP = frozenset(
    "connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade".split()
)


class Incoming(NamedTuple):
    """An HTTP request from a caller."""

    vendor: Vendor
    route: str  # the `path` of its API
    upstream: str  # the URL it would go to, without credentials or query
    query: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes  # decoded
    encode: Callable[[bytes], bytes] = lambda body: body  # to the encoding that the headers name
    known_items: Mapping[str, Json] = {}  # those that it refers to by id
    continues: str | None = None  # the id of a response whose conversation has been written into the body
    earlier_items: Sequence[Json] = ()  # or the conversation of the provider's own response that it continues
    url_members: Json = {}  # the model and `stream`, where the URL says them
    upstream_name: str = ""
    deployment: str = ""  # Azure's, from the caller's URL. It picks the model, whichever one the body names.
    model_digest: str | None = None  # where its server tells them; empty if it did not tell this one

    def completed(self, body: Json) -> Json:
        """The request with what its URL says. A body may name the model itself."""
        return {**self.url_members, **body, **pick(self.url_members, "stream")} if self.url_members else body


class Reply(NamedTuple):
    """An HTTP reply to a caller, whole or still arriving."""

    status: int
    headers: Headers
    body: bytes | Subscriber


class NoReplyError(Exception):
    """A failure to reach the provider, wrapped so that it is not taken for a fault of the cache."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class RefusedError(Exception):
    """The gateway's own answer to a request that it will not forward."""

    def __init__(
        self, status: int, message: str, cache_status: str = "askonce; fwd=bypass; detail=refused", **headers: str
    ) -> None:
        super().__init__(message)
        self.status, self._headers = status, {"cache_status": cache_status, "date": formatdate(usegmt=True), **headers}

    @classmethod
    def unreachable(cls, error: Exception) -> "RefusedError":
        log.warning("askonce: the provider could not be reached: %s", cause := type(error).__name__)
        return cls(502, f"the provider could not be reached ({cause})", "askonce; fwd=miss; detail=unreachable")

    def reply(self, vendor: Vendor) -> Reply:
        """In the shape that the vendor's SDK expects. Only a failure of the provider or store is worth a retry."""
        headers = [
            ("content-type", "application/json"),
            *((name.replace("_", "-"), value) for name, value in self._headers.items()),
        ]
        if self.status not in (502, 503):
            headers.append(("x-should-retry", "false"))
        return Reply(self.status, headers, json.dumps(vendor.error_body(self.status, f"askonce: {self}")).encode())
