"""Which requests share an answer, and what of one caller's never reaches another."""

import json

import openai
import pytest

import askonce
from demo.provider import Provider
from tests.gateway.support import KEY, PATHS, QUESTION, REWORDED, body_of, until, user
from tests.released.support import call_tool, run, with_mcp

proxy_only = pytest.mark.parametrize("way", ["proxy"])
BILLING = "x-anthropic-billing-header: cc_version=2.1.37.0d9; cc_entrypoint=cli; cch={};"


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def in_format(*names):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema(*names)}}}


def test_a_cdns_cookies_do_not_make_each_run_a_new_caller(connect, provider, unlabelled):
    unlabelled("Where is the post office?")
    for number, first in enumerate(["What is a parcel?", "What is a letter?", "What is a stamp?"]):
        caller = connect()
        assert not caller.ask(first).hit
        assert [caller.ask(each).hit for each in (QUESTION, "Where is the post office?")] == [number > 0] * 2
    assert "__cf_bm" in provider.requests[1].headers["cookie"]


@proxy_only
def test_any_other_cookie_may_be_the_credential(connect):
    caller = connect(ignore_cookies=["edge_*"])

    def hits(cookie):
        return caller.ask(headers={"cookie": cookie}).hit

    assert not hits("session=ann; AWSALB=1")
    assert hits("ARRAffinitySameSite=2; session=ann; edge_7=3; lb_affinity=4; sticky=5")
    assert not hits("session=ben; AWSALB=1")
    assert not hits("session=ann; CF_Authorization=x")


@proxy_only
def test_a_shared_call_gives_its_cookies_to_its_own_caller_alone(caller, provider, gate, pool):
    provider.script(gates={2: gate})
    leader = pool.submit(caller.ask, stream=True)
    until(lambda: provider.requests)
    headers, stream = caller.open(stream=True)
    gate.set()
    assert "".join(caller.pieces(stream)) == leader.result().text
    assert "collapsed" in headers["cache-status"]
    assert ("set-cookie" in leader.result().headers, "set-cookie" in headers) == (True, False)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_metadata_separates_requests_but_for_tracing_ids(caller, api):
    assert not caller.ask(api=api, metadata={"customer_id": "ann", "trace_id": "1"}).hit
    assert caller.ask(api=api, metadata={"customer_id": "ann", "traceId": "2", "otel.span_id": "3"}).hit
    assert not caller.ask(api=api, metadata={"customer_id": "ben", "trace_id": "1"}).hit
    assert not caller.ask(api=api, metadata={"customer_id": "ann", "trace_user_id": "ben"}).hit
    assert not caller.ask(api=api).hit
    assert not caller.ask(api=api, metadata={"tenant": "c"}).hit


@proxy_only
def test_stats_name_metadata_that_always_differs_and_a_setting_ignores_it(connect):
    caller = connect()
    for number in "123":
        assert not caller.ask(metadata={"job": number, "step": number, "turn": number, "team": "a"}).hit
    until(lambda: caller.cache.stats().splits == {"metadata.job": 2, "metadata.step": 2, "metadata.turn": 2})
    caller = connect(ignore_metadata=["job"])
    assert [caller.ask(metadata={"job": number}).hit for number in "45"] == [False, True]


@pytest.mark.parametrize(
    "credential",
    [
        {"url": "/v1/models/gemini-3-pro:generateContent", "headers": {"x-goog-api-key": "hush"}},
        {"url": "/v1/models/gemini-3-pro:streamGenerateContent?alt=sse&key=hush"},
        {"url": "/v1/files", "headers": {"authorization": "Bearer ya29.hush"}},
        {"url": "/v1/projects/p/locations/l/endpoints/e", "headers": {"authorization": "Bearer hush"}},
        {"url": "/v1/chat/completions", "headers": {"x-goog-api-key": "hush"}},
    ],
)
def test_a_google_credential_goes_to_no_other_provider(serve, provider, credential):
    reply = serve().http.post(json=body_of(), **credential)
    assert (reply.status_code, provider.requests) == (404, [])
    assert "credential for Google" in reply.text
    assert "hush" not in reply.text


def test_a_route_that_both_vendors_have_goes_to_the_one_whose_key_it_carries(serve, provider):
    with Provider() as anthropic:
        serve(anthropic_upstream=anthropic.url).http.get("/v1/models", headers={"authorization": "Bearer sk-ant-hush"})
    assert (len(anthropic.requests), len(provider.requests)) == (1, 0)


@pytest.mark.parametrize(
    ("host", "key", "refused"),
    [
        ("api.openai.com", "sk-ant-1", True),
        ("api.anthropic.com", "sk-proj-1", True),
        ("api.groq.com", "sk-or-1", True),
        ("api.openai.com", "sk-1", False),
        ("generativelanguage.googleapis.com", "AIza1", False),
        ("gateway.example", "sk-ant-1", False),
    ],
)
def test_a_vendor_is_sent_no_other_vendors_key(host, key, refused):
    """Only the check is run, since these hosts must never be called."""
    from askonce.gateway.types import RefusedError
    from askonce.proxy.credentials import check_destination

    try:
        check_destination(f"https://{host}/v1/chat/completions", "", {"authorization": f"Bearer {key}"}, True)
    except RefusedError:
        assert refused
    else:
        assert not refused


def test_a_caller_cannot_loosen_a_faq_server(serve):
    proxy, loose = serve(default_profile="faq"), {"x-askonce-profile": "paraphrase"}
    for route, body in [(PATHS["chat"], body_of()), ("/v1/embeddings", {"model": "e", "input": "a"})] * 2:
        assert "paraphrase is looser" in proxy.http.post(route, json=body, headers=loose).headers["x-askonce-reason"]
    exact = proxy.http.post(PATHS["chat"], json=body_of(), headers={"x-askonce-profile": "exact"})
    assert "looser" not in exact.headers["x-askonce-reason"]


def test_nor_can_it_over_mcp(serve):
    proxy = serve(default_profile="exact", models=True)
    proxy.cache.set("m", QUESTION, "Use the link.")
    arguments = {"model": "m", "prompt": REWORDED, "profile": "paraphrase"}
    found = with_mcp(proxy.url, lambda client: call_tool(client, "cache_lookup", **arguments))
    assert (found["hit"], "paraphrase is looser" in found["reason"]) == (False, True)


@proxy_only
def test_the_order_of_a_schemas_properties_is_in_the_key(caller, provider):
    provider.answer = lambda question: "{}"

    def tool(*names):
        return {"tools": [{"name": "t", "input_schema": {"type": "array", "items": schema(*names)}}], "api": "messages"}

    for fields in (in_format, tool):
        orders = [("answer", "why"), ("why", "answer")] * 2
        assert [caller.ask(**fields(*order)).hit for order in orders] == [False, False, True, True]
    reversed_keys = json.loads(json.dumps(in_format("answer", "why"), sort_keys=True))
    assert caller.ask(**reversed_keys).hit


def test_and_in_the_librarys(exact_cache, tmp_path):
    params = [in_format("answer", "why"), in_format("why", "answer")]
    exact_cache.set("m", QUESTION, "{}", params[0])
    assert exact_cache.get("m", QUESTION, params[1]) is None
    exact_cache.set("m", QUESTION, "{ }", params[1])
    run("cache", "export", tmp_path / "all.jsonl", "--store", exact_cache.stats().store)
    run("cache", "import", tmp_path / "all.jsonl", "--store", tmp_path / "copy", "--no-embed")
    with askonce.Cache(tmp_path / "copy", lambda: 1_800_000_000, embedder=None) as copy:
        assert [copy.get("m", QUESTION, each).response for each in params] == ["{}", "{ }"]
        assert copy.get("m", QUESTION, params[1]).params == params[1]


@proxy_only
def test_claude_codes_billing_line_is_sent_on_and_is_not_in_the_key(caller, provider):
    def blocks(*texts):
        return [{"type": "text", "text": text} for text in texts]

    assert not caller.ask(api="messages", system=blocks(BILLING.format("a1"), "Be brief.")).hit
    assert "cch=a1" in provider.requests[0].json["system"][0]["text"]
    assert caller.ask(api="messages", system=blocks(BILLING.format("b2"), "Be brief.")).hit
    assert caller.ask(api="messages", system=BILLING.format("c3") + "\nBe brief.").hit
    assert not caller.ask(api="messages", system=BILLING.format("c3") + "\nBe rude.").hit
    relayed = [[{"role": "system", "content": BILLING.format(n) + "\n\nBe brief."}, user(QUESTION)] for n in "12"]
    assert [caller.ask(turns).hit for turns in relayed] == [False, True]


@pytest.mark.both_stores
def test_a_cache_deletes_what_its_wrapped_clients_stored_and_nobody_elses(open_cache, provider):
    def wrapped(key):
        cache = open_cache(embedder=None)
        return cache, askonce.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=key), cache)

    def ask(client, question, **more):
        client.chat.completions.create(**body_of(question=question), extra_headers={"X-Askonce-Tags": "faq"}, **more)

    (cache, ours), (_, theirs) = wrapped(KEY), wrapped("sk-another")
    for client in (ours, theirs):
        ask(client, "What is a parcel?")
        ask(client, "What is a letter?", user="ann")
    assert len(wrapped(KEY)[0].invalidate(tag="faq", dry_run=True)) == 2  # a new run, before any call
    assert len(cache.invalidate(tag="faq")) == 2
    ask(ours.with_options(api_key="sk-third"), "What is a stamp?")
    assert cache.clear() == 1
    assert open_cache(embedder=None, operator=True).stats().entries == 2


@pytest.mark.both_stores
@proxy_only
def test_a_hit_adds_its_requests_tags(caller):
    for tag in ("a", "b", "c", "c"):
        entry = caller.ask(headers={"x-askonce-tags": tag}).headers["x-askonce-entry"]
    assert caller.cache.invalidate(tag="b", dry_run=True) == [entry]
    assert caller.cache.entry(entry).tags == ["a", "b", "c"]
    assert caller.cache.invalidate(tag="c") == [entry]


def test_memoize_reads_a_generator_of_tags_once(exact_cache, unlabelled):
    unlabelled("An answer.")

    @exact_cache.memoize("m", tags=(tag for tag in ["faq"]))
    def ask(prompt):
        return "An answer."

    ask("One?"), ask("Two?")
    exact_cache.get_or_compute("m", "Three?", lambda: "An answer.")
    exact_cache.get_or_compute("m", "Three?", lambda: "Another.", tags=["faq"])
    assert len(exact_cache.invalidate(tag="faq")) == 3
