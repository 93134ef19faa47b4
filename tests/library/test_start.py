"""A new process imports and loads only what its calls need."""

import os
import subprocess
import sys

import pytest
from spellchecker import SpellChecker

from askonce import Cache
from askonce.reading import spelling
from demo.provider import Provider

MODELS = {"numpy", "safetensors", "spellchecker", "py3langid", "onnxruntime", "tokenizers", "huggingface_hub"}
QUESTION, ANSWER = "How do I reset my password?", "Open the settings page and choose a new one."


def loaded_by(script, *arguments):
    program = f"import sys, askonce\n{script}\nprint(*sys.modules)"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return set(subprocess.check_output(command, text=True).split())


def test_an_exact_hit_imports_nothing_that_matches_writes_or_searches(store):
    with Cache(store, embedder=None) as cache:
        cache.set("m", "q", "a")
    script = """with askonce.Cache(sys.argv[1]) as cache:
    assert cache.get("m", "q") and cache.lookup("m", "q") and cache.get_or_compute("m", "q", str) == "a" """
    loaded = loaded_by(script, store)
    unneeded = "reading.words engine.writes engine.workers models.loading search.ranking providers core.reports"
    assert not loaded & {f"askonce.{name}" for name in unneeded.split()}
    assert not loaded & {*MODELS, "asyncio", "subprocess", "tempfile", "tomllib", "difflib"}
    assert sum(name.startswith("askonce") for name in loaded) <= 75


def test_under_exact_the_library_loads_no_model(store):
    script = f"""cache = askonce.Cache(sys.argv[1], default_profile="exact")
cache.set("m", "Context: It is blue.\\nQuestion: What colour is it?", "Blue.")
assert cache.fetch("m", {QUESTION!r}, lambda: {ANSWER!r}, {{"system": "Be brief."}}).entry
assert not cache.fetch("m", "Make up a PIN", lambda: "Use 583921.").entry
cache.correct(cache.set("m", "q", "a").id, "b")
assert cache.check().ok and cache.stats().entries == 3
cache.close()"""
    assert not loaded_by(script, store) & MODELS


@pytest.mark.parametrize("way", ["wrapped", "proxy"])
def test_under_exact_the_gateway_loads_no_model(store, way):
    script = """import time, openai
from askonce.proxy import server
cache = askonce.Cache(sys.argv[1], default_profile="exact", openai_upstream=sys.argv[2])
turns = [("system", "Be brief."), ("user", "Hi!"), ("assistant", "Hello."), ("user", "Why is the sky blue?")]
def ask(client):
    for _ in range(2):
        reply = client.chat.completions.with_raw_response.create(
            model="gpt-4o-mini", messages=[{"role": role, "content": text} for role, text in turns]
        )
    assert reply.headers["cache-status"].startswith("askonce; hit")
if sys.argv[3] == "wrapped":
    ask(askonce.wrap(openai.OpenAI(base_url=sys.argv[2], api_key="key"), cache))
else:
    with server.in_background(cache) as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="key")
        ask(client)
        while client._client.get(f"{url}/readyz").status_code != 200:
            time.sleep(0.05)
cache.close()"""
    with Provider() as provider:
        assert not loaded_by(script, store, f"{provider.url}/v1", way) & MODELS


def test_what_was_stored_under_exact_is_found_by_a_search_but_not_served_for_other_words(store):
    with Cache(store, default_profile="exact") as cache:
        id = cache.fetch("m", QUESTION, lambda: ANSWER).entry.id
        assert [match.entry.id for match in cache.query("forgotten password")] == [id]
        assert not cache.lookup("m", "How can I reset my password?", profile="default")


def test_under_exact_a_check_says_that_vectors_wait_for_a_search(store):
    with Cache(store, default_profile="exact") as cache:
        cache.fetch("m", QUESTION, lambda: ANSWER)
    command = [sys.executable, "-m", "askonce", "cache", "check", "--store", store]
    said = subprocess.check_output(command, text=True, env=os.environ | {"ASKONCE_DEFAULT_PROFILE": "exact"})
    assert "Not embedded until a search: 1 entry." in said


def test_a_first_miss_may_come_after_the_main_thread_has_ended(store):
    script = f"""import threading
cache = askonce.Cache(sys.argv[1], embedder=None)
def late():
    threading.main_thread().join()
    cache.set("m", "q", "a")
    assert cache.fetch("m", {QUESTION!r}, lambda: {ANSWER!r}).entry
threading.Thread(target=late).start()"""
    loaded_by(script, store)
    with Cache(store) as cache:
        assert cache.get("m", "q") and cache.get("m", QUESTION)


def test_a_hit_by_meaning_imports_no_http_client(store):
    with Cache(store) as cache:
        cache.set("m", QUESTION, ANSWER)
    script = "assert askonce.Cache(sys.argv[1]).lookup('m', 'How can I reset my password?')"
    assert not loaded_by(script, store) & {"httpx", "httpx2", "requests", "py3langid"}


def test_the_dictionary_is_the_one_that_its_package_would_load():
    assert spelling._frequencies() == SpellChecker(distance=1).word_frequency.dictionary
