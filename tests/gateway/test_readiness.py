"""Once the server says that it is ready, no call pays for loading anything."""

import sys

import httpx2

from askonce import Cache
from askonce.engine.indexing import Indexer
from bench.servers import HEADERS, server
from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of, until

# The server, noting each file that it reads, modules among them, and each model's first run.
WATCHED = """
import runpy, sys
from askonce.models.runtime import Encoder

notes, run, used = open(sys.argv.pop(1), "w", 1), Encoder.run_inputs, set()
sys.addaudithook(lambda event, given: event == "open" and print(given[0], file=notes))

def noted(encoder, inputs):
    if encoder not in used:
        used.add(encoder)
        print("a model's first run", file=notes)
    return run(encoder, inputs)

Encoder.run_inputs = noted
runpy.run_module("askonce", run_name="__main__")
"""


def test_the_first_calls_after_readiness_load_nothing(provider, store, tmp_path):
    with Cache(store) as cache:
        cache.set("m", "What was stored before?", "This was.")
    notes = tmp_path / "notes"
    command = [sys.executable, "-c", WATCHED, notes, "serve", "--port", "PORT", "--store", store]
    command += ["--openai-upstream", f"{provider.url}/v1", "--anthropic-upstream", provider.url]
    with server(command, "/readyz") as url, httpx2.Client(base_url=url, headers=HEADERS) as client:
        before = len(notes.read_text())
        for text, stream in ((QUESTION, False), ("Why is the sky blue?", True), (REWORDED, False)):
            reply = client.post(PATHS["chat"], json=body_of(question=text, stream=stream)).raise_for_status()
        assert reply.headers["cache-status"].endswith("detail=semantic")
        opened = notes.read_text()[before:].splitlines()
        assert [each for each in opened if not each.endswith(("flights.lock", "reserve"))] == []


def test_a_trial_run_that_fails_does_not_keep_the_server_from_being_ready(serve, monkeypatch, caplog):
    monkeypatch.setattr(Indexer, "warm_up", lambda self: 1 / 0)
    proxy = serve()
    until(lambda: proxy.http.get("/readyz").is_success, 60)
    assert "the warm-up failed" in caplog.text
