"""With a key, no text of a user's is in the store's files or in a dump of it."""

import base64
import sqlite3
import subprocess
import zlib
from contextlib import closing, suppress

import openai
import pytest

import askonce
from askonce import Cache, ConfigError, StoreError
from askonce.store.sql.encryption import ENCRYPTED
from bench.postgres import PROGRAMS
from tests.gateway.conftest import gateway_cache, provider, serve
from tests.gateway.support import PATHS, body_of, stored_bytes, until, user
from tests.operations.support import call
from tests.store.helpers import assert_clean, by_meaning, hashed_words, question, run_postgres, run_sql
from tests.store.test_version_1 import unopened
from tests.store.write_fixture import ODD_TEXT, PARAMS

__all__ = ["gateway_cache", "provider", "serve", "unopened"]
pytestmark = pytest.mark.both_stores

KEY, OTHER_KEY = "1f" * 32, "2E" * 32
SECRET = "zanzibar"  # in every text that these tests store
LONG = " ".join(f"{SECRET} clause {number}" for number in range(400))


def rows(store, sql):
    if isinstance(store, str):
        return run_postgres(store, sql)
    with closing(sqlite3.connect(store / "askonce.db")) as connection:
        return connection.execute(sql).fetchall()


def byte_columns(store):
    if isinstance(store, str):
        listed = "information_schema.columns WHERE table_schema = 'askonce' AND data_type = 'bytea'"
        return rows(store, f"SELECT table_name, column_name FROM {listed}")
    listed = "sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND c.type = 'BLOB'"
    return rows(store, f"SELECT t.name, c.name FROM {listed} AND t.name NOT LIKE 'words%' AND t.name != 'vectors'")


def is_readable(store, word=SECRET):
    """Whether the word is in the files or in a dump, in any usual encoding, or in a compressed value."""
    if isinstance(store, str):
        held = subprocess.check_output([PROGRAMS / "pg_dump", "--schema=askonce", store])
    else:
        held = stored_bytes(store)
    for table, column in byte_columns(store):
        for (value,) in rows(store, f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL"):
            with suppress(zlib.error):
                held += zlib.decompress(value)
    plain = word.encode()
    encoded = [base64.b64encode(plain[start : start + 6]) for start in range(len(plain) - 5)[:3]]
    return any(each in held for each in (plain, plain.hex().encode(), *encoded))


def send_traffic(proxy, project):
    """Through the proxy, the library and MCP, until every table that holds text has some."""
    cache = proxy.cache
    system = {"role": "system", "content": f"Repeat the {SECRET} text of the user verbatim."}
    turns = [user(f"Who is {SECRET}?"), {"role": "assistant", "content": f"A {SECRET}."}, user(f"And {SECRET}'s age?")]
    for api, body in (
        ("chat", body_of("chat", [system, user(f"Say {SECRET}")])),
        ("chat", body_of("chat", turns, stream=True)),
        ("chat", body_of("chat", turns, stream=True, **{f"{SECRET}_field": 1})),
        ("responses", body_of("responses", f"What of {SECRET}?")),
        ("messages", body_of("messages", LONG, system=LONG)),
    ):
        proxy.http.post(PATHS[api], json=body, timeout=60).raise_for_status()
    until(lambda: cache.stats().sets == 5)
    cache.set("m", question(SECRET), f"{SECRET} answer", {"style": SECRET})
    assert cache.lookup("m", question(SECRET) + "?", {"style": SECRET}).kind == "semantic"
    cache.mark(cache.reviews("hit")[0].id, "right")
    (project / "notes.txt").write_text(f"{SECRET} source\n")
    cache.set("m", f"{SECRET} notes", SECRET, sources=["notes.txt"])
    assert call(proxy.url, {}, "set", model="m", prompt=f"{SECRET} by MCP", response=SECRET)["id"]
    cache.internal.engine.store.update_document("default", "topic", lambda _: {"learned": SECRET})
    cache.close()


def contents(cache):
    stats, store = cache.stats(), cache.internal.engine.store
    entries = [listed.entry for listed in cache.entries()]
    return (
        [(each.prompt, each.response, each.params, each.key.context) for each in entries],
        (cache.reviews(), stats.splits, stats.exact_only, store.secret(), store.read_document("default", "topic")),
        [each.entry.id for each in cache.query("zanzibar notes")],
    )


def test_no_text_is_readable_after_traffic(serve, open_cache, store, project, monkeypatch):
    monkeypatch.setenv("ASKONCE_ENCRYPTION_KEY", KEY)
    send_traffic(serve(embedder=hashed_words, verifier=None), project)
    assert all(rows(store, f"SELECT 1 FROM {table}") for table in ENCRYPTED)
    assert not is_readable(store)
    cache = open_cache(embedder=hashed_words, verifier=None, operator=True)
    assert len(cache.invalidate(containing=SECRET, dry_run=True)) == 8
    assert f"{SECRET}_field" in cache.stats().splits
    assert_clean(cache)


def test_encrypting_changing_the_key_and_decrypting_lose_nothing(serve, open_cache, store, project):
    send_traffic(serve(embedder=hashed_words, verifier=None), project)
    seen = []
    for key, previous in ((None, None), (KEY, None), (OTHER_KEY, KEY), (OTHER_KEY, None), (None, OTHER_KEY)):
        settings = {"encryption_key": key, "previous_encryption_key": previous}
        with open_cache(embedder=hashed_words, verifier=None, operator=True, **settings) as cache:
            seen.append(contents(cache))
            assert_clean(cache)
        assert is_readable(store) == (key is None)
    assert seen == [seen[0]] * 5


def test_a_conversion_covers_every_column_of_bytes(exact_cache, store):
    converted = {(table, each) for table, (_, columns) in ENCRYPTED.items() for each in columns.split(", ")}
    assert set(byte_columns(store)) <= converted


def test_a_version_1_store_is_converted(unopened, open_cache, store):
    assert is_readable(store, "alphatop")
    with open_cache(embedder=hashed_words, encryption_key=KEY) as cache:
        assert cache.get("other", question("top"), PARAMS).response == ODD_TEXT
        assert by_meaning(cache, "bottom") == "bottom"
        assert [match.entry.response for match in cache.query("altname") if match.literal] == [ODD_TEXT]
        assert_clean(cache)
    assert not any(is_readable(store, word) for word in ("alphatop", "gammabottom", "elsewhere", "ALTNAME", "altnam"))
    if isinstance(store, str):
        sampled = "SELECT concat(most_common_vals, histogram_bounds) FROM pg_stats WHERE tablename = 'texts'"
        assert b"alphatop".hex() not in str(rows(store, sampled))


def test_a_wrong_or_missing_key_is_refused_and_loses_nothing(open_cache, store):
    with open_cache(embedder=None, encryption_key=KEY) as cache:
        cache.set("m", "Why?", "Because.")
    for settings, problem in (
        ({}, "its key is not in ASKONCE_ENCRYPTION_KEY"),
        ({"encryption_key": OTHER_KEY}, "another key than the one in ASKONCE_ENCRYPTION_KEY"),
        ({"encryption_key": OTHER_KEY, "mode": "replay"}, "another key"),
        ({"previous_encryption_key": OTHER_KEY}, "its key is not in"),
    ):
        with pytest.raises(StoreError, match=problem):
            open_cache(embedder=None, **settings)
    for mode in ("replay", "live"):
        assert open_cache(embedder=None, encryption_key=KEY.upper(), mode=mode).get("m", "Why?").response == "Because."


def test_a_replay_converts_nothing(open_cache, store):
    with open_cache(embedder=None) as cache:
        cache.set("m", SECRET, "Because.")
    with open_cache(embedder=None, encryption_key=KEY, mode="replay") as cache:
        assert [match.entry.response for match in cache.query(SECRET)] == ["Because."]
    assert is_readable(store)


def test_a_process_without_the_key_goes_on_calling_the_model(serve, open_cache, provider, store, caplog):
    proxy = serve()
    proxy.cache.set("m", "Why?", SECRET)
    proxy.http.post(PATHS["chat"], json=body_of(question=SECRET)).raise_for_status()
    until(lambda: proxy.cache.stats().sets == 2)
    converted = open_cache(embedder=None, encryption_key=KEY, operator=True)

    for asked in (SECRET, f"{SECRET} again"):
        assert "askonce; fwd=" in proxy.http.post(PATHS["chat"], json=body_of(question=asked)).headers["cache-status"]
        assert proxy.cache.get_or_compute("m", asked, lambda: "computed") == "computed"
    assert proxy.cache.get_or_compute("m", "Why?", lambda: "computed") == "computed"
    assert len(provider.requests) == 3
    for refused in (lambda: proxy.cache.get("m", "Why?"), lambda: proxy.cache.set("m", SECRET, SECRET)):
        with pytest.raises(StoreError, match="ASKONCE_ENCRYPTION_KEY"):
            refused()
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="k") as client:
        assert askonce.wrap(client, store=store).chat.completions.create(**body_of()).choices
    assert "its key is not in ASKONCE_ENCRYPTION_KEY" in caplog.text

    proxy.cache.close()
    assert (converted.stats().entries, converted.get("m", "Why?").response) == (2, SECRET)
    converted.close()
    assert not is_readable(store)


def test_a_damaged_value_is_reported_and_replaced(open_cache, store):
    cache = open_cache(embedder=None, encryption_key=KEY)
    cache.set("m", "Why?", "Because.")
    (run_postgres if isinstance(store, str) else run_sql)(store, "UPDATE texts SET response = substr(response, 1, 44)")
    assert cache.check().problems == ["rows of texts that cannot be decrypted: 1"]
    assert cache.get_or_compute("m", "Why?", lambda: "Afresh.") == "Afresh."
    cache.set("m", "Why?", "Afresh.")
    assert cache.check().ok
    assert_clean(cache)


def test_a_damaged_value_holds_up_no_other_entry(serve, open_cache, store):
    def status(proxy, text):
        return proxy.http.post(PATHS["chat"], json=body_of(question=text), timeout=60).headers["cache-status"]

    without_vectors = serve(encryption_key=KEY)
    for name in ("damaged", "sound"):
        status(without_vectors, question(name))
    without_vectors.close()
    damage = "UPDATE texts SET response = substr(response, 1, 44) WHERE revision = 1"
    (run_postgres if isinstance(store, str) else run_sql)(store, damage)

    proxy = serve(embedder=hashed_words, verifier=None, encryption_key=KEY)
    assert "fwd=bypass" in status(proxy, question("damaged"))
    assert status(proxy, question("sound") + "?").endswith("detail=semantic")
    proxy.close()
    cache = open_cache(embedder=hashed_words, encryption_key=KEY)
    assert cache.check().problems == ["rows of texts that cannot be decrypted: 1"]
    assert open_cache(embedder=None, encryption_key=KEY).check().awaiting_vectors == 1


def test_keywords_are_found_as_they_are_spelled(open_cache):
    cache = open_cache(embedder=hashed_words, encryption_key=KEY)
    cache.set("m", "Refund policy", "See parse_HTTPHeader.")
    found = {text: bool(cache.query(text)) for text in ("REFUND", "header", "parse_HTTPHeader", "refunds", '"*')}
    assert found == {"REFUND": True, "header": True, "parse_HTTPHeader": True, "refunds": False, '"*': False}


@pytest.mark.sqlite_only
def test_a_rewrite_that_was_held_up_is_done_at_the_next_opening(open_cache, store, caplog):
    with open_cache(embedder=None) as cache:
        cache.set("m", SECRET, SECRET)
    with closing(sqlite3.connect(store / "askonce.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM texts;")
        open_cache(embedder=None, encryption_key=KEY).close()
        assert "may still hold text" in caplog.text
        reader.rollback()
        open_cache(embedder=None, encryption_key=KEY).close()
        assert not is_readable(store)


@pytest.mark.sqlite_only
def test_a_store_opens_though_it_cannot_be_rewritten(open_cache, store, caplog, monkeypatch):
    monkeypatch.setattr("askonce.store.sqlite.conversion.LOCK_WAIT_SECONDS", 0.05)
    with open_cache(embedder=None, encryption_key=KEY) as cache:
        cache.set("m", "Why?", "Because.")
    with closing(sqlite3.connect(store / "askonce.db")) as writer:
        writer.executescript("UPDATE state SET needs_rewrite = 1; BEGIN IMMEDIATE;")
        assert open_cache(embedder=None, encryption_key=KEY).get("m", "Why?").response == "Because."
    assert "may still hold text" in caplog.text
    assert rows(store, "SELECT needs_rewrite FROM state") == [(1,)]


@pytest.mark.parametrize("key", ["hunter2", "1f" * 31, "1g" * 32, "١f" * 32, 7])
def test_a_malformed_key_is_refused_without_being_repeated(key):
    with pytest.raises(ConfigError, match="64 hex digits") as refusal:
        Cache(encryption_key=key)
    assert str(key) not in str(refusal.value)
