"""OpenAI's and Anthropic's batch files: requests in one file, and their results in another, in any order."""

import json
import sqlite3
from collections.abc import Iterator

from askonce.files.logs import LogRecord
from askonce.logs.call import FAILED, LeftOutError, LoggedCall, with_integers
from askonce.logs.captures import api_at
from askonce.providers.base import Json, MalformedError


def is_batch_line(record: Json) -> bool:
    if "custom_id" not in record or "prompt" in record or "request" in record:
        return False
    return any(isinstance(record.get(name), dict) for name in ("body", "params", "response", "result", "error"))


class Batches:
    """Holds batch lines on disk until every file has been read."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file, deleted on closing
        self._db.execute("CREATE TABLE lines (is_request, id, n, record, PRIMARY KEY (is_request, id, n))")

    def add(self, record: LogRecord, line: Json) -> None:
        """Ids are unique only within a batch, so the n-th request with an id gets the n-th result with it."""
        key = "body" in line or "params" in line, json.dumps(line["custom_id"])
        self._db.execute(
            "INSERT INTO lines SELECT ?1, ?2, coalesce(max(n), 0) + 1, ?3 FROM lines WHERE is_request = ?1 AND id = ?2",
            (*key, json.dumps(record)),
        )

    def pairs(self) -> Iterator[tuple[LogRecord, Json | None]]:
        """Each request in its file's order, with its result. Then each result that has no request, as a problem."""
        joined = (
            "SELECT a.record, b.record FROM lines a LEFT JOIN lines b"
            " ON (b.is_request, b.id, b.n) = (NOT a.is_request, a.id, a.n) WHERE {} ORDER BY a.rowid"
        )
        for request, result in self._db.execute(joined.format("+a.is_request")):
            yield LogRecord(*json.loads(request)), result and json.loads(result)[2]
        for result, _ in self._db.execute(joined.format("NOT +a.is_request AND b.id IS NULL")):
            problem = "this is a batch's result, and no request has its custom_id; name the batch's input file too"
            yield LogRecord(*json.loads(result))._replace(problem=problem), None

    def close(self) -> None:
        self._db.close()


def read_batch_call(request: Json, result: Json | None) -> LoggedCall:
    api, named = api_at(request.get("url", "/chat/completions") if "body" in request else "/messages")
    if not isinstance(body := request.get("body", request.get("params")), dict):
        raise MalformedError("its body is not a JSON object")
    if result is None:
        return LoggedCall(body | named, api=api.name)
    outcome = result.get("response") or result.get("result") or {}
    reply = outcome.get("body") or outcome.get("message")
    if with_integers(outcome.get("status_code", 200)) != 200 or not isinstance(reply, dict):
        raise LeftOutError(FAILED)
    return LoggedCall(body | named, reply, api=api.name)
