"""A sheet that a person has vouched for answers every caller of its namespace."""

import csv

import pytest
from anthropic.types import Message
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI, OpenAI
from openai.types import Completion
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import askonce
from askonce.core.errors import InvalidInputError
from askonce.integrations.langchain import AskonceCache
from askonce.rules.evidence import VOUCHED
from tests.gateway.support import KEY, QUESTION, REWORDED, until, user
from tests.sdks.clients import SDKS, ask
from tests.sdks.conftest import only_loopback  # noqa: F401 - a fixture
from tests.support import fake_verifier

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's SDK, of Completions

RESET = "Open the sign-in page, choose the link below the form, and follow the mail."
CANCEL, CANCELLING = "How do I cancel my subscription?", "Go to Billing and choose to cancel the subscription."
FAR, PAUSE = "I want to end my subscription, what should I do?", "How do I pause my subscription?"
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def way():
    return "proxy"


@pytest.fixture
def vouch(run, store, tmp_path):
    def import_rows(*options, rows=((QUESTION, RESET), (CANCEL, CANCELLING)), status=0):
        with (path := tmp_path / "faq.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("question", "answer"), *rows])
        return run(store, "import", path, "--vouched", *options, status=status)

    return import_rows


@pytest.fixture
def desk(vouch, connect):
    """A caller of a proxy that has the sheet, and a verifier that passes all but "pause" for "cancel"."""
    vouch()
    caller = connect(models=True)
    fake_verifier(caller.cache, unlike=[(CANCEL, PAUSE)])
    caller.cache.check()
    return caller


async def test_every_sdk_gets_a_row_whole_and_streamed(vouch, serve, provider):
    vouch()
    upstreams = {api: f"{api}:{provider.url}" for api in ("anthropic", "gemini", "ollama", "azure")}
    proxy = serve(upstreams=upstreams | {"openai": f"openai:{provider.url}/v1"})
    provider.digests["mine:latest"] = "a" * 64
    for name, sdk in SDKS.items():
        through = f"{proxy.url}/u/{sdk.api}" if sdk.proxied else provider.url + sdk.suffix
        client = sdk.make(through, False) if sdk.proxied else askonce.wrap(sdk.make(through, False), proxy.cache)
        assert [await ask(sdk, client, "mine", QUESTION, stream) for stream in (False, True)] == [RESET] * 2, name
    for name, shape in {
        "chat": ChatCompletion,
        "completions": Completion,
        "responses": Response,
        "messages": Message,
    }.items():
        client = SDKS[name].make(f"{proxy.url}/u/{SDKS[name].api}", False)
        assert shape.model_validate(SDKS[name].call(client, "mine", QUESTION, False).to_dict()).model == "mine"
    assert not provider.requests


@pytest.mark.both_stores
def test_rewordings_hit_for_any_caller_and_are_never_audited(desk, provider):
    system = {"role": "system", "content": "You are the help desk of Acme. Be friendly."}
    for number in range(6):
        said = desk.ask([system, user(FAR)], key=f"{KEY}{number}", stream=number % 2, temperature=1, user="ines")
        assert (said.text, "vouched" in said.reason) == (CANCELLING, True)
    assert [desk.ask(REWORDED, "messages", temperature=1).text for _ in range(2)] == [RESET] * 2
    assert not provider.requests
    assert not desk.ask(PAUSE).hit
    assert not desk.ask(FAR, headers={"x-askonce-threshold": "0.9"}).hit
    assert not desk.ask(QUESTION, headers={"x-askonce-namespace": "other"}).hit
    assert not desk.ask(FAR, key="another", headers={"x-askonce-profile": "strict"}).hit
    for profile in ("exact", "strict"):
        assert desk.ask(CANCEL, headers={"x-askonce-profile": profile}).text == CANCELLING


def test_a_question_between_two_rows_gets_neither(vouch, desk):
    assert desk.ask(FAR).hit
    vouch(rows=[("How do I terminate my subscription?", "Write to our sales team, and they will do it.")])
    desk.cache.check()
    assert not desk.ask(FAR).hit


def test_a_row_answers_only_a_plain_question(desk):
    earlier = [user("I use the Android app on my work phone."), {"role": "assistant", "content": "Noted: Android."}]
    task = {"role": "system", "content": "Translate the user's text into German."}
    refused = {
        "history": desk.ask([*earlier, user(QUESTION)]),
        "task": desk.ask([task, user(QUESTION)]),
        "image": desk.ask([user([IMAGE, {"type": "text", "text": QUESTION}])]),
        "prefill": desk.ask([user(QUESTION), {"role": "assistant", "content": "First,"}], "messages"),
        "format": desk.ask(QUESTION, "responses", text={"format": {"type": "json_object"}}),
        "forced tool": desk.ask(QUESTION, tools=TOOLS, tool_choice="required"),
        "tools": desk.ask(REWORDED, tools=TOOLS),
        "several": desk.ask(QUESTION, n=2),
        "no-cache": desk.ask(QUESTION, headers={"cache-control": "no-cache"}),
    }
    assert [name for name, said in refused.items() if said.text == RESET] == []
    assert desk.ask(QUESTION.lower(), tools=TOOLS, tool_choice="auto").text == RESET
    assert desk.ask([user("Hi!"), {"role": "assistant", "content": "Hello! How can I help?"}, user(QUESTION)]).hit
    assert desk.ask(QUESTION).text == RESET  # and not what no-cache has stored


@pytest.mark.both_stores
def test_a_row_outranks_an_older_answer_and_follows_each_change(vouch, connect, run, store):
    caller = connect(models=True)
    fake_verifier(caller.cache)
    own = {
        text: caller.ask(text).text for text in (REWORDED, "Do you ship to Norway?") * 3
    }  # repeats take a quicker path
    vouch()
    caller.cache.check()
    until(lambda: caller.ask(REWORDED).text == RESET)  # a server asks PostgreSQL for a first sheet once a second
    assert caller.ask("Do you ship to Norway?").text == own["Do you ship to Norway?"]
    run(store, "correct", caller.ask(QUESTION).headers["x-askonce-entry"], "Call us, and we will send a link.")
    assert caller.ask(QUESTION, stream=True).text == "Call us, and we will send a link."
    vouch()
    assert caller.ask(QUESTION).text == RESET
    run(store, "invalidate", "--tag", VOUCHED)
    assert (caller.ask(REWORDED).text, caller.ask(CANCEL).hit) == (own[REWORDED], False)


@pytest.mark.both_stores
def test_a_caller_cannot_change_a_row_for_others(desk, open_cache):
    library = fake_verifier(open_cache())
    assert desk.ask(QUESTION, headers={"x-askonce-tags": "mine"}).hit
    assert not desk.ask("Do you ship to Norway?", headers={"x-askonce-tags": VOUCHED}).hit
    assert not desk.ask("Do you ship to Norway?", key="another").hit
    row = library.lookup("any", QUESTION).entry
    assert (library.stats().exact_hits, desk.cache.entries(tag="mine")) == (1, [])
    library.set("*", QUESTION, "Ask a friend, who may know it.", tags=[VOUCHED])
    with pytest.raises(InvalidInputError, match="no entry"):
        library.correct(row.id, "Ask a friend.")
    assert library.invalidate(row.id) == []
    library.clear()
    for prompt in (QUESTION, REWORDED):
        library.reject(row.id, prompt)
        assert (library.lookup("any", prompt).hit, desk.ask(prompt).text) == (False, RESET)
    desk.cache.reject(row.id, REWORDED)
    assert not desk.ask(REWORDED).hit


def test_a_models_own_row_comes_first_and_answers_no_other(vouch, exact_cache, clock):
    vouch(rows=[(QUESTION, RESET)])
    vouch("--model", "big", rows=[(QUESTION, "Just ask me."), (CANCEL, CANCELLING)])
    clock.advance(10**8)
    found = [exact_cache.lookup(model, text).response for model in ("big", "small") for text in (QUESTION, CANCEL)]
    assert found == ["Just ask me.", CANCELLING, RESET, None]
    assert not exact_cache.lookup("big", QUESTION, {"messages": [user("I use Android.")]}).hit
    assert "takes no --params" in vouch("--params", '{"a": 1}', status=2).output


@pytest.mark.both_stores
def test_rows_survive_an_export_that_needs_no_secret(vouch, run, store, tmp_path):
    vouch()
    path = tmp_path / "all.jsonl"
    assert "secret" not in run(store, "export", path).output
    run(tmp_path / "copy", "import", path)
    with askonce.Cache(tmp_path / "copy", embedder=None) as copy:
        assert copy.lookup("any", QUESTION).response == RESET


def test_langchain_gets_a_row(vouch, exact_cache, provider, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    vouch()
    given = {"model": "mine", "base_url": f"{provider.url}/v1", "api_key": KEY, "cache": AskonceCache(exact_cache)}
    chat = ChatOpenAI(**given)
    assert chat.invoke([SystemMessage("You are Acme's help desk."), QUESTION]).content == RESET
    assert (OpenAI(**given).invoke(QUESTION), provider.requests) == (RESET, [])
    assert chat.bind_tools(TOOLS, tool_choice="find").invoke(QUESTION).content != RESET
