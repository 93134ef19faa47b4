"""HTTP exchanges as a HAR file or a VCR cassette keeps them. Their credentials are never read."""

import base64
import re
import zlib
from typing import Any
from urllib.parse import unquote, urlsplit

from askonce.files.records import MAX_RECORD_CHARS, TOO_LONG
from askonce.logs.call import FAILED, OTHER_REQUESTS, LeftOutError, LoggedCall, json_object, with_integers
from askonce.logs.times import parse_time
from askonce.providers import streams
from askonce.providers.base import AnswerApi, Json, MalformedError
from askonce.providers.registry import ANSWER_APIS

_READ = ("chat", "responses", "messages")
_GZIP = b"\x1f\x8b"


def is_capture(record: Json) -> bool:
    request = record.get("request")
    return isinstance(request, dict) and "method" in request and ("url" in request or "uri" in request)


def api_at(url: str) -> tuple[AnswerApi, Json]:
    """Also gives the model that the URL names, if it does. That one answers, whatever the body says."""
    path = unquote(urlsplit(url).path).rstrip("/")
    for api in ANSWER_APIS.values():
        found = re.search(f"(?:{api.pattern or re.escape(api.path)})$", path)
        if found and api.name in _READ and "/threads/" not in path:  # the Assistants API has messages too
            deployment = re.search("/deployments/([^/]+)/", path)
            model = deployment[1] if deployment else found.groupdict().get("model")
            return api, {"model": model} if model else {}
    raise LeftOutError(OTHER_REQUESTS)


def read_capture(record: Json) -> LoggedCall:
    request, response = record["request"], record.get("response") or {}
    if str(request["method"]).upper() != "POST":
        raise LeftOutError(OTHER_REQUESTS)
    url, status = str(request.get("url") or request.get("uri")), response.get("status")
    api, named = api_at(url)
    if with_integers(status["code"] if isinstance(status, dict) else status or response.get("status_code")) != 200:
        raise LeftOutError(FAILED)
    if (body := json_object(_body(request))) is None:
        raise MalformedError("its request has no JSON body")
    if not (content := _body(response)):
        raise LeftOutError("saved without the reply's body")
    if (reply := json_object(content)) is None:
        try:
            data = content if isinstance(content, bytes) else content.encode(errors="replace")
            reply = api.fold(streams.FORMATS[api.stream_type].parser().feed(data + b"\n\n")).reply
        except MalformedError:
            raise LeftOutError("replies that are cut short or in an unknown encoding") from None
    time = parse_time(record.get("startedDateTime") or record.get("recorded_at") or _date(response.get("headers")))
    wait = (record.get("timings") or {}).get("wait")
    began = time + wait / 1000 if time is not None and isinstance(wait, int | float) and wait >= 0 else None
    return LoggedCall(body | named, reply, time, began, api.name, urlsplit(url).hostname or "")


def _body(message: Json) -> Any:
    body = next(filter(None, map(message.get, ("parsed_body", "postData", "content", "body"))), "")
    if isinstance(body, dict) and "parsed_body" not in message:
        encoded = body.get("text") if body.get("encoding") == "base64" else body.get("base64_string")
        body = base64.b64decode(encoded) if encoded else body.get("text") or body.get("string") or ""
    if isinstance(body, bytes) and body.startswith(_GZIP):
        try:
            body = zlib.decompressobj(31).decompress(body, MAX_RECORD_CHARS + 1)
        except zlib.error:
            raise MalformedError("its body is not valid gzip") from None
        if len(body) > MAX_RECORD_CHARS:
            raise MalformedError(TOO_LONG)
    return body


def _date(headers: object) -> object:
    named = headers.items() if isinstance(headers, dict) else ()
    date = next((value for name, value in named if name.lower() == "date"), None)
    return date[0] if isinstance(date, list) else date
