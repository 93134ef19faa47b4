"""Finding, deleting and correcting many entries, through the library, the command line and every API."""

import json
import re

import pytest
from langchain_core.language_models import FakeListChatModel

from askonce import InvalidInputError
from askonce.integrations.langchain import AskonceCache
from askonce.providers import sse
from tests.dashboard.support import NEW, OLD
from tests.gateway.support import APIS, QUESTION, Caller, body_of, until, user
from tests.providers.samples import ANSWERED, SAMPLES, bare_request

TEXTS = {
    "plain": "Refunds take 30 days.",
    "joined": "A 30-day window for a REFUND.",
    "apart": "Days vary: aisle 30.",
    "longer number": "It lasts 300 days.",
    "chinese": "退款期限是30天。",
    "accents": "El plazo es de catorce días.",
    "plural": "Read our policies on C++.",
}


@pytest.mark.both_stores
def test_words_are_found_as_people_write_them(exact_cache):
    ids = {name: exact_cache.set("m", name, text).id for name, text in TEXTS.items()}
    for words, names in {
        "30 days": ["joined", "plain", "apart"],
        '"30 days"': ["joined", "plain"],
        "refunds?": ["joined", "plain"],
        "退款": ["chinese"],
        "３０天": ["chinese"],
        "DIAS": ["accents"],
        "policy c++": ["plural"],
        "fund": [],
        '"* (': [],
        ids["apart"][:8]: ["apart"],
    }.items():
        assert [each.entry.prompt for each in exact_cache.entries(containing=words)] == names, words
    for bad in (" ", "word " * 65):
        with pytest.raises(InvalidInputError):
            exact_cache.invalidate(containing=bad)


@pytest.mark.both_stores
def test_the_command_line_corrects_one_and_deletes_the_rest(cli, cli_json, put):
    kept, wrong = put("m", "Refunds?", OLD, "--tag", "faq"), put("m", "Returns?", OLD)
    child = put("m", "Draft a mail", "Dear customer", "--derived-from", kept)
    assert cli_json("correct", kept, NEW)["deleted"] == [child]
    assert cli_json("invalidate", "--containing", '"30 days"')["deleted"] == [wrong]
    assert [(each["response"], each["tags"]) for each in cli_json("list")["entries"]] == [(NEW, ["faq"])]
    assert cli_json("check") == cli_json("check") | {"ok": True, "repairs": []}


def test_a_correction_keeps_sources_and_is_not_undone_by_an_older_export(exact_cache, project, cli, tmp_path):
    (project / "policy.md").write_text("one")
    id = exact_cache.set("m", QUESTION, OLD, sources=["policy.md"]).id
    cli("export", tmp_path / "old.jsonl")
    exact_cache.correct(id, NEW)
    cli("import", tmp_path / "old.jsonl", "--no-embed")
    assert exact_cache.get("m", QUESTION).response == NEW
    (project / "policy.md").write_text("another")
    assert exact_cache.get("m", QUESTION) is None


def test_an_answer_in_json_stays_json(exact_cache):
    id = exact_cache.set("m", QUESTION, '{"days": 30}').id
    for bad, cause in (("14 days", "JSON"), (" ", "empty")):
        with pytest.raises(InvalidInputError, match=cause):
            exact_cache.correct(id, bad)


def test_every_api_can_say_another_text_whole_and_as_a_stream():
    for sample in map(SAMPLES.get, ANSWERED):
        api = sample.api
        changed = api.with_text(sample.reply, NEW, lambda: "0" * 32)
        for reply in (changed, api.fold(sse.parse(sse.encode(api.unfold(changed, "stream")))).reply):
            before, after = (api.parse_reply(each, bare_request(api)).choices for each in (sample.reply, reply))
            assert list(after) == [(NEW, "finished", [])] * len(before), api.name


def test_the_proxy_replays_a_correction(serve, provider):
    provider.answer = lambda question: f"Hello Dana Ruiz. {OLD}"
    proxy = serve()
    caller = Caller(proxy.url, proxy.cache)

    def ask(api, stream, name="Dana Ruiz"):
        question = f"I am {name}. {QUESTION} ({api})"
        return caller.ask(question, api, stream, askonce={"variables": {"name": name}})

    for api in APIS:
        ask(api, stream=api != "chat")
    until(lambda: proxy.cache.stats().entries == len(APIS))
    for listed in proxy.cache.entries():
        proxy.cache.correct(listed.entry.id, "Hello {{name}}. " + NEW)
    said = [ask(api, stream, "Ivo Berg") for api in APIS for stream in (False, True)]
    assert {(each.hit, each.text) for each in said} == {(True, f"Hello Ivo Berg. {NEW}")}
    caller.close()


def test_a_correction_puts_nobodys_details_into_a_shared_answer(serve, provider):
    provider.answer = lambda question: f"Hello Ann Lee. {OLD}"
    proxy = serve()
    caller = Caller(proxy.url, proxy.cache)

    def ask(name, order):
        hints = {"shared": True, "variables": {"name": name, "order": order}}
        return caller.ask(f"I am {name}, order {order}. {QUESTION}", user=name, askonce=hints)

    id = ask("Ann Lee", "LB-48213").headers["x-askonce-entry"]
    for bad, cause in {
        "Hello Ann Lee.": "must keep {{name}}",
        "Hello {name}.": "{name} would be served as it is",
        "Hello {{name}}. See {{ order }}.": "are {{name}}, {{order}}",
        "Hello {{name}}. Thanks, Zoe Park.": "must not address 'Zoe'",
        "Hello {{name}}. The Lee family knows.": "one person's name",
        "Hello {{name}}. About parcel 48213:": "one person's order",
    }.items():
        with pytest.raises(InvalidInputError, match=re.escape(cause)):
            proxy.cache.correct(id, f"{bad} {NEW}")
    proxy.cache.correct(id, "Hello {{name}}. Open Settings, then {{order}}. " + NEW)
    assert ask("Bob Ray", "LB-77001").text == f"Hello Bob Ray. Open Settings, then LB-77001. {NEW}"

    provider.answer = lambda question: OLD
    shared, own = (caller.ask(**fields).headers["x-askonce-entry"] for fields in ({}, {"user": "ann"}))
    proxy.cache.correct(own, f"Hi, Ann. {NEW}")
    with pytest.raises(InvalidInputError, match="must not address 'Ann'"):
        proxy.cache.correct(shared, f"Hi, Ann. {NEW}")
    caller.close()


def test_an_answer_that_stays_with_its_asker_says_why(serve, provider, cli):
    provider.answer = lambda question: f"Hello Ms Lee. {OLD}"
    proxy = serve()
    caller = Caller(proxy.url, proxy.cache)
    said = caller.ask(f"I am Ann Lee. {QUESTION}", askonce={"shared": True, "variables": {"name": "Ann Lee"}})
    assert "for this request only, since a variable's value could not be blanked" in said.reason
    assert "could not be blanked" in cli("show", said.headers["x-askonce-entry"]).stdout
    caller.close()


def test_a_conversation_goes_on_from_the_corrected_response(serve, provider):
    provider.answer = lambda question: OLD
    proxy = serve()
    proxy.http.post("/v1/responses", json=body_of("responses", stream=True))
    until(proxy.cache.entries)
    proxy.cache.correct(proxy.cache.entries()[0].entry.id, NEW)
    served = proxy.http.post("/v1/responses", json=body_of("responses")).json()
    proxy.http.post("/v1/responses", json=body_of("responses", [user("Sure?")], previous_response_id=served["id"]))
    sent = json.dumps(provider.requests[-1].json)
    assert NEW in sent and "previous_response_id" not in sent


def test_embeddings_cannot_be_corrected(serve):
    proxy = serve()
    proxy.http.post("/v1/embeddings", json={"model": "e", "input": "a"})
    until(proxy.cache.entries)
    with pytest.raises(InvalidInputError, match="only text for one prompt"):
        proxy.cache.correct(proxy.cache.entries()[0].entry.id, "[1]")


def test_langchain_gets_the_correction(exact_cache):
    model = FakeListChatModel(responses=[OLD], cache=AskonceCache(exact_cache))
    model.invoke(QUESTION)
    exact_cache.correct(exact_cache.entries()[0].entry.id, NEW)
    assert model.invoke(QUESTION).content == NEW
