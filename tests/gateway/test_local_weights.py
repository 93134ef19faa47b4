"""A local server that copies OpenAI's API may get other weights under an old name."""

import itertools
import json

import pytest

from askonce.gateway import model_digests
from demo.provider import Script
from tests.gateway.support import body_of

NOW = itertools.count(1_800_000_000)
ROOTS = ("/models/first", "/models/first", "/models/second", "/models/second", "/models/first")


def vllm(root, name="stand-in"):
    return {"id": name, "root": root, "created": next(NOW), "permission": [{"id": f"modelperm-{next(NOW)}"}]}


@pytest.fixture
def routes(provider, monkeypatch):
    """Replies to GET by path, each a status and a body. Under "asked" are the paths that were asked for."""
    table, receive = {"asked": []}, provider.receive

    def receive_also(request):
        table["asked"] += [request.path] * (request.method == "GET")
        if request.path not in table:
            return receive(request)
        status, body = table[request.path]
        return Script(status), "application/json", [json.dumps(body).encode()]

    monkeypatch.setattr(provider, "receive", receive_also)
    return table


def test_new_weights_miss_on_every_route(caller, provider):
    calls = []
    for root in ROOTS:
        provider.models = [vllm("/models/other", "other"), vllm(root), vllm(root, "embedder")]
        caller.ask(), caller.ask(api="messages"), caller.embed("a")
        calls.append(len(provider.requests))
    assert calls == [3, 3, 6, 6, 6]


@pytest.mark.parametrize("way", ["wrapped"])
@pytest.mark.parametrize("server", ["llama.cpp", "ollama", "one model, named after its file"])
def test_each_server_tells_them_in_its_own_way(caller, provider, routes, monkeypatch, server):
    monkeypatch.setattr(model_digests, "_REST_SECONDS", 0)
    hits = []
    for root in ROOTS:
        provider.models = [{"id": root}]
        if server == "llama.cpp":
            meta = {"n_params": 134515008, "n_ctx": next(NOW)}
            provider.models = [{"id": "alias", "owned_by": "llamacpp", "created": next(NOW), "meta": meta}]
            routes["/props"] = 200, {"model_path": root, "media_marker": next(NOW)}
        elif server == "ollama":
            provider.models, provider.digests["stand-in:latest"] = [{"id": "stand-in:latest"}], root
        hits.append(caller.ask().hit)
    assert hits == [False, True, False, True, True]


@pytest.mark.parametrize("way", ["wrapped"])
def test_a_server_that_stops_telling_is_bypassed_and_one_that_is_loading_is_asked_again(caller, provider, routes):
    provider.models, routes["/v1/models"] = [vllm("/models/first")], (503, {})
    caller.ask()
    del routes["/v1/models"]
    assert [caller.ask().hit for _ in range(2)] == [False, True]
    routes["/v1/models"] = 500, {}
    assert "bypass" in caller.ask().status


@pytest.mark.parametrize("way", ["wrapped"])
def test_a_busy_server_keeps_its_answers_and_a_slow_one_is_left_alone(caller, provider, routes, monkeypatch):
    provider.models = [vllm("/models/first")]
    caller.ask()
    routes["/v1/models"] = 503, {}
    assert caller.ask(headers={"cache-control": "stale-if-error=60"}).hit
    monkeypatch.setattr(model_digests, "_SLOW_SECONDS", 0)
    assert ([caller.ask().hit for _ in range(3)], len(routes["asked"])) == ([True] * 3, 3)


@pytest.mark.parametrize("reply", [(200, {"data": [{"id": "stand-in"}, {"id": "other"}]}), (404, {}), (500, {})])
def test_a_server_that_tells_nothing_is_cached_by_name_and_left_alone(serve, routes, reply):
    http, routes["/v1/models"] = serve().http, reply
    replies = [http.post("/v1/chat/completions", json=body_of()) for _ in range(3)]
    assert ["hit" in each.headers["cache-status"] for each in replies] == [False, True, True]
    assert routes["asked"] == ["/v1/models"]


def test_only_local_servers_are_asked():
    def is_asked(host, said_to_be_local=False):
        return bool(model_digests._list_url("openai", f"http://{host}/v1/embeddings", "/embeddings", said_to_be_local))

    assert all(map(is_asked, ["localhost:8080", "[::1]", "192.168.1.9", "vllm:8000", "llm.ml.svc.cluster.local"]))
    assert [is_asked("llm.example.com", said) for said in (False, True)] == [False, True]
