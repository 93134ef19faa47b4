"""What comparing answers costs, in model runs and in waiting."""

import pytest

from askonce.core.budget import Budget
from askonce.engine import groups
from askonce.models.verifier import Verifier
from tests.learning.support import settle

WORDS = "red big small blue late heavy light green flat round long old".split()
NOTICE = "Parcels leave the depot within {} minutes of packing, and the courier rings before bringing them to the door."


@pytest.fixture
def waiting(open_cache, monkeypatch):
    """An engine with two answers that the background has not compared yet, and their ids."""
    monkeypatch.setattr(groups, "wake", lambda engine: None)
    cache = open_cache()
    ids = [
        cache.set("m", f"Where is my parcel? It is the {WORDS[number % 12]} one.", NOTICE.format(number)).id
        for number in (21, 22)
    ]
    return cache.internal.engine, ids


def test_answers_from_one_template_are_told_apart_without_the_verifier(open_cache, monkeypatch):
    compared, placed, cache = [], [], open_cache()
    monkeypatch.setattr(Verifier, "compare", lambda self, *pair: compared.append(pair) or [0.5, 0.5])
    compare = cache.internal.engine.judge.compare
    monkeypatch.setattr(cache.internal.engine.judge, "compare", lambda *given: placed.append(given) or compare(*given))
    for number in range(20, 32):
        cache.set("m", f"Where is my parcel? It is the {WORDS[number % 12]} one.", NOTICE.format(number))
    settle(cache)
    assert compared == [] and 11 <= len(placed) <= 3 * 11


def test_a_call_compares_waiting_answers_only_if_one_is_near_its_question(waiting, monkeypatch):
    engine, ids = waiting
    monkeypatch.setattr(groups, "_BATCH_SECONDS", 60)
    with Budget(60).applied():
        groups.catch_up(engine, ["another"])
        assert engine.store.has_backlog(groups.BACKLOG)
        groups.catch_up(engine, ids[1:])
        assert not engine.store.has_backlog(groups.BACKLOG)


def test_a_call_does_not_wait_for_a_background_that_is_stuck(waiting):
    engine, ids = waiting
    with engine.indexer.turn, Budget(None).applied():
        groups.catch_up(engine, ids)
    assert engine.store.has_backlog(groups.BACKLOG)
