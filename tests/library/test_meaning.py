import pytest

from askonce import InvalidInputError

pytestmark = pytest.mark.both_stores

ASKED, REWORDED = "How do I reset my password?", "I forgot my password, how do I reset it?"


def test_a_paraphrase_hits_in_lookup_but_not_in_get(cache):
    stored = cache.set("m", ASKED, "Use the link.")
    found = cache.lookup("m", REWORDED)
    assert (found.kind, found.entry.id, found.response) == ("semantic", stored.id, "Use the link.")
    assert 0.92 <= found.similarity < 0.95
    assert cache.lookup("m", ASKED).kind == "exact"
    assert cache.get("m", REWORDED) is None
    assert not cache.lookup("m", "What is the capital of Peru?")
    stats = cache.stats()
    assert (stats.exact_hits, stats.semantic_hits, stats.misses, stats.entries) == (1, 1, 2, 1)


@pytest.mark.parametrize(
    ("options", "hit"),
    [
        ({"profile": "code"}, True),
        ({"profile": "chat"}, False),
        ({"profile": "chat", "threshold": 0.9}, True),
        ({"threshold": 0.99}, False),
        ({"profile": "exact", "threshold": 0.5}, False),
        ({"profile": "lenient"}, True),
    ],
)
def test_profiles_and_thresholds(open_cache, options, hit):
    cache = open_cache(profiles={"lenient": {"extends": "chat", "threshold": 0.9}})
    cache.set("m", ASKED, "a")
    assert cache.lookup("m", REWORDED, **options).hit is hit


def test_model_and_params_must_be_equal(cache):
    cache.set("m", ASKED, "a", {"t": 0})
    assert cache.lookup("m", REWORDED, {"t": 0})
    assert not cache.lookup("other", REWORDED, {"t": 0})
    assert not cache.lookup("m", REWORDED, {"t": 1})
    assert not cache.lookup("m", REWORDED)


def test_the_nearest_fresh_prompt_answers(cache, clock):
    cache.set("m", REWORDED, "farther")
    cache.set("m", "How can I reset my password?", "nearer", ttl=10, stale_while_revalidate=100)
    assert cache.lookup("m", ASKED).response == "nearer"
    clock.advance(10)
    assert cache.lookup("m", ASKED).response == "farther"


def test_fetch_reuses_a_paraphrase_and_stores_nothing_under_it(cache):
    cache.set("m", ASKED, "a")
    assert cache.get_or_compute("m", REWORDED, lambda: "computed") == "a"
    assert cache.get("m", REWORDED) is None


def test_query_searches_prompts_and_responses_of_every_model(cache, clock):
    by_prompt = cache.set("m", ASKED, "Use the link.")
    by_response = cache.set("other", "Notes, part 2", "Sourdough needs a starter, flour and a hot oven.", {"t": 1})
    clock.advance(60)
    [match] = cache.query("forgotten login password")
    assert (match.entry.id, match.age) == (by_prompt.id, 60)
    assert 0.3 <= match.similarity <= 1
    assert [match.entry.id for match in cache.query("baking sourdough bread")] == [by_response.id]
    assert cache.query("orbital mechanics of comets") == []
    assert len(cache.query("forgotten login password", top_k=1, min_similarity=-1)) == 1
    clock.advance(86_400)
    assert cache.query("forgotten login password") == []


def test_query_reaches_the_end_of_a_long_response(cache):
    filler = "The build compiles each module and links the objects into one binary. " * 100
    ending = "Customers get a refund to their credit card within five days of returning an order. " * 8
    stored = cache.set("m", "Describe the repository", filler + ending)
    assert [match.entry.id for match in cache.query("how are refunds paid back?")] == [stored.id]


@pytest.mark.parametrize(
    "text", ["ERR_TLS_CERT_ALTNAME", "why do I see ERR_TLS_CERT_ALTNAME?", '"err_tls_cert_altname"']
)
def test_query_finds_an_identifier_whatever_the_similarity(cache, text):
    filler = "Roses like sun and a deep watering once a week. " * 1000
    stored = cache.set("m", "Garden log", f"{filler} ERR_TLS_CERT_ALTNAME {filler}")
    cache.set("m", "Other log", "err tls cert altname, as separate words")
    assert [(match.entry.id, match.literal) for match in cache.query(text, min_similarity=0.99)] == [(stored.id, True)]


def test_search_operators_are_plain_text(cache):
    cache.set("m", "Garden log", "ERR_TLS_CERT")
    for text in ("`nothing OR garden`", "`gard*`", "`text:garden`", '`" OR "garden`'):
        assert cache.query(text, min_similarity=0.99) == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda cache: cache.lookup("m", "q", threshold=92), "threshold"),
        (lambda cache: cache.query(None), "text"),
        (lambda cache: cache.query("q", top_k=0), "top_k"),
        (lambda cache: cache.query("q", min_similarity=2), "min_similarity"),
        (lambda cache: cache.related("id", "cousin"), "relation"),
        (lambda cache: cache.related("id", depth=6), "depth"),
        (lambda cache: cache.invalidate(), "exactly one"),
        (lambda cache: cache.invalidate("id", "no"), "cascade"),
        (lambda cache: cache.fetch("m", "q", "answer"), "compute"),
        (lambda cache: cache.fetch("m", "q", lambda: None), "must return text"),
    ],
)
def test_wrong_arguments_are_named(exact_cache, call, cause):
    with pytest.raises(InvalidInputError, match=cause):
        call(exact_cache)
