import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from askonce import Cache, InvalidInputError
from askonce.core.text import digest
from askonce.engine.rejections import names_of
from tests.gateway.support import QUESTION, REWORDED
from tests.learning.support import OTHER, RESET
from tests.released.test_keys import FIXTURES
from tests.support import fake_verifier

TWO, THREE = "Can I return 2 items?", "Can I return 3 items?"


@pytest.fixture
def open_cache(open_cache):
    return lambda **settings: fake_verifier(open_cache(**settings), unlike=[(RESET, OTHER)])


def a_hit(cache):
    id = cache.set("m", QUESTION, RESET).id
    assert cache.lookup("m", REWORDED)
    return id, cache.reviews("hit")[0].id


@pytest.mark.both_stores
def test_a_rejection_needs_no_entry_and_lasts_until_it_is_undone(cache, clock):
    id, review = a_hit(cache)
    cache.invalidate(id)
    cache.mark(review, "wrong")
    clock.advance(400 * 86_400)
    for answer in (RESET, "Use the reset link in Settings."):
        cache.set("m", QUESTION, answer)
        assert cache.lookup("m", REWORDED).refused_by == "rejected"
    assert [(each.id, each.verdict) for each in cache.reviews("judged")] == [(review, "wrong")]
    cache.mark(review, None)
    assert cache.lookup("m", REWORDED)


@pytest.mark.both_stores
def test_same_question_serves_that_pair_alone(open_cache):
    cache = open_cache(default_profile="paraphrase")
    id = cache.set("m", TWO, RESET).id
    assert cache.fetch("m", THREE, lambda: OTHER).response == OTHER
    cache.mark(cache.reviews("refused")[0].id, "right")
    assert all("a reviewer approved" in cache.lookup("m", each).reason for each in (THREE, THREE.lower()))
    assert not cache.lookup("m", "Can I return 4 items?")
    cache.reject(id, THREE)
    assert cache.get("m", THREE).response == OTHER
    assert cache.lookup("m", THREE.lower()).response == OTHER


@pytest.mark.both_stores
def test_a_verdict_on_a_prompts_own_answer_touches_no_other_answer(open_cache):
    cache = open_cache(mode="shadow")
    cache.set("m", QUESTION, RESET)
    cache.fetch("m", QUESTION, lambda: OTHER)
    [first] = cache.reviews("disagreed")
    cache.set("m", QUESTION, "Ring the help desk on extension 12.")
    cache.fetch("m", QUESTION, lambda: OTHER)
    cache.mark(first.id, "wrong")
    assert [each.verdict for each in cache.reviews("disagreed")] == [None, "wrong"]
    assert cache.get("m", QUESTION)
    cache.set("m", QUESTION, RESET)
    assert not cache.lookup("m", QUESTION) and not cache.lookup("m", REWORDED)
    cache.mark(first.id, None)
    assert cache.get("m", QUESTION)


def test_a_rejection_for_all_stays_in_its_namespace_and_needs_the_operator(open_cache):
    cache = open_cache(operator=True)
    review = a_hit(cache)[1]
    with pytest.raises(InvalidInputError, match="operator"):
        open_cache().mark(review, "wrong", all_callers=True)
    with pytest.raises(InvalidInputError, match="no such review"):
        cache.mark(review, "wrong", namespace="other")
    cache.mark(review, "wrong", all_callers=True)
    for namespace, served in ((None, False), ("other", True)):
        cache.set("another model", QUESTION, "In other words.", namespace=namespace)
        assert cache.lookup("another model", REWORDED, namespace=namespace).hit == served


def test_a_review_shows_the_question_and_its_verdict_holds_under_other_passages(cache):
    def prompt(question, *passages):
        return "Context:\n" + "\n\n".join(passages) + f"\n\nQuestion: {question}"

    one, two = "[1] Passwords are reset under Settings, then Security.", "[2] A reset link lasts ten minutes."
    cache.set("m", prompt(QUESTION, one), RESET, question=QUESTION, scope="kb-1")
    assert cache.lookup("m", prompt(REWORDED, one), question=REWORDED, scope="kb-1")
    [review] = cache.reviews()
    assert (review.stored, review.asked) == (QUESTION, REWORDED)
    cache.mark(review.id, "wrong")
    assert cache.lookup("m", prompt(REWORDED, two), question=REWORDED, scope="kb-1").refused_by == "rejected"


@pytest.mark.both_stores
def test_verdicts_are_marked_exported_and_imported_by_the_command_line(
    open_cache, cli, cli_json, with_models, tmp_path
):
    cache = open_cache()
    review = a_hit(cache)[1]
    cache.close()
    cli("mark", review, "wrong")
    cli("export", tmp_path / "all.jsonl")
    cli("clear", "--yes")
    cli("mark", review, "undo", status=2)
    cli("import", tmp_path / "all.jsonl", "--no-embed")
    [shown] = cli_json("review", "--outcome", "judged")["reviews"]
    assert (shown["verdict"], shown["model"], shown["caller"]) == ("wrong", "m", "library")
    cache = open_cache()
    cache.set("m", QUESTION, RESET)
    assert cache.lookup("m", REWORDED).refused_by == "rejected"


def test_a_verdict_from_version_1_holds_and_can_be_undone(tmp_path, clock):
    with Cache(tmp_path / "new", clock, embedder=None) as cache:
        asked, stored = (cache.internal.key("m", prompt, None) for prompt in (REWORDED, QUESTION))
    id, names = digest(asked.id + stored.id), names_of(asked)
    review = {"id": id, "at": clock(), "outcome": "hit", "namespace": "default", "entry_id": stored.id}
    review |= {"stored": QUESTION, "asked": REWORDED, "truncated": False, "answer": RESET, "fresh_answer": None}
    review |= {"similarity": 0.9, "reason": "", "prompt_digests": names}
    verdict = {"id": id, "a": QUESTION, "b": REWORDED, "same": False, "is_pair": True}
    shutil.copytree(FIXTURES / "store", tmp_path / "old")
    with closing(sqlite3.connect(tmp_path / "old" / "askonce.db")) as database, database:
        for kind, body in (("hit", review), ("verdict", verdict)):
            row = (kind, clock(), json.dumps(body).encode())
            database.execute("INSERT INTO journal VALUES (NULL, ?, 'default', '', ?, '[]', 1, ?)", row)
        rows = [(name, stored.id, digest(RESET)) for name in names]
        database.executemany("INSERT OR IGNORE INTO rejections VALUES (?, ?, ?, 'default', '')", rows)
    with Cache(tmp_path / "old", clock) as cache:
        cache.set("m", QUESTION, RESET)
        assert cache.lookup("m", REWORDED).refused_by == "rejected"
        cache.mark(id, None)
        assert cache.lookup("m", REWORDED)
