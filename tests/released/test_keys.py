"""Requests of many shapes, stored in the first format, still find their entries, though keys have changed since.

The upstream's address is in a key. It is the loopback port that the stand-in provider had when the fixtures were
written, and nothing connects to it: the proxy is sent `only-if-cached`, and wrapped clients have a mock transport.
"""

import json
import shutil

import httpx2
import pytest

from askonce import Cache
from askonce.integrations.langchain import AskonceCache
from tests.gateway.support import Proxy
from tests.released import stored_requests as stored
from tests.released.support import HERE, RETYPED, Wrapped, http_client, isolated, outcome, post, run, user

FIXTURES = HERE / "fixtures" / "key_shapes"
MANIFEST = json.loads((FIXTURES / "manifest.json").read_text("utf-8"))
UPSTREAM = MANIFEST["upstream"]
ONLY_IF_CACHED = {"cache-control": "only-if-cached"}


class Old:
    """A copy of one fixture, behind the proxy and under wrapped clients."""

    def __init__(self, fixture, store):
        name, _, form = fixture.partition(".")
        if form != "jsonl":
            shutil.copytree(FIXTURES / name, store)
        else:
            run("cache", "import", FIXTURES / fixture, "--store", store, "--no-embed")
        self.written = MANIFEST[name]
        mode = "replay" if name == "recording" else "live"
        upstreams = {"openai_upstream": f"{UPSTREAM}/v1", "anthropic_upstream": UPSTREAM}
        if form == "converted":
            run("cache", "convert", store.with_name("text"), "--store", store)
        recordings = store.with_name("text") if form == "converted" else None
        self.cache = Cache(store, mode=mode, recordings=recordings, **upstreams)
        self._proxy = Proxy(self.cache)
        self._http = http_client(base_url=self._proxy.url)
        self.wrapped = Wrapped(self.cache, UPSTREAM, httpx2.MockTransport(lambda request: httpx2.Response(504)))

    def post(self, route, body, headers, **options):
        return post(self._http, route, body, headers | ONLY_IF_CACHED, **options)

    def assert_served(self, name, reply):
        assert (reply.status_code, outcome(reply)) == (200, "exact"), reply.text
        assert stored.said(reply) == self.written[name]["said"]
        assert self.written[name]["id"] in (None, reply.headers.get("x-askonce-entry"))

    def close(self):
        self.wrapped.close()
        self._http.close()
        self._proxy.close()


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    opened = {}
    for fixture in ("store", "store.jsonl", "recording", "recording.jsonl", "recording.converted"):
        with isolated(tmp_path_factory.mktemp("old")) as folder:
            opened[fixture] = Old(fixture, folder / "store")
    yield opened
    for each in opened.values():
        each.close()


@pytest.fixture(params=["store", "store.jsonl"])
def store(request, copies):
    return copies[request.param]


@pytest.fixture(params=["recording", "recording.jsonl", "recording.converted"])
def recording(request, copies):
    return copies[request.param]


@pytest.mark.parametrize("name", stored.GATEWAY)
def test_a_store_answers_the_proxy_and_wrapped_clients(store, name):
    store.assert_served(name, store.post(*stored.GATEWAY[name]))
    store.assert_served(name, store.wrapped.post(*stored.GATEWAY[name]))


@pytest.mark.parametrize("name", stored.GATEWAY)
def test_a_recording_answers_with_any_api_key(recording, name):
    recording.assert_served(name, recording.post(*stored.GATEWAY[name], key="none"))
    recording.assert_served(name, recording.wrapped.post(*stored.GATEWAY[name]))


def test_another_trace_is_the_same_request(copies):
    for old in copies.values():
        for name, request in stored.traced("0af7651916cd43dd8448eb211c80319c").items():
            old.assert_served(name, old.post(*request))


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_stored_reply_is_served_streamed_or_not(store, api):
    for name, stream in ((api, True), (f"{api}, stream", False)):
        route, body, headers = stored.GATEWAY[name]
        body = {field: value for field, value in body.items() if field != "stream_options"} | {"stream": stream}
        store.assert_served(name, store.post(route, body, headers))


def test_entries_still_belong_to_their_callers(store):
    route, body, headers = stored.GATEWAY["chat, end user"]
    assert store.post(route, body, headers, key="sk-another").status_code == 504
    assert store.post(route, body | {"user": "customer-18"}, headers).status_code == 504
    assert store.post(route, body, {"x-askonce-namespace": "another"}).status_code == 504


@pytest.mark.parametrize("name", stored.LIBRARY)
def test_a_store_answers_the_library(store, name):
    model, prompt, params, namespace = stored.LIBRARY[name]
    entry = store.cache.get(model, prompt, params, namespace=namespace)
    assert (entry.id, entry.response, entry.ttl) == (MANIFEST["library"][name], f"The answer for {name}.", None)


def test_a_store_answers_a_memoized_function(store):
    assert stored.memoized(store.cache, lambda: "Computed again.") == "The memoized answer."


@pytest.mark.parametrize("call", MANIFEST["langchain"], ids=["plain", "system, history and tools"])
def test_a_store_answers_langchain(store, call):
    (generation,) = AskonceCache(store.cache).lookup(call["prompt"], call["llm_string"])
    assert generation.message.content == call["text"]


def test_a_store_answers_by_meaning_and_keeps_its_rejections(store):
    assert store.cache.check().ok  # also makes any vectors that are missing
    assert not store.cache.lookup("m", stored.REJECTED).hit
    reply = store.post(*stored.chat(user(RETYPED)))
    assert (outcome(reply), stored.said(reply)) == ("semantic", store.written["chat"]["said"])
