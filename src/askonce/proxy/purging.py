"""POST /askonce/invalidate, for a program that knows when a fact has changed."""

import json
from collections.abc import Mapping
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from askonce.config import fields
from askonce.config.settings import namespace as check_namespace
from askonce.core import validation
from askonce.core.errors import InvalidInputError, StoreError
from askonce.core.keys import ALL_OWNERS, OwnerFilter
from askonce.engine.engine import Engine
from askonce.gateway.headers import NAMESPACE_HEADER
from askonce.gateway.types import RefusedError
from askonce.store.records import Selector

PATH = "/askonce/invalidate"
_SELECTORS, _FLAGS = ("id", "tag", "user", "model"), ("cascade", "dry_run")  # the narrowest first
_MAX_BODY_BYTES = 64 * 1024


async def handle(engine: Engine, scope: Scope, headers: Mapping[str, str], receive: Receive, send: Send) -> None:
    """`headers` name the namespace of a bound token. Raises RefusedError before anything is sent."""
    if scope["method"] != "POST":
        raise RefusedError(405, f"{PATH} takes POST", allow="POST")
    if engine.mode.offline:
        raise RefusedError(409, "nothing is deleted in replay mode")
    try:
        if scope["query_string"]:  # ignoring a `?dry_run=true` would delete
            raise InvalidInputError("give the selectors and options in the JSON body, not in the query")
        deleted = await run_in_threadpool(_purge, engine, _parsed(await _body(Request(scope, receive))), headers)
    except ClientDisconnect:
        return
    except InvalidInputError as error:
        raise RefusedError(400, str(error)) from None
    except StoreError as error:
        raise RefusedError(503, f"the purge failed and should be sent again: {error}", retry_after="5") from None
    await JSONResponse({"deleted": deleted}, headers={"cache-control": "no-store"})(scope, receive, send)


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_BODY_BYTES:
            raise RefusedError(413, f"the body is over the limit of {_MAX_BODY_BYTES} bytes")
    return body


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        given = json.loads(body.strip() or b"{}", object_pairs_hook=fields.without_duplicates)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"the body cannot be read as JSON: {error}") from None
    if not isinstance(given, dict):
        raise InvalidInputError('the body must be a JSON object, such as {"tag": "article-7"}')
    for unknown in given.keys() - {*_SELECTORS, *_FLAGS}:
        raise InvalidInputError(fields.unknown_key(unknown, _SELECTORS + _FLAGS))
    return given


def _purge(engine: Engine, given: Mapping[str, Any], headers: Mapping[str, str]) -> list[str]:
    """Deletes the entries that fit all of the selectors."""
    # A null is refused, not skipped: a template's missing value would otherwise widen the purge.
    selectors = {by: validation.name(by, given[by]) for by in _SELECTORS if by in given}
    if not selectors:
        raise InvalidInputError("give one or more of id, tag, model and user")
    owners = ALL_OWNERS
    if NAMESPACE_HEADER in headers:
        owners = OwnerFilter(check_namespace("X-Askonce-Namespace", headers[NAMESPACE_HEADER]), None)
    cascade, dry_run = (validation.flag(name, given.get(name, False)) for name in _FLAGS)
    if selectors.keys() == {"user"}:
        return engine.erase(selectors["user"], dry_run, owners)
    first, *others = (
        Selector("tag", engine.end_user_tag(value)) if by == "user" else Selector(by, value)
        for by, value in selectors.items()
    )
    return engine.store.invalidate(owners, first, cascade, dry_run, others)
