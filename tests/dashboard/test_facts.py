"""Changing a fact: finding it in all that can be served, reading it as it was stored, and correcting it."""

import json
import re

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

from askonce import InvalidInputError
from askonce.engine import writes
from askonce.integrations.langchain import AskonceCache
from askonce.store.records import Answer, EntryOptions
from tests.dashboard.support import NEW, OLD
from tests.dashboard.test_browser import click, search, shows
from tests.gateway.support import PATHS, QUESTION, body_of, stored_bytes, until

SCHEMA = {
    "type": "object",
    "properties": {"days": {"type": "integer"}, "plan": {"enum": ["free", "paid"]}},
    "required": ["days"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "policy", "schema": SCHEMA}}
PLAIN = "See the policy page."


def chat_reply(*messages, **members):
    choices = [
        {"index": index, "message": {"role": "assistant", **each}, "finish_reason": "stop"}
        for index, each in enumerate(messages)
    ]
    usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
    return [json.dumps({"id": "c", "model": "stand-in", "choices": choices, "usage": usage, **members}).encode()]


def chat_stream(member):
    deltas = [{"role": "assistant"}, *({member: OLD[at : at + 3]} for at in range(0, len(OLD), 3)), {"content": PLAIN}]
    choices = [*({"delta": each} for each in deltas), {"delta": {}, "finish_reason": "stop"}]
    lines = [json.dumps({"id": "c", "model": "stand-in", "choices": [{"index": 0, **each}]}) for each in choices]
    return [f"data: {line}\n\n".encode() for line in (*lines, "[DONE]")]


def save(page, text):
    page.get_by_label("Corrected answer").fill(text)
    click(page, "Save")


def test_a_fact_is_found_in_choices_thinking_and_other_words_and_changed_in_one_place(site, page):
    site.provider.script(
        chunks=chat_reply({"content": PLAIN, "reasoning_content": "Recall: 30 days."}, {"content": OLD})
    )
    site.ask(QUESTION, n=2)
    for question, answer in (("What is the window?", "It is 30 days."), ("How long is it?", "It is thirty days.")):
        site.provider.answer = lambda _, answer=answer: answer
        site.ask(question)
    site.open("entries", text="30 days")
    expect(page.locator(".by-words .entry")).to_contain_text(["It is 30 days.", "in choice 2"])
    expect(page.locator(".by-meaning .entry")).to_contain_text(["thirty days"])
    page.get_by_text(QUESTION).click()
    shows(page, re.compile(f"choice 2{OLD}.*thinkingRecall: 30 days"))
    click(page, "Correct the answer")
    save(page, NEW)
    expect(page.get_by_role("status")).to_have_text("Corrected.")
    headers = {"x-askonce-namespace": site.namespace}
    served = site.proxy.http.post(PATHS["chat"], json=body_of(n=2), headers=headers).json()["choices"]
    assert [each["message"] for each in served] == [{"role": "assistant", "content": NEW}] * 2
    site.open("entries", text="30 days")
    click(page, "Select all 1 by words")
    page.locator(".choice", has_text="thirty days").get_by_label("Select").check()
    click(page, "Delete…")
    click(page, "Delete 2 entries")
    expect(page.get_by_role("status")).to_have_text("Deleted 2 entries.")
    assert [each.entry.response for each in site.cache.entries(namespace=site.namespace)] == [NEW]


def test_text_is_shown_as_stored_and_a_correction_must_fit_the_schema(site, page):
    said = "In Łódź, 10² + 2⁵ is ﬁne: كَتَبَ, שָׁלוֹם."
    site.provider.answer = lambda question: said if question == "Is ½ enough?" else '{"days": 30}'
    site.ask("Is ½ enough?")
    id = site.ask(QUESTION, response_format=FORMAT).headers["x-askonce-entry"]
    site.open("entries")
    expect(page.locator(".entry").last).to_contain_text(f"Is ½ enough?{said}")
    search(page, "lodz كتب שלום")
    expect(page.locator(".by-words mark")).to_have_text(["Łódź", "كَتَبَ", "שָׁלוֹם"])
    expect(page.locator(".by-words .passage")).to_have_text(said)
    site.open(f"entries/{id}")
    click(page, "Correct the answer")
    save(page, '{"days": "14"}')
    shows(page, "breaks its schema at $.days: '14' is not of type 'integer'")
    save(page, '{"days": 14, "plan": "paid"}')
    expect(page.get_by_role("status")).to_have_text("Corrected.")
    assert site.ask(QUESTION, response_format=FORMAT).text == '{"days": 14, "plan": "paid"}'


def test_marks_and_strokes_are_overlooked_both_ways_and_spelling_is_not(exact_cache):
    alike = {"Søren": "soren", "Đà Nẵng": "da nang", "ħamsa": "hamsa", "Iğdır": "igdir", "Straße": "STRASSE"}
    alike |= {"ΟΔΌΣ": "οδος", "ғалым": "галым", "ٱلْكِتَـاب": "الكتاب", "٤٥": "45", "re\u00adfund": "refund", "CO₂": "co2"}
    for number, pair in enumerate(alike.items()):
        for text in pair:
            exact_cache.set(str(number), text, ".")
        for text in pair:
            assert {each.entry.prompt for each in exact_cache.entries(containing=text)} == set(pair)
    for stored, asked in (("10²", "102"), ("काम", "कम"), ("バス", "パス")):
        exact_cache.set("m", stored, ".")
        assert exact_cache.entries(containing=stored) and not exact_cache.entries(containing=asked)
    with pytest.raises(InvalidInputError, match="only marks"):
        exact_cache.invalidate(containing="\u064e")


def test_whatever_a_reply_holds_is_found_and_goes_with_a_correction(serve, provider):
    blocks = [{"type": "thinking", "thinking": OLD, "signature": "c2ln"}, {"type": "text", "text": PLAIN}]
    message = {"id": "m", "type": "message", "role": "assistant", "content": blocks, "stop_reason": "end_turn"}
    calls = [
        ("chat", {"stream": True}, chat_stream("reasoning_content")),
        ("chat", {"stream": True}, chat_stream("unheard_of")),
        ("chat", {}, chat_reply({"content": PLAIN}, notes=[OLD])),
        ("messages", {}, [json.dumps(message | {"usage": {"input_tokens": 9, "output_tokens": 9}}).encode()]),
    ]
    proxy = serve()

    def ask(number, api, fields):
        return proxy.http.post(PATHS[api], json=body_of(api, f"{QUESTION} {number}", **fields)).text

    for number, (api, fields, chunks) in enumerate(calls):
        provider.script(chunks=chunks)
        ask(number, api, fields)
    until(lambda: proxy.cache.stats().entries == len(calls))
    assert not any(proxy.cache.entries(containing=word) for word in ("assistant", "stop", "c2ln"))
    ids = proxy.cache.invalidate(containing='"30 days"', dry_run=True)
    assert len(ids) == len(calls)
    for id in ids:
        proxy.cache.correct(id, NEW)
    assert not proxy.cache.entries(containing="30 days")
    served = [ask(number, api, fields) for number, (api, fields, _) in enumerate(calls)]
    assert all(NEW in each and "30 days" not in each and "unheard_of" not in each for each in served)


def test_langchains_thinking_is_found_and_goes(exact_cache, cli):
    reply = AIMessage(PLAIN, additional_kwargs={"reasoning_content": OLD}, response_metadata={"thinking": OLD})
    GenericFakeChatModel(messages=iter([reply]), cache=AskonceCache(exact_cache)).invoke(QUESTION)
    [found] = exact_cache.entries(containing="30 days")
    assert f"Also served, thinking:\n{OLD}" in cli("show", found.entry.id).output
    exact_cache.correct(found.entry.id, NEW)
    assert not exact_cache.entries(containing="30 days")


def test_the_schema_of_each_api_binds_a_correction(serve, provider):
    provider.answer = lambda question: '{"days": 30}'
    proxy = serve(
        upstreams={"g": f"gemini:{provider.url}"}, openai_upstream=f"{provider.url}/v1", anthropic_upstream=provider.url
    )
    format = {"format": {"type": "json_schema", "name": "policy", "schema": SCHEMA}}
    proxy.http.post(PATHS["responses"], json=body_of("responses", text=format))
    proxy.http.post(PATHS["messages"], json=body_of("messages", output_config=format, stream=True))
    typed = {"days": {"type": "INTEGER"}, "plan": {"type": "STRING", "enum": ["free", "paid"]}}
    config = {"responseSchema": {"type": "OBJECT", "properties": typed, "required": ["days"]}}
    config["responseMimeType"] = "application/json"
    contents = [{"role": "user", "parts": [{"text": QUESTION}]}]
    gemini = {"json": {"contents": contents, "generationConfig": config}, "headers": {"x-goog-api-key": "k"}}
    proxy.http.post("/u/g/v1beta/models/g:generateContent", **gemini)
    until(lambda: proxy.cache.stats().entries == 3)
    proxy.cache.set("m", QUESTION, '{"days": 30}', params={"response_format": FORMAT})
    for each in proxy.cache.entries():
        proxy.cache.correct(each.entry.id, '{"days": 14, "plan": "free"}')
        for bad, cause in (("{}", "'days' is a required"), ('{"days": 1, "plan": "gold"}', "'gold' is not one of")):
            with pytest.raises(InvalidInputError, match=cause):
                proxy.cache.correct(each.entry.id, bad)


def test_without_history_no_schema_is_kept_and_the_old_shape_binds(serve, provider, store):
    proxy, provider.answer = serve(history=False), lambda _: '{"days": 30}'
    schema = {"type": "object", "description": "The policy for Ottoline"}
    body = body_of(response_format={"type": "json_schema", "json_schema": {"name": "policy", "schema": schema}})
    id = proxy.http.post(PATHS["chat"], json=body).headers["x-askonce-entry"]
    until(lambda: proxy.cache.entry(id))
    with pytest.raises(InvalidInputError, match="breaks its schema"):
        proxy.cache.correct(id, '{"days": "14"}')
    proxy.close()
    assert b"Ottoline" not in stored_bytes(store)


def test_an_entry_from_before_schemas_were_kept_keeps_its_shape(serve, provider):
    provider.answer = lambda question: '{"days": 30}'
    proxy = serve()
    proxy.http.post(PATHS["chat"], json=body_of(response_format=FORMAT))
    until(proxy.cache.entries)
    engine, entry = proxy.cache.internal.engine, proxy.cache.entries()[0].entry
    writes.write(engine, entry.key._replace(context=""), Answer(entry.response, wire=entry.wire), EntryOptions(None, 0))
    for bad in ('{"days": "14"}', '{"days": 14, "note": ""}', "{}"):
        with pytest.raises(InvalidInputError, match="breaks its schema"):
            proxy.cache.correct(entry.id, bad)
    proxy.cache.correct(entry.id, '{"days": 14}')
