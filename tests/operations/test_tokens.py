import json

import pytest

from askonce import Cache
from askonce.core.errors import ConfigError
from tests.gateway.support import body_of
from tests.operations.support import BLUE, CHAT, OPERATOR, RED, TOKENS, call

AS_RED = {"x-askonce-namespace": "red"}


def test_a_token_is_bound_on_the_proxy_whatever_it_sends(serve, provider):
    proxy = serve(**TOKENS)

    def hit(headers):
        return "; hit" in proxy.http.post(CHAT, json=body_of(), headers=headers).headers["cache-status"]

    assert [hit(RED | AS_RED) for _ in range(3)] == [False, True, True]  # by now remembered by its bytes
    assert [hit(BLUE | AS_RED), hit(BLUE), hit(OPERATOR | AS_RED), hit(OPERATOR)] == [False, True, True, False]
    assert sorted(each.entry.namespace for each in proxy.cache.entries(namespace="*")) == ["blue", "default", "red"]
    assert "Secret" not in repr(provider.requests)


@pytest.mark.both_stores
def test_a_token_reaches_nothing_of_another_namespace_over_mcp(serve):
    url = serve(**TOKENS, embedder=lambda texts: [[1.0] * 8 for _ in texts], verifier=None).url
    entry = {"model": "m", "prompt": "What is ERR_4711?", "response": "red's", "tags": ["t"]}
    id = call(url, RED, "set", **entry)["id"]

    def blue(tool, **arguments):
        return call(url, BLUE | AS_RED, tool, **arguments)

    assert not blue("lookup", model="m", prompt=entry["prompt"], threshold=0)["hit"]
    assert blue("query", text="ERR_4711") == {"matches": []}
    assert "no entry" in blue("read", id=id)
    assert "no entry" in blue("reject", id=id, prompt=entry["prompt"])
    assert "unknown entry" in blue("set", **entry, derived_from=[id])
    for selector in ({"id": id}, {"tag": "t"}, {"model": "m"}):
        assert blue("invalidate", **selector, cascade=True) == {"deleted": []}
    stats = blue("stats")
    assert (stats["entries"], stats["sets"], stats["topEntries"]) == (0, 0, [])
    assert not blue("set", **entry | {"response": "blue's"})["linkedTo"]
    assert call(url, RED, "set", **entry | {"prompt": "And ERR_4712?"})["linkedTo"]
    assert "ERR_47" not in str(blue("related", id=id))
    assert "ERR_4712" in str(call(url, RED, "related", id=id))
    assert call(url, OPERATOR | AS_RED, "read", id=id)["response"] == "red's"


def test_bound_tokens_alone_close_the_server(serve, monkeypatch):
    monkeypatch.setenv("ASKONCE_TOKENS", json.dumps(TOKENS["tokens"]))
    http = serve().http
    for headers, code in (({}, 401), ({"authorization": "Bearer Red-Secret"}, 401), (RED, 200)):
        assert http.post(CHAT, json=body_of(), headers=headers).status_code == code
    assert [http.get("/metrics", headers=each).status_code for each in ({}, RED)] == [401, 403]


@pytest.mark.parametrize(
    "tokens", ["hunter2", {"a": "hunter2 x"}, {"*": "hunter2"}, {"a": "hunter2", "b": "hunter2"}, {"a": "hunter2-op"}]
)
def test_bad_tokens_are_refused_and_not_repeated(store, tokens):
    with pytest.raises(ConfigError, match="tokens") as refusal:
        Cache(store, token="hunter2-op", tokens=tokens)
    assert "hunter2" not in str(refusal.value)


def test_a_found_config_file_cannot_add_tokens(serve, project):
    (project / "askonce.toml").write_text('[tokens]\nred = "Red-Secret"\n')
    with pytest.raises(ConfigError, match="sets tokens"):
        serve(token="Operator-Secret")
