"""The gateway's recent requests, as they are kept for the doctor and for advice."""

import json
from collections.abc import Iterator

from askonce.core.keys import OwnerFilter
from askonce.logs.call import LoggedCall
from askonce.prefix.layout import SETTINGS
from askonce.providers.parsing import omit, pick
from askonce.store.records import REQUEST_KIND
from askonce.store.sql.store import Store

KIND = REQUEST_KIND

# Only what shapes the prefix is kept: any other field, known or not, might hold a credential.
_CACHE_OPTIONS = ("cache_control", "prompt_cache_options", "prompt_cache_retention")
_KEPT = frozenset((*SETTINGS, *_CACHE_OPTIONS, "model", "tools", "system", "instructions", "messages", "input"))
_TOOL_SECRETS = ("authorization", "authorization_token", "headers", "server_url", "container", "environment")


def packed(logged: LoggedCall) -> bytes:
    # What grows comes last, so that a request begins with the bytes of the one before, which the store then shares.
    names = sorted((name for name in logged.request if name in _KEPT), key=lambda name: name in ("messages", "input"))
    request = pick(logged.request, *names)
    if request.get("tools"):
        request["tools"] = [omit(tool, *_TOOL_SECRETS) for tool in request["tools"]]
    response = pick(logged.response or {}, "usage", "timings")
    return json.dumps(logged._replace(request=request, response=response)).encode()


def unpacked(body: bytes) -> LoggedCall:
    return LoggedCall(*json.loads(body))


def recent(store: Store, owners: OwnerFilter, now: float) -> Iterator[LoggedCall]:
    """The calls come in the order sent, which is not the order in which their replies ended."""
    return (unpacked(record.body) for record in store.read_journal(owners, KIND, now))
