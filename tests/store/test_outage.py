"""A database that goes away: calls are answered without it, and caching resumes when it is back."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from bench.postgres import Server
from tests.gateway.conftest import connect, gateway_cache, provider, serve
from tests.gateway.support import until
from tests.store.helpers import assert_clean, by_meaning, fill, hashed_words, question, run_postgres

__all__ = ["connect", "gateway_cache", "provider", "serve"]


@pytest.fixture(scope="module")
def server(postgres_server):
    with Server("fsync=off") as own:
        yield own


@pytest.fixture
def store(server):
    run_postgres(server.url, "DROP SCHEMA IF EXISTS askonce CASCADE")
    return server.url.replace("postgres@", "postgres:hush@")


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


@contextmanager
def frozen(server):
    sessions = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid != pg_backend_pid()"
    postmaster = int((server.folder / "data" / "postmaster.pid").read_text().split()[0])
    paused = []
    try:
        for (pid,) in [(postmaster,), *run_postgres(server.url, sessions)]:
            os.kill(pid, signal.SIGSTOP)
            paused.append(pid)
        yield
    finally:
        for pid in paused:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("way", ["proxy"])
@pytest.mark.parametrize("outage", [stopped, frozen])
def test_calls_are_forwarded_and_caching_resumes(server, open_cache, connect, provider, outage, caplog):
    early, proxy = open_cache(embedder=hashed_words), connect()
    fill(early, 1)
    proxy.ask()
    until(lambda: proxy.ask().hit)

    def compute(cache, name):
        return cache.fetch("m", question(name), lambda: "fresh")

    with ThreadPoolExecutor(16) as pool, outage(server):
        starting = pool.submit(lambda: (open_cache(embedder=hashed_words), connect()))
        crowd = [pool.submit(compute, early, name) for name in range(14)]
        assert not proxy.ask().hit
        assert {call.result(15).response for call in crowd} == {"fresh"}
        late, late_proxy = starting.result(15)
        # Once the outage is known, nobody waits for it again: at even a second each, these would not end in time.
        rest = pool.submit(
            lambda: [
                (compute(cache, 0).response, caller.ask().hit)
                for cache, caller in [(early, proxy), (late, late_proxy)] * 10
            ]
        )
        assert rest.result(10) == [("fresh", False)] * 20
    for cache, caller in [(early, proxy), (late, late_proxy)]:
        until(lambda cache=cache, caller=caller: compute(cache, "new").hit and caller.ask().hit)
        assert by_meaning(cache, 0) == "answer 0"
    assert_clean(early)
    assert "caching resumes" in caplog.text
    assert "hush" not in caplog.text
