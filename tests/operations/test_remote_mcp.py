import pytest

from tests.gateway.support import body_of
from tests.operations.support import CHAT, OPERATOR, RED, TOKENS, call, with_client

ENTRY = {"model": "m", "prompt": "p", "response": "r"}


@pytest.mark.parametrize(("options", "revision"), [({}, "2026-07-28"), ({"mode": "legacy"}, "2025-11-25")])
def test_the_official_client_with_a_bearer_token(serve, options, revision):
    async def use(client):
        assert client.protocol_version == revision
        assert len((await client.list_tools()).tools) == 9
        await client.call_tool("cache_set", ENTRY)
        return await client.call_tool("cache_get", {"model": "m", "prompt": "p"})

    result = with_client(serve(**TOKENS).url, use, {"authorization": "Bearer Red-Secret"}, **options)
    entry = result.structured_content["entry"]
    assert (entry["response"], entry["namespace"]) == ("r", "red")


def test_the_access_rules_hold(serve):
    local, guarded = serve().http, serve(**TOKENS).http
    assert local.post("/mcp", headers={"host": "elsewhere.example"}).status_code == 403
    assert guarded.post("/mcp").status_code == 401
    assert guarded.post("/mcp", headers=RED | {"origin": "https://elsewhere.example"}).status_code == 403
    assert guarded.post("/mcp", headers=OPERATOR | {"x-askonce-namespace": "*"}).status_code == 400


def test_sources_are_refused(serve, project):
    (project / "notes.txt").write_text("private")
    proxy = serve()
    assert "sources cannot be used over HTTP" in call(proxy.url, {}, "set", **ENTRY, sources=["notes.txt"])
    assert proxy.cache.entries() == []


def test_gateway_entries_are_out_of_reach(serve):
    proxy = serve()
    proxy.http.post(CHAT, json=body_of())
    id = proxy.http.post(CHAT, json=body_of()).headers["x-askonce-entry"]
    assert "no entry" in call(proxy.url, {}, "read", id=id)
    assert call(proxy.url, {}, "invalidate", model="stand-in") == {"deleted": []}
    assert call(proxy.url, {}, "stats")["entries"] == 0
    assert proxy.cache.entry(id)


def test_the_stores_location_is_not_told(serve, store):
    proxy = serve()
    assert call(proxy.url, {}, "stats")["store"] == ""
    proxy.cache.close()
    told = call(proxy.url, {}, "set", **ENTRY)
    assert "the server's log says why" in told
    assert str(store) not in told
