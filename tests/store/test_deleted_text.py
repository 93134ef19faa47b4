"""Deleting an entry deletes its text from the history, the stored conversations, the reviews and the verdicts."""

import json

import pytest

from askonce.core.keys import ALL_OWNERS
from tests.gateway.conftest import connect, gateway_cache, provider, serve
from tests.gateway.support import stored_bytes, until, user
from tests.released.contents import ENCRYPTION_KEY
from tests.released.support import run
from tests.released.test_stored import fixtures, manifest_of, opened, restored
from tests.store.helpers import hashed_words, run_postgres, run_sql

__all__ = ["connect", "gateway_cache", "provider", "restored", "serve"]

SECRET, OTHER = "Who wrote the novel Ottoline Quarrington?", "How do I send a letter?"
ANSWER = "A lighthouse keeper from Zennor wrote it, under a pen name."
KINDS = ("request", "reply", "hit", "refused", "disagreed")


@pytest.fixture
def way():
    return "proxy"


def kept(cache, kinds=KINDS):
    """All the text that is kept beside the entries."""
    engine = cache._engine
    records = [each for kind in kinds for each in engine.store.read_journal(ALL_OWNERS, kind, engine.clock())]
    return b"\n".join(each.body for each in (*records, *engine.store.read_verdicts(ALL_OWNERS))).decode()


def id_of(cache, prompt):
    return next(each.entry.id for each in cache.entries(namespace="*") if each.entry.prompt == prompt)


def delete_in_dashboard(caller, id):
    order = {"ids": [id]}
    seen = caller.proxy.http.post("/dashboard/api/preview", json=order).json()["seen"]
    caller.proxy.http.post("/dashboard/api/invalidate", json=order | {"seen": seen}).raise_for_status()


ROUTES = {
    "id": lambda caller, id: caller.cache.invalidate(id),
    "tag": lambda caller, id: caller.cache.invalidate(tag="private"),
    "words": lambda caller, id: caller.cache.invalidate(containing="Zennor", tag="private"),
    "reject": lambda caller, id: caller.cache.reject(id, SECRET),
    "dashboard": delete_in_dashboard,
}


def converse(caller, provider):
    """The text gets into a request, a later turn, a review and a stored conversation; so does another entry's."""
    provider.answer = lambda text: ANSWER if text == SECRET else "Put a stamp on it."
    caller.ask(SECRET, "responses", headers={"x-askonce-tags": "private"}, user="ann")
    assert caller.ask(SECRET.lower(), "responses", user="ann").hit
    later = [user(SECRET), {"role": "assistant", "content": ANSWER}, user("Go on. " * 1000)]
    caller.ask(later, "responses", user="ann")
    caller.ask(OTHER, "responses", user="ann")
    assert caller.ask(OTHER.lower(), "responses", user="ann").hit
    assert all("uarrington" in kept(caller.cache, [kind]) for kind in KINDS[:3])


def assert_only_the_other_is_kept(cache):
    assert [word for word in ("uarrington", "Zennor") if word in kept(cache)] == []
    assert all("send a letter" in kept(cache, [kind]) for kind in KINDS[:3])
    assert cache.check().problems == []


@pytest.mark.both_stores
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_deletes_the_text(connect, provider, route):
    caller = connect(embedder=hashed_words, encryption_key=ENCRYPTION_KEY if route in ("tag", "words") else None)
    converse(caller, provider)
    caller.cache.invalidate(tag="private", dry_run=True)
    assert "Zennor" in kept(caller.cache)
    ROUTES[route](caller, id_of(caller.cache, SECRET))
    assert_only_the_other_is_kept(caller.cache)


def follow_up(caller, provider):
    """Returns the first turn's id. A review and a verdict quote its answer, and so does a later turn's review."""
    provider.answer = lambda text: ANSWER if text == SECRET else "Put a stamp on it."
    before = [user(SECRET), {"role": "assistant", "content": ANSWER}]
    for turns, question in (([], SECRET), (before, OTHER)):
        caller.ask([*turns, user(question)], user="ann")
        assert caller.ask([*turns, user(question.lower())], user="ann").hit
    for review in caller.cache.reviews("hit", namespace="*"):
        caller.cache.mark(review.id, "right")
    assert kept(caller.cache, ["hit"]).count("Zennor") == 4
    return id_of(caller.cache, SECRET)


@pytest.mark.both_stores
def test_a_correction_takes_the_old_answer_out_and_leaves_the_questions(connect, provider):
    caller = connect(embedder=hashed_words, encryption_key=ENCRYPTION_KEY)
    caller.cache.correct(follow_up(caller, provider), "Nobody knows.")
    assert "Zennor" not in kept(caller.cache)
    judged = {each.stored: each.answer for each in caller.cache.reviews("judged", namespace="*")}
    assert judged == {SECRET: "", OTHER: "Put a stamp on it."}
    assert caller.cache.check().problems == []


@pytest.mark.parametrize("route", [ROUTES["id"], lambda caller, id: caller.cache.invalidate(user="ann")])
def test_the_earlier_turns_in_a_review_go_too(connect, provider, route):
    caller = connect(embedder=hashed_words)
    route(caller, follow_up(caller, provider))
    assert [word for word in ("uarrington", "Zennor") if word in kept(caller.cache)] == []


def test_a_review_quotes_no_turn_that_should_store_may_have_refused(connect):
    caller = connect(embedder=hashed_words, should_store=lambda prompt, answer: "Zennor" not in answer)
    before = [user(SECRET), {"role": "assistant", "content": ANSWER}]
    assert [caller.ask([*before, user(each)]).hit for each in (OTHER, OTHER.lower())] == [False, True]
    assert [each.turns for each in caller.cache.reviews(namespace="*")] == [[["user", ""], ["assistant", ""]]]


def test_an_answer_that_a_purge_overtook_is_not_in_the_history(connect, provider):
    caller = connect()
    provider.answer = lambda _: (caller.cache.invalidate(tag="private"), ANSWER)[1]
    caller.ask(SECRET, headers={"x-askonce-tags": "private"})
    until(lambda: SECRET in kept(caller.cache))
    assert "Zennor" not in kept(caller.cache)


def test_what_shadow_mode_compared_with_an_entry_goes_with_it(connect, provider):
    caller = connect(embedder=hashed_words, mode="shadow", judge=lambda one, other: True)
    provider.answer = lambda text: ANSWER if text == SECRET else "It was someone from Zennor."
    caller.ask(SECRET)
    assert "would have been a hit" in caller.ask(SECRET.lower()).reason
    until(lambda: "someone from Zennor" in kept(caller.cache))
    caller.cache.invalidate(id_of(caller.cache, SECRET))
    assert "Zennor" not in kept(caller.cache)


def test_deleting_a_response_at_the_provider_deletes_its_request(connect):
    caller = connect()
    _, reply = caller.open(SECRET, "responses")
    assert SECRET in kept(caller.cache)
    caller.client("responses").responses.delete(reply.id)
    assert SECRET not in kept(caller.cache)


@pytest.mark.both_stores
def test_records_that_name_no_entry_are_known_by_their_text(connect, provider, store):
    caller = connect(embedder=hashed_words)
    converse(caller, provider)
    hints = {"variables": {"name": "Ottoline"}}
    caller.ask("Say hello to Ottoline.", headers={"x-askonce-tags": "private"}, askonce=hints, user="ben")
    assert "hello to Ottoline" in kept(caller.cache)
    untag = "UPDATE journal SET tags = replace(tags, 'entry:', 'other:')"
    (run_postgres if isinstance(store, str) else run_sql)(store, untag)
    caller.cache.invalidate(tag="private")
    assert_only_the_other_is_kept(caller.cache)
    assert "hello to Ottoline" not in kept(caller.cache)


@fixtures("sqlite*.tar.gz", "postgres*.sql.gz")
def test_a_released_store_loses_the_text_too(fixture, restored):
    manifest, key = manifest_of(fixture), ENCRYPTION_KEY if "encrypted" in fixture.name else None
    with opened(restored, manifest, operator=True, encryption_key=key, embedder=None) as cache:
        entries = [each.entry for each in cache.entries(namespace="*", limit=1000)]
        texts = {json.dumps(text)[1:-1] for each in entries for text in (each.prompt, each.response) if len(text) > 12}
        assert any(text in kept(cache) for text in texts)
        for model in {each.model for each in entries}:
            cache.invalidate(model=model, namespace="*")
        left = kept(cache)
        assert [text for text in texts if text in left] == []
        assert sorted(each.verdict for each in cache.reviews("judged")) == sorted(manifest["verdicts"].values())


@pytest.mark.both_stores
def test_another_end_users_history_stays(connect):
    caller = connect()
    for name in ("ann", "ben"):
        caller.ask(SECRET, "responses", headers={"x-askonce-tags": name}, user=name)
        assert caller.ask(SECRET, "responses", user=name).hit

    def copies():
        return [kept(caller.cache, [kind]).count(f'"{SECRET}"') for kind in KINDS[:2]]

    assert copies() == [2, 4]  # Each has a request, and a conversation for the miss and for the hit.
    caller.cache.invalidate(tag="ann")
    assert copies() == [1, 2]


@pytest.mark.both_stores
def test_a_record_that_another_process_has_yet_to_write_is_dropped(open_cache, clock, monkeypatch):
    monkeypatch.setattr("askonce.store.counters.FLUSH_SECONDS", 600)
    server, operator = open_cache(embedder=hashed_words), open_cache(embedder=None)
    id = server.set("m", SECRET, ANSWER).id
    assert server.lookup("m", SECRET.lower()).hit
    clock.advance(1)
    operator.invalidate(id)
    assert server.reviews() == []
    server.set("m", SECRET, ANSWER)
    assert server.lookup("m", SECRET.lower()).hit
    assert len(server.reviews()) == 1


@pytest.mark.both_stores
@pytest.mark.parametrize("route", ["cascade", "replaces", "asked"])
def test_a_verdict_loses_its_text_and_keeps_its_effect(open_cache, store, clock, tmp_path, route):
    cache, asked = open_cache(embedder=hashed_words), SECRET.lower()
    parent = cache.set("m", OTHER, "With a stamp.").id
    id = cache.set("m", SECRET, ANSWER * 100, derived_from=[parent]).id
    assert cache.lookup("m", asked).hit
    [review] = cache.reviews()
    cache.mark(review.id, "wrong")
    run("cache", "export", tmp_path / "before.jsonl", "--store", store)
    clock.advance(1)
    if route == "cascade":
        cache.invalidate(parent, cascade=True)
    elif route == "replaces":
        cache.set("m", "Where are parcels kept?", "At the depot.", replaces=[id])
    else:
        cache.invalidate(cache.set("m", asked, "Nobody knows.").id)
    assert "uarrington" not in kept(cache)
    assert cache.reviews() == []
    assert [(each.verdict, each.asked, each.answer) for each in cache.reviews("judged")] == [("wrong", "", "")]
    cache.set("m", SECRET, ANSWER)
    assert not cache.lookup("m", asked).hit
    cache.mark(review.id, None)
    assert cache.lookup("m", asked).hit
    run("cache", "import", tmp_path / "before.jsonl", "--store", store, "--no-embed")
    assert [(each.verdict, each.asked) for each in cache.reviews("judged")] == [("wrong", "")]


@pytest.mark.both_stores
@pytest.mark.parametrize("by", ["id", "containing", "tag", "model"])
def test_eviction_leaves_the_history_and_a_deletion_still_reaches_it(connect, by):
    caller = connect(max_entries=1)
    caller.ask(SECRET, "responses", headers={"x-askonce-tags": "private"}, model="old")
    selectors = {"id": id_of(caller.cache, SECRET), "containing": "quarrington", "tag": "private", "model": "old"}
    caller.ask(OTHER, headers={"x-askonce-tags": "public"})
    caller.cache.invalidate(containing="assistant role content user")
    assert "Quarrington" in kept(caller.cache)
    assert caller.cache.invalidate(**{by: selectors[by]}) == []
    assert "Quarrington" not in kept(caller.cache)
    assert OTHER in kept(caller.cache)


def test_words_deleted_on_the_command_line_are_in_no_file(connect, store):
    caller = connect()
    caller.ask(SECRET)
    caller.close()
    assert b"uarrington" in stored_bytes(store)
    run("cache", "invalidate", "--containing", "Quarrington", "--store", store)
    assert b"uarrington" not in stored_bytes(store)


def test_a_purge_takes_no_more_statements_for_more_entries(postgres_url, tmp_path, monkeypatch):
    from askonce import Cache
    from askonce.store.postgres.connection import Connection

    def statements(count):
        with Cache(postgres_url, embedder=None) as cache:
            parent = cache.set("m", "parent", "answer", tags=["old"]).id
            for number in range(count):
                cache.set("m", f"{number} " * 2000, "answer", derived_from=[parent])
            with monkeypatch.context() as patch:
                sent, execute = [], Connection.execute
                patch.setattr(Connection, "execute", lambda *given: sent.append(given) or execute(*given))
                assert len(cache.invalidate(tag="old", cascade=True)) == count + 1
            assert cache.check().repairs == []
        return len(sent)

    assert statements(3) == statements(20)
