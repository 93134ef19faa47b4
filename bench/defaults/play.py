"""Playing a stream through the proxy and through the library, from an empty namespace."""

import inspect
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import unquote

import httpx2

from askonce import Cache
from bench.defaults.streams import Row
from bench.servers import HEADERS, server
from demo.provider import Provider

MODEL = "m"
ROUTE = "/v1/chat/completions"
# An older release can be measured too, though its `explain` sees only the two prompts.
EXPLAINS_ANSWERS = {"params", "answer"} <= inspect.signature(Cache.explain).parameters.keys()


class Outcome(NamedTuple):
    source: Row | None  # On a hit, this is the row whose answer was served.
    by_meaning: bool
    stored: bool
    reason: str
    objection: str = ""  # If `explain` decides otherwise, this is what it says.


class FrontEnds(NamedTuple):
    provider: Provider
    client: httpx2.Client
    cache: Cache

    def through_proxy(self, rows: list[Row], namespace: str) -> list[Outcome]:
        outcomes, entries, headers = [], {}, {"x-askonce-namespace": namespace}
        for row in rows:
            # A hit leaves its script unused.
            self.provider.scripts.clear()
            self.provider.script(chunks=[json.dumps(_completion(row)).encode()])
            reply = self.client.post(ROUTE, json=_request(row), headers=headers).raise_for_status()
            status = {part.strip() for part in reply.headers["cache-status"].split(";")}
            reason, entry = unquote(reply.headers.get("x-askonce-reason", "")), reply.headers.get("x-askonce-entry")
            if "hit" in status:
                source = entries[entry]
                if _said(reply.json()) != _said(_completion(source)):
                    raise RuntimeError(f"The hit for {row.text!r} is not the answer of the entry that it names.")
                outcomes.append(Outcome(source, "detail=semantic" in status, False, reason))
                continue
            if "detail=storing" in status:
                entry = self._written(row, headers)
            elif "stored" not in status:
                entry = None
            if entry:
                entries[entry] = row
            outcomes.append(Outcome(None, False, bool(entry), reason))
        return outcomes

    def through_library(self, rows: list[Row], namespace: str) -> list[Outcome]:
        entries: dict[str, Row] = {}
        return [self._fetched(row, namespace, entries) for row in rows]

    def _written(self, row: Row, headers: dict[str, str]) -> str | None:
        """The next request must not race a slow write, or load would decide."""
        for _ in range(50):
            time.sleep(0.1)
            reply = self.client.post(ROUTE, json=_request(row), headers=headers | {"cache-control": "only-if-cached"})
            if reply.is_success:
                return reply.headers["x-askonce-entry"]
        return None

    def _fetched(self, row: Row, namespace: str, entries: dict[str, Row]) -> Outcome:
        params = {name: value for name, value in (("system", row.system), ("tools", row.tools)) if value}
        refused = None

        def compute() -> str:
            # Only `lookup` names the refused entry, and only until this row's own answer is stored.
            nonlocal refused
            refused = self.cache.lookup(MODEL, row.text, params, namespace=namespace).refused
            return f'{{"name": "{row.calls}", "arguments": {row.answer}}}' if row.calls else row.answer

        found, objection = self.cache.fetch(MODEL, row.text, compute, params, namespace=namespace), ""
        if judged := found.entry if found.hit else refused:
            known = {"params": params, "answer": judged.response} if EXPLAINS_ANSWERS else {}
            explained = self.cache.explain(judged.prompt, row.text, **known)
            if explained.hit != found.hit:
                objection = f"{'serves' if explained.hit else 'refuses'} {judged.prompt!r} ({explained.reason})"
        if found.hit:
            return Outcome(entries[found.entry.id], found.kind == "semantic", False, found.reason, objection)
        if found.entry:
            entries[found.entry.id] = row
        return Outcome(None, False, found.entry is not None, found.reason, objection)


@contextmanager
def front_ends() -> Iterator[FrontEnds]:
    # Neither the caller's variables nor a config file above the working directory may set anything.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("ASKONCE_")}
    with (
        mock.patch.dict(os.environ, plain, clear=True),
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
    ):
        command = [sys.executable, "-m", "askonce", "serve", "--port", "PORT", "--project", folder]
        command += ["--store", Path(folder, "proxy"), "--openai-upstream", f"{provider.url}/v1"]
        with (
            server(command, "/readyz", {"ASKONCE_MATCH_TIMEOUT": "120"}) as url,
            httpx2.Client(base_url=url, headers=HEADERS, timeout=180) as client,
            Cache(Path(folder, "library"), project=folder) as cache,
        ):
            yield FrontEnds(provider, client, cache)


def _request(row: Row) -> dict[str, Any]:
    turns = [{"role": role, "content": text} for role, text in (("system", row.system), ("user", row.text)) if text]
    return {"model": MODEL, "messages": turns} | ({"tools": row.tools} if row.tools else {})


def _completion(row: Row) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": row.answer}
    if row.calls:
        call = {"id": "call_1", "type": "function", "function": {"name": row.calls, "arguments": row.answer}}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if row.calls else "stop"}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": int(time.time()), "model": MODEL}
    return head | {"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 20, "total_tokens": 40}}


def _said(completion: dict[str, Any]) -> object:
    message = completion["choices"][0]["message"]
    return message.get("content") or [call["function"] for call in message["tool_calls"]]
