"""What processes that share a store can rely on, whichever store it is."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.gateway.support import until
from tests.store.helpers import PROCESSES, by_meaning, fill, finish, question, start
from tests.store.nodes import invalidate, lead

pytestmark = pytest.mark.both_stores


def test_an_invalidation_is_seen_by_the_next_read_in_another_process(words_cache, store):
    parent, _ = fill(words_cache, 2)
    words_cache.set("m", question(2), "answer 2", derived_from=[parent])

    def served():
        return [(bool(words_cache.get("m", question(each))), by_meaning(words_cache, each)) for each in range(3)]

    assert served() == [(True, f"answer {each}") for each in range(3)]
    finish(start(invalidate, store, parent))
    assert served() == [(False, None), (True, "answer 1"), (False, None)]


@contextmanager
def leader(store):
    """Another process in the middle of a computation, and the pipe that it awaits its answer on."""
    ours, theirs = PROCESSES.Pipe()
    process = start(lead, store, theirs)
    try:
        assert ours.poll(60)
        yield process, ours
    finally:
        process.kill()
        process.join()


@pytest.mark.parametrize("fate", ["answers", "killed", "hangs"])
def test_callers_wait_for_another_process_and_then_compute_at_most_once(open_cache, store, monkeypatch, fate):
    monkeypatch.setattr("askonce.engine.singleflight.MAX_WAIT_SECONDS", 0.3 if fate == "hangs" else 60)
    # Caches share nothing but the store, so each of these is a node.
    nodes = [open_cache(embedder=None) for _ in range(3)]
    nodes, computed = nodes[:1] if fate == "hangs" else nodes, []

    def compute():
        computed.append(1)
        return "ours"

    with ThreadPoolExecutor(6) as pool, leader(store) as (process, pipe):
        calls = [pool.submit(node.get_or_compute, "m", "q", compute) for node in nodes * 2]
        if fate != "hangs":
            until(
                lambda: all(
                    any(each.followers for each in list(node._engine.flights.active.values())) for node in nodes
                )
            )
            assert not computed
            pipe.send("theirs") if fate == "answers" else process.kill()
        answers = {call.result(20) for call in calls}
    assert (answers, len(computed)) == (({"theirs"}, 0) if fate == "answers" else ({"ours"}, 1))


def test_a_rejection_holds_for_every_node(words_cache, open_cache):
    (id,) = fill(words_cache, 1)
    assert by_meaning(words_cache, 0) == "answer 0"
    for _ in range(2):
        open_cache(embedder=None).reject(id, question(0) + "?")
    assert by_meaning(words_cache, 0) is None
    assert words_cache.get("m", question(0)).id == id
