"""Bedrock and Vertex: whose entries they are, and that what is sent is still signed."""

import json
import logging
import re

import anthropic
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials as AwsCredentials
from google.auth import identity_pool
from google.oauth2.credentials import Credentials

import askonce
from demo import vendors
from tests.gateway.support import QUESTION, user
from tests.sdks import clients
from tests.sdks.clients import AWS, SDKS, make_bedrock, message


def is_validly_signed(request, secret=AWS["aws_secret_key"]):
    """As AWS checks it: from what arrived."""
    key, names, signature = re.search(
        r"Credential=(\w+)/.*SignedHeaders=(\S+), Signature=(\w+)", request.headers["authorization"]
    ).groups()
    headers = {name: request.headers[name] for name in names.split(";")}
    arrived = AWSRequest("POST", f"http://{request.headers['host']}{request.path}", headers, request.body)
    arrived.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(AwsCredentials(key, secret), "bedrock", AWS["aws_region"])
    return signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived) == signature


def test_bedrock_entries_belong_to_the_access_key(provider, proxy, model):
    def calls_after(client, **more):
        message(client, f"arn:aws:bedrock:eu-west-1:1:inference-profile/{model}", QUESTION, **more)
        return len(provider.requests)

    client = askonce.wrap(make_bedrock(provider.url), proxy.cache)
    assert calls_after(client) == 1
    assert is_validly_signed(provider.requests[0])
    assert calls_after(client, extra_headers={"x-trace": "so that the signature differs"}) == 1
    assert calls_after(client.with_options(timeout=5).with_options(aws_session_token="renewed")) == 1
    assert calls_after(client.with_options(aws_access_key="AKIAOTHER")) == 2
    assert calls_after(client, extra_headers={"X-Amzn-Bedrock-GuardrailIdentifier": "strict"}) == 3


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_changed_request_is_signed_again_by_the_client_that_made_it(provider, proxy, model, is_async):
    client = askonce.wrap(make_bedrock(provider.url, is_async), proxy.cache)
    client = client.with_options(aws_access_key="AKIAOTHER", aws_secret_key="other")
    for more in ({"extra_headers": {"X-Askonce-Tags": "a"}}, {"extra_body": {"skipCache": True}}):
        reply = message(client, model, QUESTION, **more)
        assert (await reply if is_async else reply).content
    assert [is_validly_signed(request, "other") for request in provider.requests] == [True, True]
    assert not re.search("askonce|skipCache", str(provider.requests))


def test_breakpoints_are_placed_for_bedrock(provider, open_cache):
    client = askonce.wrap(make_bedrock(provider.url), open_cache(embedder=None, breakpoints=True))
    for question in (QUESTION, "What is a parcel?", "What is a stamp?"):
        message(client, "eu.anthropic.claude-sonnet-4-6", question, system="Answer for the post office. " * 2000)
    sent = provider.requests[-1]
    assert (b"cache_control" in sent.body, "model" in sent.json, is_validly_signed(sent)) == (True, False, True)


def test_a_wrapped_bedrock_client_keeps_its_profile(provider, proxy, model, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[work]\naws_access_key_id = AKIAWORK\naws_secret_access_key = made-up\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    client = make_bedrock(provider.url, aws_access_key=None, aws_secret_key=None, aws_profile="work")
    message(askonce.wrap(client, proxy.cache).with_options(timeout=5), model, QUESTION)
    assert "AKIAWORK" in provider.requests[0].headers["authorization"]


def test_the_server_does_not_take_a_callers_word_for_its_access_key(provider, proxy, model):
    for signature in ("1", "2"):
        signed = {"authorization": f"AWS4-HMAC-SHA256 Credential=AKIAMADEUP/x, Signature={signature}"}
        proxy.http.post(f"/u/anthropic/model/{model}/invoke", json={"messages": [user(QUESTION)]}, headers=signed)
    assert len(provider.requests) == 2


def test_a_bedrock_stream_that_fails_is_not_stored(provider, proxy, model):
    client = askonce.wrap(make_bedrock(provider.url), proxy.cache)
    failure = vendors.aws_frame({":message-type": "exception", ":exception-type": "throttlingException"}, {})
    provider.script(edit=lambda frame: failure if b"eyJ0eXBlIjogIm1lc3NhZ2Vfc3RvcC" in frame else frame)  # message_stop
    with pytest.raises(Exception, match=r"(?i)throttling"):
        list(message(client, model, QUESTION, stream=True))
    assert message(client, model, QUESTION).content[0].text == "This is answer 2."


def make_google_cloud(url, is_async, credentials):
    if not hasattr(anthropic, "AnthropicGoogleCloud"):
        pytest.skip("this version has no such client")
    kind = clients.of(anthropic, "AnthropicGoogleCloud", is_async)
    return kind(base_url=url, project="p", workspace_id="w", credentials=credentials, **clients.USUAL)


def make_openai_on_vertex(url, is_async, credentials):
    vertex = pytest.importorskip("openai.providers.vertex").vertex(base_url=f"{url}/v1", credentials=credentials)
    return clients.of(openai, "OpenAI", is_async)(provider=vertex, **clients.USUAL)


ON_GOOGLE = {name: SDKS[name] for name in ("vertex", "gemini on vertex")} | {
    "google cloud": SDKS["messages"]._replace(make=make_google_cloud),
    "openai on vertex": SDKS["responses"]._replace(make=make_openai_on_vertex),
}


@pytest.fixture(params=[(name, is_async) for name in ON_GOOGLE for is_async in (False, True)], ids=str)
def calls_after(request, provider, proxy, model):
    """Asks through a new client with the given Google credentials, and counts the provider's calls so far."""
    sdk, is_async = ON_GOOGLE[request.param[0]], request.param[1]

    async def ask(credentials):
        client = askonce.wrap(sdk.make(provider.url, is_async, credentials=credentials), proxy.cache)
        await clients.ask(sdk, client, model, QUESTION, is_async=is_async)
        return len(provider.requests)

    return ask


@pytest.mark.parametrize("source", ["subject_token_supplier", "credential_source"])
async def test_the_federated_users_of_one_pool_share_nothing(provider, calls_after, source):
    def federated(token):
        # Outside Google's own universe, the library looks nothing up in the background.
        given = {source: {"file": "token"}, "token_url": provider.url, "scopes": ["any"], "universe_domain": "test"}
        credentials = identity_pool.Credentials("//iam.example/pools/staff", "jwt", **given)
        credentials.token = token
        return credentials

    ann = federated("ya29.ann")
    assert [await calls_after(ann), await calls_after(federated("ya29.ben"))] == [1, 2]
    ann.token = "ya29.refreshed"
    assert await calls_after(ann) == 2


async def test_entries_on_google_belong_to_the_account_whatever_its_token(provider, calls_after):
    assert await calls_after(Credentials("ya29.first", refresh_token="ann")) == 1
    assert await calls_after(Credentials("ya29.second", refresh_token="ann")) == 1
    assert await calls_after(Credentials("ya29.third", refresh_token="ben")) == 2
    assert [await calls_after(Credentials(token)) for token in ("ya29.bare", "ya29.other", "ya29.bare")] == [3, 4, 4]
    assert provider.requests[0].headers["authorization"] == "Bearer ya29.first"


def test_a_route_that_is_not_cached_is_named_once(provider, proxy, model, caplog):
    client = askonce.wrap(clients.make_vertex(provider.url), proxy.cache)
    for _ in range(2):
        provider.script(chunks=[json.dumps({"input_tokens": 3}).encode()])
        assert client.messages.count_tokens(model=model, messages=[user(QUESTION)]).input_tokens == 3
    [warning] = [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]
    assert "count-tokens:rawPredict is not a cached route" in warning
