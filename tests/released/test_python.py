"""The Python names that the manual shows. One may go or change only if CHANGELOG.md names it."""

import inspect
import json
import pkgutil
import re
import time
from inspect import Parameter

import pytest

import askonce
from askonce import AsyncCache, Cache, ConfigError
from tests.released.support import QUESTION, RETYPED, announced, promised, user

ERRORS = ("ConfigError", "InvalidInputError", "ModelUnavailableError", "StoreError")
EXPORTS = {"AskonceError", *ERRORS, "AsyncCache", "Cache", "Entry", "Lookup", "diagnose", "place_breakpoints", "wrap"}
EXPORTS |= {"ModelVerifier", "Verdict"}
LANGCHAIN = "askonce.integrations.langchain:AskonceCache"

# Each signature is written as a lambda. What a function takes as **options is tried further down.
METHODS = {
    "set": lambda self, model, prompt, response, params=None, *, tokens=None, read_at=None, replaces=(), profile=None: (
        ...
    ),
    "get": lambda self, model, prompt, params=None, *, namespace=None: ...,
    "lookup": lambda self, model, prompt, params=None, *, profile=None, threshold=None, namespace=None: ...,
    "get_or_compute": lambda self, model, prompt, compute, params=None: ...,
    "fetch": lambda self, model, prompt, compute, params=None: ...,
    "memoize": lambda self, model, params=None, *, ignore=(): ...,
    "explain": lambda self, a, b, *, profile=None, threshold=None: ...,
    "reject": lambda self, id, prompt, *, namespace=None: ...,
    "reviews": lambda self, outcome=None, limit=50, *, namespace=None: ...,
    "query": lambda self, text, top_k=5, min_similarity=0.3, *, file=None, namespace=None: ...,
    "related": lambda self, id, relation=None, depth=1, limit=20, *, namespace=None: ...,
    "entry": lambda self, id, *, namespace=None: ...,
    "entries": lambda self, *, model=None, tag=None, limit=50, offset=0, namespace=None: ...,
    "invalidate": (
        lambda self, id=None, cascade=False, *, tag=None, model=None, user=None, dry_run=False, namespace=None: ...
    ),
    "confirm": lambda self, id, *, sources=None, read_at=None, namespace=None: ...,
    "mark": lambda self, id, verdict, *, all_callers=False, namespace=None: ...,
    "correct": lambda self, id, response, *, namespace=None: ...,
    "stats": lambda self, *, hours=None, namespace=None: ...,
    "clear": lambda self, *, namespace=None: ...,
    "check": lambda self: ...,
    "close": lambda self: ...,
}
SIGNATURES = {
    **{f"askonce:{kind}.{name}": each for kind in ("Cache", "AsyncCache") for name, each in METHODS.items()},
    "askonce:Cache": lambda store=None, clock=time.time, *, operator=False: ...,
    "askonce:AsyncCache": lambda store=None, clock=time.time: ...,
    "askonce:ModelVerifier": lambda model, *, api="openai", base_url=None, api_key=None, timeout=10: ...,
    "askonce:Verdict": lambda same, dollars=None: ...,
    "askonce:wrap": lambda client, cache=None: ...,
    "askonce:diagnose": lambda requests, *, rules=None: ...,
    "askonce:place_breakpoints": lambda request, earlier=(), *, rules=None: ...,
    "askonce.prefix.doctor:diagnose": lambda requests, *, rules=None: ...,
    LANGCHAIN: lambda cache=None: ...,
    f"{LANGCHAIN}.lookup": lambda self, prompt, llm_string: ...,
    f"{LANGCHAIN}.update": lambda self, prompt, llm_string, return_val: ...,
    f"{LANGCHAIN}.clear": lambda self: ...,
    f"{LANGCHAIN}.close": lambda self: ...,
}

FIELDS = {
    "stored": "id linked_to evicted",
    "entry": "id namespace model prompt response params tags created_at last_accessed_at hit_count ttl "
    "stale_while_revalidate age freshness tokens tokens_estimated",
    "lookup": "hit reason kind entry similarity response refused_by",
    "explanation": "hit reason similarity checks",
    "match": "entry similarity literal reusable age answers sources",
    "related": "entry relation direction weight depth",
    "listed": "entry withheld",
    "review": "id outcome stored asked answer fresh_answer reason",
    "stats": "entries hits exact_hits semantic_hits misses sets hit_rate tokens_served evictions refusals spend audits "
    "tightened shadow",
    "error rate": "rate low high",
    "report": "problems repairs ok",
    "finding": "code path message fix",
}

# Each setting, with a value that it takes.
SETTINGS = {
    "store": "a-store",
    "namespace": "support",
    "encryption_key": "01" * 32,
    "previous_encryption_key": "02" * 32,
    "ttl": "never",
    "stale_while_revalidate": 60,
    "flight_wait": 5,
    "max_entries": 10,
    "max_bytes": 10_000,
    "namespace_limits": {"support": {"max_entries": 5}},
    "should_store": "operator:ne",
    "variables": ["The customer is {name}."],
    "default_profile": "exact",
    "profiles": {"mine": {"extends": "chat"}},
    "embedder": "off",
    "verifier": "off",
    "reranker": "off",
    "multilingual_embedder": "off",
    "multilingual_verifier": "off",
    "verify": "builtins:slice",
    "verify_later": True,
    "operator_verbs": ["archive"],
    "strict": True,
    "audit_rate": 0.1,
    "max_error": 0.05,
    "judge": "operator:eq",
    "trace_content": True,
    "seed": 1,
    "match_timeout": 5,
    "model_wait": 0,
    "mode": "shadow",
    "stale_if_error": 60,
    "share_credentials": True,
    "share_end_users": True,
    "key_headers": ["x-region"],
    "ignore_metadata": ["*trace_id"],
    "ignore_cookies": ["session"],
    "ignore_no_store": True,
    "url_ttl": 60,
    "breakpoints": True,
    "fan_out": True,
    "fan_out_wait": 1,
    "compress": True,
    "provider_rules": "rules.toml",
    "local_upstream": True,
    "history": False,
    "history_bytes": 1000,
    "history_seconds": 60,
    "host": "127.0.0.1",
    "port": 0,
    "token": "a-token",
    "tokens": {"support": "another-token"},
    "workers": 2,
    "log_level": "info",
    "openai_upstream": "http://127.0.0.1:1/v1",
    "anthropic_upstream": "http://127.0.0.1:1",
    "upstreams": {"local": {"api": "ollama", "url": "http://127.0.0.1:1", "local": True}},
    "openai_key": "a-key",
    "anthropic_key": "a-key",
    "upstream_keys": {"local": "a-key"},
    "allowed_origins": ["http://127.0.0.1:1"],
    "min_threshold": 0.8,
    "max_body_bytes": 1000,
}
PROFILE_OPTIONS = {
    "extends": "chat",
    "threshold": 0.97,
    "confidence": 0.9,
    "multilingual": False,
    "affirm": True,
    "stand_alone": True,
    "reworded_history": True,
    "other_passages": True,
    "template": "Context: {context}\nQuestion: {question}",
    "max_edit": 0.01,
    "neighbours": 3,
    "audit_rate": 0.1,
    "max_error": 0.05,
    "strict": True,
    "ttl": 60,
    "stale_while_revalidate": 60,
}
PROFILES = "default exact code chat conversation retrieval strict strict-chat paraphrase multilingual document faq"


def still_promised(table):
    return {name: table[name] for name in promised(table)}


def test_exports():
    assert set(askonce.__all__) >= set(promised(EXPORTS))
    assert all(getattr(askonce, name) for name in promised(EXPORTS))
    assert all(issubclass(getattr(askonce, name), askonce.AskonceError) for name in promised(ERRORS))


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_call_that_worked_still_binds_alike(name):
    released, excused = inspect.signature(SIGNATURES[name]).parameters, announced()
    try:
        present = inspect.signature(pkgutil.resolve_name(name)).parameters
    except (ImportError, AttributeError):
        assert not excused.isdisjoint((name.replace(":", "."), re.split("[:.]", name)[-1])), "it is gone"
        return
    for place, old in enumerate(released.values()):
        if old.name in excused:
            continue
        new = present[old.name]
        assert new.kind in (old.kind, Parameter.POSITIONAL_OR_KEYWORD), old.name
        assert old.kind is Parameter.KEYWORD_ONLY or list(present).index(old.name) == place, old.name
        assert old.default is Parameter.empty or new.default == old.default, old.name
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    required = {each.name for each in present.values() if each.default is each.empty and each.kind not in variadic}
    assert required <= released.keys() | excused


def test_options_of_writes_and_computations(open_cache, project):
    cache = open_cache(embedder=None)
    (project / "auth.py").write_text("text")
    parent = cache.set("m", "parent", "answer").id
    writing = {"ttl": 5, "stale_while_revalidate": 7, "derived_from": [parent], "sources": ["auth.py"], "tags": ["t"]}
    fetching = writing | {"skip_cache": False, "profile": "exact", "threshold": 1.0, "namespace": "default"}
    hints = still_promised({"question": "set", "scope": "a scope", "variables": {"name": "Ingrid"}})
    writing, fetching = still_promised(writing), still_promised(fetching)
    cache.set("m", "set", "answer", **writing, **hints, namespace="default")
    assert cache.lookup("m", "set", **hints).hit
    assert cache.fetch("m", "set", lambda: "answer", **hints).hit
    cache.get_or_compute("m", "get_or_compute", lambda: "answer", **fetching)
    cache.fetch("m", "fetch", lambda: "answer", **fetching)

    @cache.memoize("m", **fetching)
    def ask(prompt):
        return "answer"

    ask("memoize")
    written = [(each.entry.ttl, each.entry.stale_while_revalidate) for each in cache.entries(tag="t")]
    assert written == [(5, 7)] * 4


async def test_the_async_cache_has_coroutines_and_the_same_options(store):
    assert all(
        inspect.iscoroutinefunction(getattr(AsyncCache, name)) for name in promised(METHODS.keys() - {"memoize"})
    )

    async def compute():
        return "answer"

    options = {"ttl": 5, "stale_while_revalidate": 7, "derived_from": [], "sources": [], "tags": ["t"]}
    options |= {"skip_cache": False, "profile": "exact", "threshold": 1.0, "namespace": "other"}
    async with AsyncCache(store, operator=True, embedder=None) as cache:
        assert await cache.get_or_compute("m", "prompt", compute, **still_promised(options)) == "answer"
        assert (await cache.stats(namespace="*")).entries == 1


def test_results_keep_their_fields(open_cache):
    cache = open_cache()
    stored = cache.set("m", QUESTION, "Open Settings.")
    cache.set("m", "What then?", "Choose Security.", derived_from=[stored.id])
    found, explained, stats = cache.lookup("m", RETYPED), cache.explain(QUESTION, RETYPED), cache.stats()
    timed = [{"role": "system", "content": f"It is 2026-01-01T10:0{n}:00Z. " + "Be kind. " * 2000} for n in (1, 2)]
    results = {
        "stored": stored,
        "entry": found.entry,
        "lookup": found,
        "explanation": explained,
        "match": cache.query(QUESTION)[0],
        "related": cache.related(stored.id)[0],
        "listed": cache.entries()[0],
        "review": cache.reviews()[0],
        "stats": stats,
        "error rate": stats.audits,
        "report": cache.check(),
        "finding": askonce.diagnose([{"model": "gpt-4o", "messages": [each, user("Hi")]} for each in timed])[0],
    }
    lost = [
        (kind, name)
        for kind, names in FIELDS.items()
        for name in promised(names.split())
        if not hasattr(results[kind], name)
    ]
    assert lost == []
    assert isinstance(found, askonce.Lookup)
    assert isinstance(found.entry, askonce.Entry)
    assert (bool(found), found.kind, found.entry.freshness) == (True, "semantic", "fresh")
    assert not cache.lookup("m", "How tall is a giraffe?")


def test_every_setting_is_an_argument_and_a_key_of_the_config_file(project):
    (project / "rules.toml").write_text("")
    with Cache(**still_promised(SETTINGS), project=project) as cache:
        assert cache.entry(cache.set("m", "prompt", "answer").id).namespace == "support"
    (project / "settings.json").write_text(json.dumps(still_promised(SETTINGS)))
    with Cache(config=project / "settings.json") as cache:
        assert cache.get("m", "prompt").ttl is None


def test_every_setting_is_a_variable(project, monkeypatch, caplog, recwarn):
    (project / "rules.toml").write_text("")
    for name, value in still_promised(SETTINGS).items():
        text = value if isinstance(value, str) else ",".join(value) if isinstance(value, list) else json.dumps(value)
        monkeypatch.setenv(f"ASKONCE_{name.upper()}", json.dumps(value) if name == "variables" else text)
    monkeypatch.setenv("ASKONCE_PROJECT", str(project))
    monkeypatch.setenv("ASKONCE_NO_SUCH_SETTING", "1")
    with Cache() as cache:
        assert cache.entry(cache.set("m", "prompt", "answer").id).namespace == "support"
    warnings = [*caplog.messages, *(str(each.message) for each in recwarn)]
    assert [("NO_SUCH_SETTING" in each.upper()) for each in warnings if "ASKONCE_" in each] == [True]


def test_an_unknown_setting_is_refused():
    """Or the tests above would pass for a setting that had gone."""
    for settings in ({"no_such_setting": 1}, {"profiles": {"mine": {"no_such_option": 1}}}):
        with pytest.raises(ConfigError):
            Cache(**settings)


@pytest.mark.parametrize(("file", "text"), [("askonce.toml", "ttl = 5"), (".askonce.json", '{"ttl": 5}')])
def test_the_projects_config_file_is_found(project, open_cache, file, text):
    (project / file).write_text(text)
    cache = open_cache(embedder=None)
    assert cache.entry(cache.set("m", "prompt", "answer").id).ttl == 5


def test_profiles_and_their_options(open_cache):
    cache = open_cache(embedder=None, profiles={"mine": still_promised(PROFILE_OPTIONS)})
    cache.set("m", "prompt", "answer")
    assert all(cache.lookup("m", "prompt", profile=name).hit for name in (*promised(PROFILES.split()), "mine"))


@pytest.mark.parametrize("mode", promised(["live", "shadow", "record", "replay"]))
def test_modes(open_cache, mode):
    open_cache(embedder=None).close()
    assert open_cache(embedder=None, mode=mode).get("m", "prompt") is None


def test_the_settings_of_a_text_recording(tmp_path):
    Cache(mode="record", **still_promised({"recordings": tmp_path, "mask": ["@date", "@time", "@uuid"]})).close()
