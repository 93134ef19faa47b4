"""Every line of surface.txt holds unless CHANGELOG.md names it, and the server keeps its routes and headers."""

import os
import sys

import mcp
import pytest

from askonce import Cache
from tests.gateway.support import Proxy
from tests.released import stored_requests as shapes
from tests.released import surface
from tests.released.support import CHAT, QUESTION, RETYPED, REWORDED, cache_status, outcome, post, run, user, with_mcp


def assert_kept(area, present):
    assert surface.unannounced(area, present) == [], "restore these, or give the upgrade step in CHANGELOG.md"


def test_only_an_announced_change_passes():
    pinned = {"mcp > get", "mcp > get > id: string", "mcp > set", "mcp > set > id: string", "mcp > set > ttl: number"}
    present = {"mcp > set", "mcp > set > id: string", "mcp > set > tag: is required", "mcp > new > id: is required"}
    assert surface.broken(pinned, present, {"get", "ttl", "tag"}) == []
    assert surface.broken(pinned, present, {"set", "id"}) == [
        "mcp > get",
        "mcp > get > id: string",
        "mcp > set > tag: is required",
        "mcp > set > ttl: number",
    ]


def test_commands_and_flags():
    assert_kept("command", surface.commands())
    assert run("--version").startswith("askonce ")


def test_json_output_and_exit_statuses(project):
    assert_kept("json", surface.json_output(project))
    run("cache", "get", "--no-such-flag", status=2)


def test_mcp_tools_over_http(server):
    assert_kept("mcp", with_mcp(server, surface.mcp_tools))


async def test_mcp_tools_over_stdio(project):
    arguments, env = ["-m", "askonce", "mcp", "--project", str(project)], os.environ | {"ASKONCE_EMBEDDER": "off"}
    async with mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=arguments, env=env)) as client:
        assert_kept("mcp", await surface.mcp_tools(client))


def test_metrics(http):
    assert_kept("metric", surface.metrics(http))


@pytest.mark.parametrize("path", ["/", "/healthz", "/readyz", "/metrics", "/v1/models"])
def test_pages(http, path):
    assert http.get(path).status_code == 200


@pytest.mark.parametrize("name", ["chat", "responses", "messages", "embeddings"])
def test_a_route_is_forwarded_and_cached(http, upstream, name):
    route, body, _ = shapes.GATEWAY[name]
    first, second = (post(http, route, body, {"x-askonce-namespace": "routes"}) for _ in range(2))
    assert (upstream.requests[-1].path, upstream.requests[-1].json) == (route, body)
    assert cache_status(first) >= {"askonce", "fwd=miss"}
    assert cache_status(second) >= {"askonce", "hit"}
    assert shapes.said(first) == shapes.said(second)


@pytest.fixture
def ask(http, request):
    """Asks under a model name of the test's own."""

    def send(headers=None, question=QUESTION, **fields):
        return post(http, CHAT, {"model": request.node.name, "messages": [user(question)], **fields}, headers)

    return send


def test_response_headers(ask):
    miss, exact, semantic = ask(), ask(), ask(question=RETYPED)
    assert [outcome(each) for each in (miss, exact, semantic)] == ["miss", "exact", "semantic"]
    assert all(each.headers["x-askonce-reason"] for each in (miss, exact, semantic))
    assert exact.headers["x-askonce-entry"] == semantic.headers["x-askonce-entry"]
    assert int(exact.headers["age"]) >= 0
    assert 0 < float(semantic.headers["x-askonce-similarity"]) <= 1


@pytest.mark.parametrize(
    ("header", "value", "question", "member"),
    [
        ("Cache-Control", "no-cache", QUESTION, "fwd=request"),
        ("Cache-Control", "no-store", QUESTION, "hit"),
        ("Cache-Control", "max-age=3600", QUESTION, "hit"),
        ("Cache-Control", "min-fresh=60", QUESTION, "hit"),
        ("Cache-Control", "only-if-cached", QUESTION, "hit"),
        ("X-Askonce-Skip", "true", QUESTION, "fwd=bypass"),
        ("X-Askonce-Profile", "exact", RETYPED, "fwd=miss"),
        ("X-Askonce-Threshold", "1", REWORDED, "fwd=miss"),
        ("X-Askonce-Namespace", "another", QUESTION, "fwd=miss"),
        ("X-Askonce-Sample", "2", QUESTION, "fwd=miss"),
    ],
)
def test_a_request_header_after_a_stored_answer(ask, header, value, question, member):
    ask()
    assert member in cache_status(ask({header: value}, question).raise_for_status())


def test_what_is_not_stored_or_not_there(ask, upstream):
    assert "fwd=bypass" in cache_status(ask(skipCache=True))
    assert "skipCache" not in upstream.requests[-1].json
    assert outcome(ask({"Cache-Control": "no-store"})) == "miss"
    assert ask({"Cache-Control": "only-if-cached"}).status_code == 504
    assert ask({"X-Askonce-No-Such-Header": "1"}).status_code == 400


def test_the_askonce_object(ask, upstream):
    ask(
        askonce={"question": QUESTION, "scope": "a", "variables": {"name": "Ingrid"}, "shared": True}
    ).raise_for_status()
    assert "askonce" not in upstream.requests[-1].json


def test_purging(ask, http):
    id = ask({"X-Askonce-Tags": "purged"}).headers["x-askonce-entry"]
    assert outcome(ask()) == "exact"
    assert http.post("/askonce/invalidate", json={"tag": "purged", "cascade": True}).json() == {"deleted": [id]}


def test_lifetimes_in_headers(ask, upstream):
    first = shapes.said(ask({"X-Askonce-TTL": "0.001"}))
    assert ask({"Cache-Control": "only-if-cached"}).status_code == 504
    assert outcome(ask({"Cache-Control": "max-stale"})) == "exact"
    upstream.script(503)
    assert shapes.said(ask({"Cache-Control": "stale-if-error=3600"}).raise_for_status()) == first
    assert outcome(ask({"X-Askonce-TTL": "never"})) == "miss"
    assert outcome(ask({"Cache-Control": "max-age=0"})) == "miss"


def test_tokens_and_tags_in_headers(store, upstream):
    settings = {"token": "Operator", "tokens": {"red": "Red"}, "openai_upstream": f"{upstream.url}/v1"}
    proxy = Proxy(Cache(store, embedder=None, **settings))
    route, body, _ = shapes.GATEWAY["chat"]
    try:
        assert post(proxy.http, route, body).status_code == 401
        assert post(proxy.http, route, body, {"X-Askonce-Token": "Red", "X-Askonce-Tags": "a, b"}).status_code == 200
        assert proxy.http.get("/metrics", headers={"Authorization": "Bearer Operator"}).status_code == 200
    finally:
        proxy.close()
    with Cache(store, embedder=None, operator=True) as cache:
        assert [each.entry.tags for each in cache.entries(namespace="red")] == [["a", "b"]]
