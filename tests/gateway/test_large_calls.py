"""A large call takes work in proportion to its size, and leaves nothing behind in memory."""

import asyncio
import cProfile
import gc
import sys
import threading
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from askonce.gateway.call import HttpCall
from askonce.gateway.replay import Replayer
from askonce.proxy import connection, memory
from askonce.reading import question
from askonce.rules import evidence
from bench.load import growth
from tests.gateway.support import PATHS, QUESTION, body_of, until


@contextmanager
def without_collector():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def test_finished_calls_are_freed_without_the_collector(connect, monkeypatch):
    alive, made = weakref.WeakSet(), []
    for kind in (HttpCall, Replayer):

        def noting(self, *arguments, init=kind.__init__, **named):
            init(self, *arguments, **named)
            alive.add(self)
            made.append(type(self))

        monkeypatch.setattr(kind, "__init__", noting)
    caller = connect()
    with without_collector():
        for stream in (True, False):
            assert [caller.ask(f"{QUESTION} {stream}", stream=stream).hit for _ in range(2)] == [False, True]
            caller.ask(stream=stream, headers={"x-askonce-skip": "true"})
        assert made.count(HttpCall) == 4
        until(lambda: not alive)


def test_the_server_collects_after_growth_and_rests_without_it(monkeypatch):
    resource = pytest.importorskip("resource")
    faults, looks, released = iter([0, 10, 10**6, 10**6, 10**6, 10**6]), [], []
    monkeypatch.setattr(resource, "getrusage", lambda _: SimpleNamespace(ru_minflt=next(faults)))
    monkeypatch.setattr(memory, "time", SimpleNamespace(sleep=looks.append))
    monkeypatch.setattr(memory, "_release", lambda: released.append(len(looks)) or 0)
    with pytest.raises(StopIteration):
        memory._release_after_growth()
    assert released == [2, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="it counts no page faults")
def test_memory_is_watched_before_the_models_are_there(monkeypatch):
    watched = threading.Event()
    monkeypatch.setattr(gc, "set_threshold", lambda objects: None)
    monkeypatch.setattr(memory, "_GLIBC", None)
    monkeypatch.setattr(memory, "_release_after_growth", watched.set)
    memory.set_up()
    assert watched.wait(5)


@pytest.mark.parametrize("shape", growth.SHAPES)
def test_ten_times_the_text_takes_at_most_ten_times_the_calls(open_cache, shape):
    cache, counted = open_cache(embedder=growth.embed, verifier=None), []
    growth.calls(cache, shape, 100)()
    for length in (5000, 50_000):
        (profile := cProfile.Profile()).runcall(growth.calls(cache, shape, length))
        counted.append(sum(each.callcount for each in profile.getstats()))
    assert counted[1] <= 11 * counted[0]


def test_an_answer_that_cannot_be_read_to_its_end_is_no_evidence(open_cache):
    cache, said = open_cache(embedder=None), "A refund takes five working days, and goes back to your card. "
    for answer, weakness in ((said * 400, evidence.LONG), (f"<think>{said * 400}</think>{said}", None)):
        cache.set("m", QUESTION, answer)
        assert evidence.weakness(cache.lookup("m", QUESTION).entry) == weakness


def test_a_long_prompt_is_not_read_on_the_event_loop(serve, monkeypatch):
    threads, split_off = set(), question.split_off
    monkeypatch.setattr(question, "split_off", lambda text: threads.add(threading.current_thread()) or split_off(text))
    proxy = serve(embedder=growth.embed, verifier=None)
    assert proxy.http.post(PATHS["chat"], json=body_of(question=f"{QUESTION} {'It is so. ' * 500}")).is_success
    assert threads
    assert proxy._thread not in threads


async def test_a_head_leaves_with_its_body_or_else_in_the_next_round():
    written, head = [], b"HTTP/1.1 200 OK\r\n\r\n"
    inner = SimpleNamespace(write=written.append, is_closing=lambda: False, close=lambda: written.append(None))
    transport = connection._Gathering(inner, asyncio.get_running_loop())
    for pieces in ([head, b"whole"], [head], [b"later"]):
        for piece in pieces:
            transport.write(piece)
        await asyncio.sleep(0)
    transport.write(head)
    transport.close()
    assert written == [head + b"whole", head, b"later", head, None]
