"""More hits, Prompt cache and the reasons for misses, in Chromium, on traffic that came through the proxy."""

import json
import re
import tomllib

from click.testing import CliRunner
from playwright.sync_api import expect

from askonce.cli import main
from tests.dashboard.support import with_shadow_traffic
from tests.doctor.programs import MANUAL
from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of, user
from tests.learning.support import RESET

NAMES = ["Dana Ruiz", "Kim Osei", "Lee Park", "Ana Lopes", "Noor Haddad", "Ivo Berg"]
ASKED = [QUESTION, "How long does shipping take?", "What is the weather like right now?"]


def send(proxy, question, system="You work at a help desk.", headers=None, **fields):
    """Whether it was a hit."""
    body = body_of("chat", [{"role": "system", "content": system}, user(question)], **fields)
    reply = proxy.http.post(PATHS["chat"], json=body, headers=headers)
    assert reply.status_code == 200
    return reply.headers["cache-status"].startswith("askonce; hit")


def help_desk(proxy, provider, greeting, log):
    """Everyone asks the same three questions, of which one is never cached. Returns the number of hits."""
    hits, records = 0, []
    for name in NAMES:
        answer, system = f"Hello {greeting(name)}! {RESET}", f"You work at a help desk. You are talking to {name}."
        provider.answer = lambda _, answer=answer: answer
        for question in ASKED:
            fields = {"user": name, "metadata": {"session_id": f"{name} {question}", "team": "desk"}}
            hits += send(proxy, question, system, **fields)
            request = body_of("chat", [{"role": "system", "content": system}, user(question)], **fields)
            choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
            records.append(json.dumps({"request": request, "response": {"choices": [choice]}}))
    log.write_text("\n".join(records))
    return hits


def advice_of(proxy, page, log):
    """The dashboard's, which must be the command line's too."""
    with page.expect_response("**/api/advice") as reply:
        page.goto(f"{proxy.url}/#more-hits")
    options = ["replay", str(log), "--profile", "default", "--json"]
    done = CliRunner().invoke(main, options, env={"ASKONCE_VERIFIER": "off"})
    assert json.loads(done.stdout)["advice"] | {"history": True} == reply.value.json()


def test_the_advised_settings_give_the_promised_hits(serve, provider, page, tmp_path):
    proxy, log = serve(), tmp_path / "log.jsonl"
    assert help_desk(proxy, provider, str, log) == 0
    advice_of(proxy, page, log)
    expect(page.locator("h2")).to_contain_text(["end user", "metadata (session_id)", "a value in the system text"])
    expect(page.locator("main")).to_contain_text("Together they give 10 more hits.")
    expect(page.locator(".reasons")).to_contain_text(re.compile(r"Not for caching: .*present moment.*change\s*6"))
    advised = serve(store=tmp_path / "advised", **tomllib.loads(page.locator("pre").inner_text()))
    assert help_desk(advised, provider, str, log) == 10


def test_what_no_setting_lifts_is_named_and_promises_nothing(serve, provider, page, tmp_path):
    proxy, log = serve(), tmp_path / "log.jsonl"
    help_desk(proxy, provider, lambda name: name.split()[0], log)
    advice_of(proxy, page, log)
    expect(page.locator(".reasons")).to_contain_text(re.compile(r"no setting.*such as a first name\D*10.*session_id"))
    expect(page.get_by_text("more hit")).to_have_count(1)  # the link to this page


def test_advice_sees_headers_and_the_fields_that_history_only_hashes(serve, provider, page, tmp_path):
    def hits(proxy):
        fields = [{}, {}, {}, {"stop": ["hush"]}, {"temperature": 1}, {"temperature": 1}]
        return sum(send(proxy, QUESTION, headers={"x-job": str(n)}, **each) for n, each in enumerate(fields))

    proxy = serve()
    assert hits(proxy) == 0
    page.goto(f"{proxy.url}/#more-hits")
    expect(page.locator("main")).to_contain_text(re.compile(r"headers \(x-job\)\s*2 more hits.*differed: stop\s*1"))
    expect(page.locator(".reasons")).to_contain_text("asks for a new answer each time")
    assert hits(serve(store=tmp_path / "advised", **tomllib.loads(page.locator("pre").inner_text()))) == 2


def test_each_application_has_its_own_finding_and_a_rounded_time_resolves_it(serve, clock, page):
    proxy, numbers = serve(), iter(range(100))

    def ask(application, time, **headers):
        system = f"Now: 2027-01-{time}\nYou are the {application} assistant.\n{MANUAL}"
        model = "gpt-4o-mini" if headers else "gpt-4o"
        send(proxy, f"Can order {next(numbers)} be sent back?", system, headers, model=model)
        clock.advance(20)

    for minute in range(1, 4):
        ask("billing", f"15T08:0{minute}:10")
        ask("shipping", f"15T08:0{minute}:30")
        ask("shipping", f"15T08:0{minute}:50", **{"x-askonce-namespace": "staging"})
    for day in (15, 15, 15, 15, 16):
        ask("shipping", f"{day}T00:00:00")
    page.goto(f"{proxy.url}/#prompt-cache")
    expect(page.locator("main")).to_contain_text("2 open findings and 1 resolved")
    for text, shown in {
        "billing": r"gpt-4o\s*default · key \w{8}.*Now\s*Now: 2027-01-15T08:03:10",
        "staging": r"gpt-4o-mini.*shipping.*Now\s*Now: 2027-01-15T08:03:50",
        "resolved": r"default · key.*begins: You are the shipping.*After\s*Now: 2027-01-15T00:00:00",
    }.items():
        expect(
            page.locator(".card", has_text=f"begins: You are the {text}" if text == "billing" else text)
        ).to_contain_text(re.compile(shown))


def test_a_miss_is_compared_with_what_is_stored_and_each_has_a_reason(serve, provider, clock, page):
    first = serve(ttl=60)
    send(first, QUESTION, seed=1, top_p=0.1)
    send(first, QUESTION, seed=2, top_p=0.2)
    first.close()
    proxy = serve(ttl=60)
    send(proxy, QUESTION, seed=3, top_p=0.1)  # one field from the first entry, and two from the last miss
    send(proxy, QUESTION, seed=2, top_p=0.2, headers={"cache-control": "no-cache"})
    clock.advance(61)
    send(proxy, QUESTION, seed=4, top_p=0.4)  # nothing is stored any longer
    proxy.http.post("/v1/embeddings", json={"model": "embedder", "input": ["one", "two"]}).raise_for_status()
    page.goto(proxy.url)
    misses = page.locator(".reasons", has_text="Lookups that went on")
    expect(misses).to_contain_text(re.compile(r"no fresh embedding was stored for this input\s*2"))
    expect(misses).not_to_contain_text("no reason recorded")
    expect(misses.locator("details", has_text="Asked before")).to_contain_text(re.compile(r"seed\s*2\s*top_p\s*1$"))


def test_a_shadow_card_does_not_say_that_it_was_served(serve, provider, page):
    proxy = with_shadow_traffic(serve, provider)
    page.goto(f"{proxy.url}/#review")
    expect(page.locator(".card", has_text=REWORDED)).to_contain_text("Would have been served once")
