"""The dashboard over HTTP. Who may reach it is the server's decision."""

import json
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from askonce.core.errors import AskonceError, InvalidInputError
from askonce.dashboard import advice, entries, entry, groups, reports, verdicts
from askonce.engine.engine import Engine

_API = "/dashboard/api"
_MAX_BODY_BYTES = 2**20
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}

# Takes the query of a GET or the JSON object of a POST. Returns JSON, or the bytes of JSON Lines.
View = Callable[[Engine, dict[str, Any]], object]


class Dashboard:
    """The dashboard's static files and JSON API."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._static_files = {
            "/" if file.name == "index.html" else f"/dashboard/{file.name}": (file.read_bytes(), _TYPES[suffix])
            for file in (files("askonce.dashboard") / "static").iterdir()
            if (suffix := PurePath(file.name).suffix) in _TYPES
        }

    def is_shell(self, method: str, path: str) -> bool:
        """Whether a request is for a static file, which holds nothing from the store."""
        return method in ("GET", "HEAD") and path in self._static_files

    def routes(self) -> list[Route]:
        views: list[tuple[str, str, View]] = [
            ("GET", "overview", reports.overview),
            ("GET", "advice", advice.advice),
            ("GET", "findings", reports.findings),
            ("GET", "reviews", verdicts.listing),
            ("GET", "pairs", verdicts.pairs),
            ("POST", "verdict", verdicts.submit),
            ("POST", "search", entries.search),  # what is searched for stays out of URLs, and so out of logs
            ("GET", "entry", entry.detail),
            ("POST", "correct", entry.correct),
            ("GET", "groups", groups.listing),
            ("GET", "group", groups.preview),
            ("POST", "correct-group", groups.correct),
            ("POST", "preview", entries.preview),
            ("POST", "invalidate", entries.invalidate),
        ]
        return [Route(path, partial(_file, *file)) for path, file in self._static_files.items()] + [
            Route(f"{_API}/{name}", partial(self._answer, view), methods=[method]) for method, name, view in views
        ]

    async def _answer(self, view: View, request: Request) -> Response:
        try:
            arguments = await _json_object(request) if request.method == "POST" else dict(request.query_params)
            return await run_in_threadpool(lambda: _reply(view(self._engine, arguments)))
        except HTTPException as refusal:
            return _reply({"error": {"message": refusal.detail}}, refusal.status_code)
        except AskonceError as error:
            return _reply({"error": {"message": str(error)}}, 400 if isinstance(error, InvalidInputError) else 503)


async def _file(content: bytes, media_type: str, request: Request) -> Response:
    return Response(content, headers=_HEADERS, media_type=media_type)


def _reply(content: object, status: int = 200) -> Response:
    if isinstance(content, bytes):
        return Response(content, status, _HEADERS, "application/jsonl")
    return Response(json.dumps(content), status, _HEADERS, "application/json")


async def _json_object(request: Request) -> dict[str, Any]:
    # No form can send this type, and no script of another origin can without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the body as application/json")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is longer than {_MAX_BODY_BYTES:,} bytes")
    try:
        arguments = json.loads(body)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise InvalidInputError("the body must be a JSON object")
    return arguments
