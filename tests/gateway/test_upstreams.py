"""Named upstreams: where each request and each key goes."""

import json
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from askonce.cli import main
from askonce.config.load import load_settings
from askonce.core.errors import ConfigError
from demo.provider import Provider
from tests.gateway.support import KEY, QUESTION, body_of, stored_bytes

GEMINI = {"contents": [{"parts": [{"text": QUESTION}]}]}


def hit(reply):
    assert reply.status_code == 200, reply.text
    return reply.headers["cache-status"].startswith("askonce; hit")


def test_one_server_fronts_five_providers_and_no_key_reaches_the_wrong_one(serve, provider, store):
    chat, bearer = body_of(), lambda name: {"authorization": f"Bearer secret-{name}"}
    asked = {
        "openai": ("/v1/chat/completions", chat, bearer("openai")),
        "groq": ("/u/groq/chat/completions", chat, bearer("groq")),
        "vllm": ("/u/vllm/chat/completions", chat, bearer("vllm")),
        "gemini": ("/u/gemini/v1beta/models/stand-in:generateContent", GEMINI, {"x-goog-api-key": "secret-gemini"}),
        "ollama": ("/u/ollama/api/chat", body_of(stream=False), bearer("ollama")),
    }
    with ExitStack() as stack:
        hosts = {name: stack.enter_context(Provider(lambda question, name=name: f"From {name}.")) for name in asked}
        hosts["ollama"].digests["stand-in:latest"] = "a"
        upstreams = {name: f"openai:{hosts[name].url}/v1" for name in ("groq", "vllm")}
        upstreams |= {name: {"api": name, "url": hosts[name].url} for name in ("gemini", "ollama")}
        proxy = serve(openai_upstream=f"{hosts['openai'].url}/v1", upstreams=upstreams, share_credentials=True)
        del proxy.http.headers["authorization"]
        for again in (False, True):
            for name, (path, body, headers) in asked.items():
                reply = proxy.http.post(path, json=body, headers=headers)
                assert (hit(reply), f"From {name}." in reply.text) == (again, True)
                proxy.http.get(path.replace("chat/completions", "models"), headers=headers)
        for path in ("/v1/chat/completions", "/u/groq/chat/completions", "/u/ollama/api/chat", asked["gemini"][0][9:]):
            assert proxy.http.post(path, json=body_of(question="New?"), headers=asked["gemini"][2]).status_code == 404
    for name, host in hosts.items():
        assert len(host.requests) == 3
        assert [other for other in asked if f"secret-{other}" in str(host.requests)] == [name]
    proxy.close()
    assert b"secret-" not in stored_bytes(store)


def test_a_recording_keeps_upstreams_apart_by_name(serve, provider):
    upstreams = dict.fromkeys("ab", f"openai:{provider.url}/v1")
    for mode in ("record", "replay"):
        proxy = serve(upstreams=upstreams, mode=mode)
        said = [proxy.http.post(f"/u/{name}/chat/completions", json=body_of()).text for name in "ab"]
        assert ("answer 1" in said[0], "answer 2" in said[1], len(provider.requests)) == (True, True, 2)
        proxy.close()


def test_naming_an_upstream_keeps_the_entries_that_its_flag_stored(serve, provider):
    proxy = serve(openai_upstream=f"{provider.url}/v1", upstreams={"a": f"openai:{provider.url}/v1"})
    paths = ("/v1/chat/completions", "/u/a/chat/completions", "/u/a/v1/chat/completions", "/chat/completions")
    assert [hit(proxy.http.post(path, json=body_of())) for path in paths] == [False, True, True, True]


@pytest.mark.parametrize("ending", ["", "/v1"])
def test_an_anthropic_base_url_may_end_in_v1_or_not(serve, provider, ending):
    proxy = serve(anthropic_upstream=provider.url + ending, upstreams={"a": f"anthropic:{provider.url}{ending}"})
    bases = [root + prefix for root in ("", "/u/a") for prefix in ("/v1", "/v1/v1", "")]
    assert [hit(proxy.http.post(f"{base}/messages", json=body_of("messages"))) for base in bases] == [False] + [
        True
    ] * 5
    for base in bases:
        proxy.http.post(f"{base}/messages/count_tokens", json={})
    assert [request.path for request in provider.requests] == ["/v1/messages"] + ["/v1/messages/count_tokens"] * 6


def test_azure_deployments_and_versions_are_kept_apart(serve, provider):
    proxy = serve(upstreams={"az": f"azure:{provider.url}"})
    del proxy.http.headers["authorization"]

    def ask(deployment="a", version="1", key=KEY):
        path = f"/u/az/openai/deployments/{deployment}/chat/completions?api-version={version}"
        provider.script(chunks=[json.dumps(completion).encode()])
        return hit(proxy.http.post(path, json={"messages": body_of()["messages"]}, headers={"api-key": key}))

    completion = {"choices": [{"message": {"content": "Oslo"}, "finish_reason": "stop"}]}
    assert [ask(), ask(), ask("b"), ask(version="2"), ask(key="other")] == [False, True, False, False, False]
    assert provider.requests[0].path == "/openai/deployments/a/chat/completions?api-version=1"
    assert {listed.entry.model for listed in proxy.cache.entries(namespace="*")} == {"a", "b"}


def test_a_route_with_no_upstream_names_the_flag_in_its_vendors_shape(serve, provider):
    proxy = serve(upstreams={"home": f"ollama:{provider.url}"})

    def error(path):
        reply = proxy.http.post(path, json={})
        assert reply.status_code == 404
        return reply.json()["error"]

    assert "end the client's base URL in /u/home" in error("/api/chat")
    assert "--upstream azure=azure:" in error("/openai/deployments/a/chat/completions")["message"]
    for version in ("v1", "v1beta"):
        gemini = error(f"/{version}/models/m:generateContent")
        assert (gemini["status"], "--upstream gemini=gemini:" in gemini["message"]) == ("NOT_FOUND", True)
    assert "the known ones are home" in error("/u/other/chat/completions")["message"]
    assert provider.requests == []


def test_a_request_cannot_name_an_address(serve, provider):
    proxy = serve(upstreams={"a": f"openai:{provider.url}/v1"}, token="t")
    proxy.http.headers["x-askonce-token"] = "t"
    with Provider() as other:
        address = other.url.removeprefix("http://")
        for path in (f"/u/{address}/models", f"/u/a@{address}/models", f"/u/a//{address}/x", f"/u/a/@{address}/x"):
            proxy.http.get(path, headers={"x-forwarded-host": address})
        assert proxy.http.get("/u/a/%2e%2e/admin").status_code == 400
    assert (len(provider.requests), other.requests) == (2, [])
    assert all(request.path.startswith("/v1/") for request in provider.requests)


def test_upstreams_come_from_flags_and_trusted_files_only(project):
    (project / "askonce.toml").write_text('[upstreams.a]\napi = "ollama"\nurl = "http://127.0.0.1:1/"\nlocal = true\n')
    with pytest.raises(ConfigError, match="sets upstreams"):
        load_settings({"upstreams": {"b": "gemini:http://127.0.0.1:2"}})
    merged = load_settings({"config": project / "askonce.toml", "upstreams": {"b": "gemini:http://127.0.0.1:2"}})
    assert merged.upstreams == {
        "a": ("ollama", "http://127.0.0.1:1", True),
        "b": ("gemini", "http://127.0.0.1:2", False),
    }
    (project / "askonce.toml").unlink()
    with pytest.raises(ConfigError, match="did you mean 'local'"):
        load_settings({"upstreams": {"a": {"api": "openai", "url": "http://127.0.0.1:1", "locl": True}}})


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--upstream http://127.0.0.1:1", "NAME=API:URL"),
        ("--upstream a=http://127.0.0.1:1", "must give an api and a url"),
        ("--upstream a=olama:http://127.0.0.1:1", "must be one of openai, anthropic, gemini, ollama, azure"),
        ("--upstream a=openai:http://ann:hush@127.0.0.1:1", "without credentials"),
        ("--upstream a?=openai:http://127.0.0.1:1", "letters, digits"),
        ("--upstream a=openai:http://127.0.0.1:1 --upstream a=openai:http://127.0.0.1:2", "given twice"),
        ("--openai-upstream http://127.0.0.1:1 --openai-upstream http://127.0.0.1:2", "--upstream NAME=API:URL"),
    ],
)
def test_a_bad_flag_says_what_is_wrong(flags, said, monkeypatch, store):
    monkeypatch.setattr("askonce.proxy.logs.configure", lambda level: None)  # it would replace pytest's handlers
    monkeypatch.setattr("askonce.proxy.logs.set_level", lambda level: None)
    result = CliRunner().invoke(main, ["serve", "--port", "0", "--store", str(store), *flags.split()])
    assert (result.exit_code != 0, said in " ".join(result.output.split()), "hush" in result.output) == (
        True,
        True,
        False,
    )
