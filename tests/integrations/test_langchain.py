"""Real LangChain models in front of the stand-in provider."""

import asyncio
import json
import re
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import httpx2
import ollama
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import BaseCache
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import (
    LLM,
    FakeListChatModel,
    FakeListLLM,
    FakeMessagesListChatModel,
    GenericFakeChatModel,
    SimpleChatModel,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import Generation
from langchain_openai import ChatOpenAI, OpenAI
from pydantic import BaseModel, Field, create_model

from askonce import AsyncCache
from askonce.core.errors import AskonceError, InvalidInputError
from askonce.integrations.langchain import AskonceCache
from demo.provider import Provider
from tests.gateway.support import Proxy

QUESTION, REWORDED = "How do I reset my password?", "How can I reset my password?"
TOOL = {"name": "find", "description": "Find a page.", "parameters": {"type": "object", "properties": {}}}
SECRET = "sk-never-on-disk"


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    yield
    set_llm_cache(None)


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def by_meaning(cache):
    set_llm_cache(AskonceCache(cache))
    return cache


@pytest.fixture
def exactly(exact_cache):
    set_llm_cache(AskonceCache(exact_cache))
    return exact_cache


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def model(api, provider):
    def make(**settings):
        settings = {"api_key": SECRET, "max_retries": 0} | settings
        if api == "messages":
            return ChatAnthropic(model="claude-test", base_url=provider.url, **settings)
        return ChatOpenAI(
            model="gpt-test", base_url=f"{provider.url}/v1", use_responses_api=api == "responses", **settings
        )

    return make


def reply_with(provider, api, how):
    """Turns the provider's next reply into a tool call, a cut answer or a refusal."""

    def edit(body):
        reply, call = json.loads(body), {"name": "find", "arguments": '{"page": "reset"}'}
        if api == "chat":
            choice = reply["choices"][0]
            choice["finish_reason"] = {"call": "tool_calls", "cut": "length", "refusal": "content_filter"}[how]
            if how == "call":
                choice["message"]["tool_calls"] = [{"id": "call_1", "type": "function", "function": call}]
        elif api == "messages":
            reply["stop_reason"] = {"call": "tool_use", "cut": "max_tokens", "refusal": "refusal"}[how]
            if how == "call":
                reply["content"].append({"type": "tool_use", "id": "call_1", "name": "find", "input": {"page": "a"}})
        elif how == "call":
            reply["output"].append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **call})
        else:
            reason = {"cut": "max_output_tokens", "refusal": "content_filter"}[how]
            reply |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return json.dumps(reply).encode()

    provider.script(edit=edit)


def after_tool(result, question=QUESTION):
    call = AIMessage("", tool_calls=[{"id": "call_1", "name": "find", "args": {}}])
    return [HumanMessage(question), call, ToolMessage(result, tool_call_id="call_1")]


@pytest.mark.parametrize("is_async", [False, True])
async def test_only_the_last_user_text_may_differ(by_meaning, model, provider, is_async):
    async def hits(llm, messages):
        before = len(provider.requests)
        answer = await llm.ainvoke(messages) if is_async else llm.invoke(messages)
        assert answer.text.startswith("This is answer")
        return len(provider.requests) == before

    llm = model()
    assert [await hits(llm, text) for text in (QUESTION, QUESTION, REWORDED)] == [False, True, True]
    assert not await hits(llm, "How do I delete my account?")
    assert not await hits(model(max_tokens=77), QUESTION)
    assert not await hits(llm.bind_tools([TOOL]), QUESTION)
    assert not await hits(llm, [SystemMessage("Be brief."), QUESTION])
    assert not await hits(llm, ["I use Linux.", AIMessage("Noted."), QUESTION])
    assert not await hits(llm, ["I use Windows.", AIMessage("Noted."), QUESTION])
    assert await hits(llm, ["I use Linux.", AIMessage("Noted."), REWORDED])
    assert [await hits(llm, after_tool(result)) for result in ("one", "one", "two")] == [False, True, False]
    assert not await hits(llm, after_tool("one", REWORDED))
    verbatim = SystemMessage("Translate the text into French.")
    assert [await hits(llm, [verbatim, text]) for text in (QUESTION, QUESTION, REWORDED)] == [False, True, False]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_chat_built_on_replayed_answers_hits_on_both_turns(exactly, model, provider, streaming):
    def chat(run):
        llm, opening = model(streaming=streaming), HumanMessage(QUESTION, id=run)
        first = llm.invoke([opening])
        first.response_metadata["run"] = run
        return first.text, llm.invoke([opening, first, "And my user name?"]).text

    assert chat("one") == chat("two")
    assert len(provider.requests) == 2


@pytest.mark.parametrize("how", ["call", "cut"])
def test_tool_calls_and_cut_answers_come_back_whole_and_only_exactly(by_meaning, model, provider, api, how):
    llm = model(max_tokens=5).bind_tools([TOOL])
    reply_with(provider, api, how)
    first, again = llm.invoke(QUESTION), llm.invoke(QUESTION)
    assert len(provider.requests) == 1
    assert bool(again.tool_calls) == (how == "call")
    assert again.model_dump(exclude={"id", "usage_metadata"}) == first.model_dump(exclude={"id", "usage_metadata"})
    assert again.usage_metadata.items() >= first.usage_metadata.items()
    llm.invoke(REWORDED)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("api", ["chat"])
def test_a_hit_by_meaning_carries_only_the_answer(by_meaning, model, provider):
    def edit(body):
        reply = json.loads(body)
        said = reply["choices"][0]["message"]
        said["content"] = [{"type": "thinking", "thinking": "theirs"}, {"type": "text", "text": said["content"]}]
        return json.dumps(reply).encode()

    provider.script(edit=edit)
    with warnings.catch_warnings(action="ignore"):  # the SDK expects no parts
        _, exact, reworded = (model().invoke(question) for question in (QUESTION, QUESTION, REWORDED))
    assert ("theirs" in repr(exact), "theirs" in repr(reworded), reworded.text) == (True, False, exact.text)
    assert (reworded.response_metadata["finish_reason"], len(provider.requests)) == ("stop", 1)


def test_what_is_never_stored(exactly, model, provider, api):
    llm = model()
    reply_with(provider, api, "refusal")
    llm.invoke(QUESTION)
    llm.invoke("What time is it?")
    llm.invoke("Give me a random number")
    llm.invoke(QUESTION, tools=[{"type": "web_search_20250305", "name": "web_search"}])
    provider.answer = lambda question: " "
    llm.invoke(QUESTION)
    assert (len(provider.requests), exactly.entries()) == (5, [])


@pytest.mark.parametrize("api", ["chat"])
def test_a_stream_that_broke_off_is_not_stored(exactly, model, provider):
    provider.script(stop_after=3)
    assert model(streaming=True).invoke(QUESTION).text == "This is"
    assert exactly.entries() == []


@pytest.mark.parametrize("api", ["chat"])
def test_several_generations_are_exact_only(by_meaning, model, provider):
    llm = model(n=2)
    for text in (QUESTION, QUESTION, REWORDED):
        assert len(llm.generate([[HumanMessage(text)]]).generations[0]) == 2
    assert len(provider.requests) == 2


@pytest.mark.parametrize("api", ["chat"])
def test_two_schema_classes_of_one_name_share_no_answer(exactly, model, provider):
    for field in ("count", "total"):
        provider.answer = lambda question, field=field: json.dumps({field: 3})
        llm = model().with_structured_output(create_model("Steps", **{field: (int, ...)}))
        assert llm.invoke(QUESTION).model_dump() == {field: 3}


@pytest.mark.parametrize("api", ["chat"])
def test_structured_output(exactly, model, provider):
    class Steps(BaseModel):
        count: int

    provider.answer = lambda question: '{"count": 3}'
    llm = model().with_structured_output(Steps.model_json_schema())
    assert llm.invoke(QUESTION) == llm.invoke(QUESTION) == {"count": 3}
    assert len(provider.requests) == 1


async def test_a_plain_text_model_with_an_async_cache(store):
    async with AsyncCache(store) as cache:
        llm = FakeListLLM(responses=["one", "two", "three"], cache=AskonceCache(cache))
        assert [llm.invoke(QUESTION), await llm.ainvoke(QUESTION), await llm.ainvoke(REWORDED)] == ["one"] * 3
        assert [llm.invoke('[{"lc": 1}]'), llm.invoke('[{"lc": 1}]')] == ["two", "two"]


def test_a_model_that_hides_its_settings_is_not_cached(exactly):
    answers = [GenericFakeChatModel(messages=iter([text])).invoke(QUESTION).text for text in ("one", "two")]
    assert answers == ["one", "two"]


class Local(SimpleChatModel):
    """Like ChatOllama, it reports none of its settings."""

    model: str
    temperature: float | None = None
    num_ctx: int | None = None
    client: Any

    @property
    def _llm_type(self):
        return "local"

    def _call(self, messages, stop=None, run_manager=None, **options):
        return self.client.chat(self.model, [{"role": "user", "content": messages[-1].text}]).message.content


@pytest.mark.parametrize("bound", [{}, {"format": "json"}], ids=str)
def test_a_model_that_reports_no_settings_is_read_itself(exactly, provider, bound, caplog):
    def ask(url=provider.url, headers=None, **settings):
        return Local(client=ollama.Client(url, headers=headers), **settings).bind(**bound).invoke(QUESTION).text

    provider.answer = lambda question: json.dumps({"number": len(provider.requests)})
    llama = {"model": "llama3"}
    others = [{"num_ctx": 9}, {"headers": {"authorization": "Bearer b"}}, {"url": f"{provider.url}/v1"}]
    variants = [llama, {"model": "qwen3"}, *(llama | each for each in others)]
    first, again = ([ask(**each) for each in variants] for _ in range(2))
    assert (first, len(set(first)), caplog.text) == (again, 5, "")


@pytest.mark.parametrize("is_async", [False, True])
async def test_each_api_key_has_its_own_answers(exactly, model, is_async, caplog):
    async def ask(key):
        llm = model(api_key=key)
        return (await llm.ainvoke(QUESTION) if is_async else llm.invoke(QUESTION)).text

    assert [await ask(key) for key in ("sk-ann", "sk-ben", "sk-ann")] == [f"This is answer {n}." for n in (1, 2, 1)]
    assert caplog.text == ""


def test_a_models_headers_count_as_at_the_proxy(exactly, model):
    sent = [{"X-Request-Id": "1"}, {"X-Request-Id": "2"}, {"X-User-Id": "ann"}, {"X-User-Id": "ben"}]
    said = [model(default_headers=each).invoke(QUESTION).text for each in sent]
    assert said == [f"This is answer {n}." for n in (1, 1, 2, 3)]


def test_share_credentials_lets_two_keys_share(open_cache, model, provider):
    cache = AskonceCache(open_cache(embedder=None, share_credentials=True))
    assert model(api_key="sk-ann", cache=cache).invoke(QUESTION).text == model(cache=cache).invoke(QUESTION).text


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's SDK, of Completions
def test_a_plain_text_models_address_and_a_given_clients_key_count(exactly, provider):
    def ask(url, key):
        client = openai.OpenAI(base_url=url, api_key=key).completions
        return OpenAI(model="m", temperature=0, api_key=SECRET, base_url=provider.url, client=client).invoke(QUESTION)

    with Provider(lambda question: "From the other server.") as other:
        asked = [(provider.url, "a"), (provider.url, "b"), (other.url, "a"), (provider.url, "a")]
        said = [ask(f"{url}/v1", key) for url, key in asked]
    assert said == ["This is answer 1.", "This is answer 2.", "From the other server.", "This is answer 1."]


@pytest.mark.parametrize("api", ["chat"])
def test_a_copy_with_another_setting_shares_nothing(exactly, model):
    llm = model()
    assert llm.invoke(QUESTION).text != llm.model_copy(update={"model_name": "other"}).invoke(QUESTION).text


def test_a_client_that_cannot_be_read_stands_for_itself(exactly, provider, caplog):
    class Closed:
        def __init__(self):
            self.chat = ollama.Client(provider.url).chat

    ann, ben = (Local(model="llama3", client=Closed()) for _ in range(2))
    assert [each.invoke(QUESTION).text for each in (ann, ben, ann)] == [f"This is answer {n}." for n in (1, 2, 1)]
    assert caplog.text.count("cannot read client") == 1


@pytest.mark.parametrize("api", ["chat"])
def test_a_key_that_a_function_gives_is_not_cached(exactly, model, provider, caplog):
    llm = model(api_key=lambda: f"sk-{len(provider.requests)}")
    assert llm.invoke(QUESTION).text != llm.invoke(QUESTION).text
    assert caplog.text.count("its openai_api_key is a function") == 1


@pytest.mark.parametrize("api", ["chat"])
async def test_nothing_is_stored_for_a_model_that_cannot_be_found(exact_cache, model, caplog):
    inner = AskonceCache(exact_cache)

    class InAThread(BaseCache):
        lookup, update, clear = inner.lookup, inner.update, inner.clear

    class InATask(InAThread):
        async def aupdate(self, *call):
            await asyncio.create_task(inner.aupdate(*call))

    for wrapper in (InAThread, InATask):
        await model(api_key="sk-ann", cache=wrapper()).ainvoke(QUESTION)
    assert (exact_cache.entries(), caplog.text.count("alookup and aupdate")) == ([], 1)


class Tenant(LLM):
    tenant_id: int = 0
    docs: list = Field(default_factory=list)
    calls: int = 0
    asked: list = Field(default_factory=list)
    _llm_type = property(lambda self: "tenant")
    _identifying_params = property(lambda self: {"model": "x"})

    def _call(self, prompt, stop=None, run_manager=None, **options):
        self.calls += 1
        self.asked.append(prompt)
        return f"For {self.tenant_id}, {self.docs}."


def test_every_field_separates_but_for_a_models_own_count_and_log(exactly):
    llm = Tenant(tenant_id=1, docs=["a"])
    assert (llm.invoke(QUESTION), llm.invoke(QUESTION), llm.calls) == ("For 1, ['a'].", "For 1, ['a'].", 1)
    llm.tenant_id = 2
    assert llm.invoke(QUESTION) == "For 2, ['a']."
    llm.docs[0] = "b"
    assert llm.invoke(QUESTION) == "For 2, ['b']."


def test_an_answer_is_not_stored_under_the_state_that_its_call_left(exactly):
    class Forgetful(Tenant):
        def _call(self, prompt, stop=None, run_manager=None, **options):
            return f"From {self.docs.pop() if self.docs else 'nothing'}."

    llm = Forgetful(docs=["a secret"])
    assert [llm.invoke(QUESTION), llm.invoke(QUESTION)] == ["From a secret.", "From nothing."]


def test_langchains_fake_models_hit_on_a_repeat(exactly):
    texts = ["one", "two", "three"]
    listed = FakeMessagesListChatModel(responses=list(map(AIMessage, texts)))
    for llm in (FakeListChatModel(responses=texts), GenericFakeChatModel(messages=iter(texts)), listed):
        assert [llm.invoke(each).text for each in (QUESTION, REWORDED, QUESTION)] == ["one", "two", "one"], llm


@pytest.mark.parametrize("llm_string", ["Any text.", "[('temperature', 1)]"])
async def test_update_and_lookup_work_without_a_model(exact_cache, llm_string):
    cache = AskonceCache(exact_cache)
    assert cache.lookup(QUESTION, llm_string) is None
    for given in ([Generation(text="one", generation_info={"a": 1})], [Generation(text="two"), Generation(text="2")]):
        await cache.aupdate(QUESTION, llm_string, given)
        assert cache.lookup(QUESTION, llm_string) == await cache.alookup(QUESTION, llm_string) == given
    assert cache.lookup(QUESTION, "Another.") is None


def test_a_model_is_served_what_the_program_stored_for_it(exact_cache):
    llm = FakeListLLM(responses=["asked"], cache=AskonceCache(exact_cache))
    reported = {"responses": ["asked"], "_type": "fake-list", "stop": None}
    llm.cache.update(QUESTION, str(sorted(reported.items())), [Generation(text="warmed")])
    assert llm.invoke(QUESTION) == "warmed"


@pytest.mark.parametrize("api", ["chat"])
async def test_replay_never_reaches_the_provider(store, model, provider):
    recording = AskonceCache(store=store, mode="record")
    recorded = model(cache=recording).invoke(QUESTION).text
    recording.close()
    llm = model(cache=AskonceCache(store=store, mode="replay"))
    assert llm.invoke(QUESTION).text == recorded
    for question in ("What is a parcel?", "What time is it?"):
        with pytest.raises(AskonceError, match="record mode"):
            await llm.ainvoke(question)
    llm.cache.close()
    assert len(provider.requests) == 1


def test_a_models_repeats_hit_through_the_server_too(exact_cache, open_cache, api, model, provider):
    upstreams = {"openai_upstream": f"{provider.url}/v1", "anthropic_upstream": provider.url}
    proxy = Proxy(open_cache(embedder=None, **upstreams))
    provider.url = proxy.url
    try:
        said = [model(streaming=streaming, timeout=9 + streaming).invoke(QUESTION).text for streaming in (False, True)]
    finally:
        proxy.close()
    assert said == ["This is answer 1."] * 2


@pytest.mark.parametrize("api", ["chat"])
async def test_five_samples_are_five_answers_and_free_the_next_time(exact_cache, model, provider):
    def new_run():
        return model(temperature=1, cache=AskonceCache(exact_cache))

    llm = new_run()
    provider.script(500)
    with pytest.raises(openai.APIStatusError):
        llm.invoke(QUESTION)
    first = [llm.invoke(QUESTION), *llm.batch([QUESTION] * 2), *await llm.abatch([QUESTION] * 2)]
    again = new_run().batch([QUESTION] * 5)
    assert len({each.text for each in first}) == 5
    assert ({each.text for each in again}, len(provider.requests)) == ({each.text for each in first}, 6)
    assert len({model(temperature=1, seed=7, cache=llm.cache).invoke(QUESTION).text for _ in range(2)}) == 1


def test_a_temperature_that_is_not_reported_asks_for_variety_too(exactly, provider):
    llm = Local(model="llama3", temperature=0.8, client=ollama.Client(provider.url))
    assert llm.invoke(QUESTION).text != llm.invoke(QUESTION).text


def test_no_credential_is_stored(exactly, model, store):
    model(default_headers={"x-gateway-key": SECRET}).invoke(QUESTION)
    on_disk = b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    assert QUESTION.encode() in on_disk
    assert SECRET.encode() not in on_disk


@pytest.mark.parametrize("api", ["chat"])
def test_a_stale_answer_is_replaced(exactly, model, clock):
    model().invoke(QUESTION)
    clock.advance(exactly.entries()[0].entry.ttl + 1)
    assert [model().invoke(QUESTION).text for _ in range(2)] == ["This is answer 2."] * 2


@pytest.mark.parametrize("api", ["chat"])
async def test_a_cache_fault_does_not_fail_the_call(store, model, caplog):
    broken = AskonceCache(store=store, embedder=None)
    broken.close()
    llm = model(cache=broken)
    assert [llm.invoke(QUESTION).text, (await llm.ainvoke(QUESTION)).text] == ["This is answer 1.", "This is answer 2."]
    assert "failed and was bypassed" in caplog.text


@pytest.mark.parametrize("api", ["chat"])
async def test_clear_leaves_other_entries(exactly, model):
    exactly.set("gpt-test", QUESTION, "mine", tags=["langchain"])
    model().invoke(QUESTION)
    assert len(exactly.entries()) == 2
    await AskonceCache(exactly).aclear()
    assert [listed.entry.response for listed in exactly.entries()] == ["mine"]


def test_bad_arguments_name_the_cause(exact_cache):
    with pytest.raises(InvalidInputError, match="not both"):
        AskonceCache(exact_cache, namespace="other")
    with pytest.raises(InvalidInputError, match="store="):
        AskonceCache("folder")


def test_a_missing_extra_gives_the_install_command():
    code = "import sys; sys.modules['langchain_core'] = None; import askonce.integrations.langchain"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[langchain]"' in result.stderr


def test_the_manual_example(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, f"{provider.url}/v1")
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text().partition("\n## LangChain")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    names["cache"].close()
    assert len(provider.requests) == 1


class Effort(BaseModel):
    level: int = Field(repr=False)


@pytest.mark.parametrize("api", ["chat"])
@pytest.mark.parametrize(
    "call",
    [
        lambda model, n: model(model_kwargs={"response_format": create_model("Steps", a=(int, n))}).invoke(QUESTION),
        lambda model, n: model(extra_body={"effort": Effort(level=n)}).invoke(QUESTION),
        lambda model, n: model().invoke(QUESTION, extra_body={"effort": Effort(level=n)}),
        lambda model, n: model().invoke([HumanMessage([{"type": "text", "text": QUESTION, "x": Effort(level=n)}])]),
    ],
    ids=["model_kwargs", "a model's setting", "a call's option", "a message's part"],
)
def test_objects_that_print_alike_share_no_answer(exactly, model, provider, call):
    provider.answer = lambda question: '{"a": 3}'
    call(model, 1)
    call(model, 2)
    assert (len(provider.requests), exactly.entries()) == (2, [])


@pytest.mark.parametrize("api", ["chat"])
def test_objects_that_are_never_sent_do_not_stop_caching(exactly, model, provider):
    *before, result = after_tool("one")
    for _ in range(2):
        model(timeout=httpx2.Timeout(5)).invoke([*before, result.model_copy(update={"artifact": object()})])
    assert len(provider.requests) == 1
