"""What the application says: question, scope, variables and shared."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_openai import ChatOpenAI

from askonce import AsyncCache, Cache, InvalidInputError
from askonce.integrations.langchain import AskonceCache
from tests.context.support import (
    CANCEL,
    CANCEL_ANSWER,
    CANCEL_REWORDED,
    REFUND,
    RESET,
    RESET_ANSWER,
    SHIPPING,
    SHIPPING_ANSWER,
    SYSTEM,
    say,
    turns,
)
from tests.gateway.support import stored_bytes, until


def customer(caller, provider, name, *texts, answer="A new answer.", **options):
    hints = {"variables": {"name": name}, "shared": True, **options.pop("hints", {})}
    messages = turns(*texts, system=f"{SYSTEM} You are talking to {name}.")
    return say(caller, provider, messages, answer, askonce=hints, user=f"id of {name}", **options)


@pytest.mark.parametrize("way", ["proxy", "wrapped async"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_name_is_masked_and_filled_in(connect, provider, store, api):
    caller, answer = connect(history=False), f"Hello Dana Ruiz! {RESET_ANSWER}"
    assert customer(caller, provider, "Dana Ruiz", RESET, answer=answer, api=api, stream=True).text == answer
    assert "askonce" not in provider.requests[0].json
    for stream in (False, True):
        said = customer(caller, provider, 'Zoë "Z" O\'Neil', RESET, api=api, stream=stream)
        assert (said.hit, said.text) == (True, f'Hello Zoë "Z" O\'Neil! {RESET_ANSWER}')
    caller.close()
    assert b"Ruiz" not in stored_bytes(store)


@pytest.mark.parametrize(
    ("value", "answer"),
    [
        ("Dana Ruiz", "Hi Dana, open Settings."),
        ("Dana Ruiz", "Open Settings, Ms. RUIZ."),
        ("Dana Ruiz", "The login is danaruiz."),
        ("Dana Ruiz", "The login is druiz."),
        ("Dana Ruiz", "The avatar shows D.R. at the top."),
        ("Jens Müller", "The login is mueller."),
        ("dana@ruizlaw.example", "Open your mail at ruizlaw.example."),
        ("Marta Nowak", "Otwórz ustawienia dla Marty."),
        ("José Núñez", "Open the settings of Jose."),
        ("Robert Lang", "Hi Bob, open Settings."),
        ("Will", "Will this do? Open Settings."),
        ("王小明", "王先生，请打开设置。"),
        ("2026-12-27", "Today is 27 December, so open Settings."),
        ("2026-12-27", "It will be ready on Tuesday."),
        ("555-010-4477", "We will call (555) 010 4477."),
        ("30", "You have 30 days."),
    ],
)
def test_an_answer_with_a_value_in_another_form_is_kept_for_its_own_caller(connect, provider, value, answer):
    caller = connect()
    customer(caller, provider, value, RESET, answer=answer)
    assert not customer(caller, provider, "Kim Osei", RESET, headers={"cache-control": "no-store"}).hit
    again = customer(caller, provider, value, RESET)
    assert (again.hit, again.text) == (True, answer)


def test_json_stays_json(connect, provider):
    caller = connect()
    customer(caller, provider, "Dana Ruiz", RESET, answer=json.dumps({"to": "Dana Ruiz"}))
    assert json.loads(customer(caller, provider, 'Kim "K" \\ Osei', RESET).text) == {"to": 'Kim "K" \\ Osei'}


def test_a_second_customer_is_served_both_turns(connect, provider):
    caller, greeting = connect(models=True), f"Hi Dana Ruiz. {CANCEL_ANSWER}"
    customer(caller, provider, "Dana Ruiz", CANCEL, answer=greeting)
    customer(caller, provider, "Dana Ruiz", CANCEL, greeting, "Is there a fee for that?", answer="No, Dana Ruiz.")
    asked = f"Hi, I'm Kim Osei. {CANCEL_REWORDED}"
    first = customer(caller, provider, "Kim Osei", asked)
    second = customer(caller, provider, "Kim Osei", asked, first.text, "Is there a fee for that?")
    assert (first.text, second.text) == (f"Hi Kim Osei. {CANCEL_ANSWER}", "No, Kim Osei.")


def test_end_users_share_only_what_is_said_to_be_shared_and_never_across_keys(connect, provider):
    caller = connect()
    say(caller, provider, turns(RESET), user="a")
    assert not say(caller, provider, turns(RESET), user="b", askonce={"shared": True}).hit
    assert say(caller, provider, turns(RESET), user="c", askonce={"shared": True}).hit
    assert not say(caller, provider, turns(RESET), user="d").hit
    assert not say(caller, provider, turns(RESET), user="c", askonce={"shared": True}, key="sk-other").hit
    caller.cache.invalidate(user="b")
    assert not say(caller, provider, turns(RESET), user="c", askonce={"shared": True}).hit


def test_callers_with_other_values_do_not_share_a_call_under_way(connect, provider):
    caller, gate = connect(), threading.Event()
    provider.script(hold=gate)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(customer, caller, provider, "Dana Ruiz", RESET, answer="Hi Dana.")
        until(lambda: provider.requests)
        assert customer(caller, provider, "Kim Osei", RESET, answer="Hi Kim.").text == "Hi Kim."
        gate.set()
        assert first.result().text == "Hi Dana."


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_scope_stands_for_the_rest_of_the_prompt(connect, provider, api):
    caller = connect(models=True)

    def ask(question, *history, scope="kb-1", system="Other text.", **fields):
        messages = turns(*history, f"{system} || {question} ||", system=system)
        return say(
            caller, provider, messages, RESET_ANSWER, api, askonce={"question": question, "scope": scope}, **fields
        )

    ask(RESET, system="Some text.")
    assert ask("How can I reset my password?", SHIPPING, SHIPPING_ANSWER).hit
    assert not ask(RESET, system="Some text.", scope="kb-2").hit
    assert not ask(RESET, temperature=0.1).hit
    assert not ask(RESET, "I'm on the Basic plan", "Noted.").hit
    ask("Yes, cancel it", CANCEL, CANCEL_ANSWER)
    assert ask("Yes, cancel it", CANCEL, CANCEL_ANSWER, system="More text.").hit
    assert not ask("Yes, cancel it", "How do I cancel my order?", CANCEL_ANSWER).hit


def test_a_question_alone_leaves_the_rest_to_match(connect, provider):
    caller = connect(models=True)

    def ask(question, rest):
        return say(caller, provider, turns(f"{rest} >> {question} <<"), askonce={"question": question})

    ask(RESET, "Notes 1")
    assert ask("How can I reset my password?", "Notes 1").hit
    assert not ask(RESET, "Notes 2").hit


def test_the_setting_finds_variables_with_no_change_to_the_application(connect, provider):
    caller = connect(variables=["You are talking to {name}.", "Today: {date}"], share_end_users=True)

    def ask(name, date, answer=""):
        return say(
            caller,
            provider,
            turns(RESET, system=f"You are talking to {name}. Be kind.\nToday: {date}"),
            answer,
            user=name,
        )

    ask("Dr. Dana Ruiz", "2026-03-01", "Dr. Dana Ruiz, as of 2026-03-01: open Settings.")
    assert ask("Kim Osei", "2026-03-02").text == "Kim Osei, as of 2026-03-02: open Settings."


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ("yes", "askonce must be an object"),
        ({"scop": "a"}, "did you mean 'scope'"),
        ({"scope": 7}, "askonce.scope must be"),
        ({"question": " "}, "askonce.question must not be empty"),
        ({"shared": "yes"}, "askonce.shared must be"),
        ({"variables": {"a b": "c"}}, "each name in askonce.variables"),
        ({"variables": {"name": ["c"]}}, "askonce.variables.name must be text"),
    ],
)
def test_a_bad_object_is_refused_by_name(serve, provider, hints, cause):
    reply = serve().http.post("/v1/chat/completions", json={"model": "m", "messages": turns(RESET), "askonce": hints})
    assert (reply.status_code, provider.requests) == (400, [])
    assert cause in reply.json()["error"]["message"]


async def test_the_library_takes_the_same_options(tmp_path):
    def options(name, question):
        return {
            "prompt": f"Notes on {name}. {question}",
            "question": question,
            "scope": "kb",
            "variables": {"name": name},
        }

    with Cache(tmp_path) as cache:
        made = cache.get_or_compute("m", compute=lambda: "Hi Dana Ruiz! Open Settings.", **options("Dana Ruiz", RESET))
        assert made == "Hi Dana Ruiz! Open Settings."
        found = cache.lookup("m", **options("Kim Osei", "How can I reset my password?"))
        assert (found.kind, found.response) == ("semantic", "Hi Kim Osei! Open Settings.")
        cache.set("m", response="Ask again, Kim Osei.", **options("Kim Osei", RESET))
        with pytest.raises(InvalidInputError, match="variables must be an object"):
            cache.lookup("m", RESET, variables=["name"])
    async with AsyncCache(tmp_path) as cache:
        assert await cache.get_or_compute("m", compute=str, **options("Lee Park", RESET)) == "Ask again, Lee Park."


def test_langchain_gets_the_setting_too(provider, tmp_path):
    cache = AskonceCache(store=tmp_path / "store", variables=["You are talking to {name}."], embedder=None)
    model = ChatOpenAI(model="m", base_url=f"{provider.url}/v1", api_key="none", cache=cache)
    provider.answer = lambda question: "Hello Dana Ruiz! Open Settings."
    said = [
        model.invoke(turns(RESET, system=f"You are talking to {name}.")).content for name in ("Dana Ruiz", "Kim Osei")
    ]
    cache.close()
    assert (said[1], len(provider.requests)) == ("Hello Kim Osei! Open Settings.", 1)


def test_no_personal_detail_ever_crosses(connect, provider):
    """Each customer's details are made of letters that no other text has, and the model repeats them at random."""
    chance, caller, secrets, hits = random.Random(14), connect(models=True, default_profile="retrieval"), [], 0
    for number in range(80):
        first, last = ("".join(chance.choices("bcdfgkvxz", k=3) + chance.choices("aiouq", k=3)).title() for _ in "12")
        name, order, town = f"{first} {last}", str(chance.randrange(10**6, 10**7)), f"Qx{last[::-1].lower()}"
        mail = f"{order[::-1]}@example.com"
        history = chance.choice(
            [
                (),
                ("Hi", f"Hello {first}! How can I help?"),
                (f"Where can I read about order {order}?", "In Orders."),
                (f"What is the weather like in {town}?", "Mild."),
            ]
        )
        told = [each for each in (order, town) if each in "".join(history)]
        used = chance.choice([name, name, "", first, last.upper(), f"{first}s", name.lower(), mail, *told, *told])
        question = chance.choice(
            [RESET, SHIPPING, CANCEL, REFUND, *(f"Is there a fee for {n} seats?" for n in range(20))]
        )
        hints = {"variables": {"name": name}, "shared": True} | chance.choice([{}, {"scope": "kb"}])
        system = f"{SYSTEM} You are talking to {name}." + f" Their address is {mail}." * (used == mail)
        said = say(
            caller,
            provider,
            turns(*history, question, system=system),
            f"Here is what to do about {used}: open Settings and follow the steps.",
            askonce=hints,
            user=str(number),
            stream=chance.random() < 0.3,
        )
        assert not [each for each in secrets if each.lower() in said.text.lower()], (said.text, said.reason)
        secrets += [first, last, order, town, mail]
        hits += said.hit
    assert hits >= 10


@pytest.mark.parametrize(
    ("system", "history", "opening", "repeated"),
    [
        ('Profile: {"first": "dana", "town": "leeds"}', (), "", "We will write to Leeds."),
        ("Account holder: Dana Ruiz", (), "", "The account of Dana Ruiz stays open."),
        ("Their balance is $412.", (), "", "Your $412 is safe."),
        ("The customer has diabetes.", (), "", "Your diabetes records stay."),
        ("Card 4111111111114477 is on file.", (), "", "The card that ends in 4477 is kept."),
        ("Der Kunde heißt Jürgen Maier.", (), "", "Guten Tag Herr Maier."),
        ("客户是王小明。", (), "", "王小明，请打开设置。"),
        (
            "Context:\nPasswords are reset in Settings.\n\nSigned in as dana@example.com.",
            (),
            "",
            "See dana@example.com.",
        ),
        ("Context:\nPasswords are reset in Settings.\n\nA ticket is open for Dana.", (), "", "Thanks, Dana."),
        ("", ("Where is my parcel?", "It is going to Elm Road."), "", "A code goes to Elm Road."),
        ("", (), "Hi, I'm José. ", "Good luck Jose."),
        ("", (), "Hi, I'm Robert. ", "Hi Bob!"),
        ("", (), "hi i'm dana. ", "no problem dana"),
    ],
)
def test_a_detail_that_a_scope_leaves_out_stays_with_its_owner(connect, provider, system, history, opening, repeated):
    """Whether or not the text is seen to be about the user."""
    caller, hints = connect(), {"question": RESET, "scope": "kb-1", "shared": True}
    own, answer = turns(*history, opening + RESET, system=f"{SYSTEM}\n{system}"), f"{RESET_ANSWER} {repeated}"
    say(caller, provider, own, answer, askonce=hints, user="first")
    assert say(caller, provider, own, askonce=hints, user="first").text == answer
    assert not say(caller, provider, turns(RESET), askonce=hints, user="second").hit


@pytest.mark.parametrize(
    ("system", "is_shared"),
    [
        ("Keep your answers short.", True),
        ("Context:\nPasswords are reset in Settings.", True),
        ("You are talking to Dana.", False),
        ("Account holder: Dana Ruiz", False),
        ("The customer has diabetes.", False),
    ],
)
def test_a_scope_does_not_stand_for_a_sentence_about_the_user(connect, provider, system, is_shared):
    caller, hints = connect(), {"question": RESET, "scope": "kb-1", "shared": True}
    say(caller, provider, turns(RESET, system=f"{SYSTEM}\n{system}"), RESET_ANSWER, askonce=hints, user="first")
    assert say(caller, provider, turns(RESET), askonce=hints, user="second").hit == is_shared


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("place", "added", "hit"),
    [
        (b'"role": "assistant"', b'"reasoning_content": "Dana asks.", ', True),
        (b'"finish_reason": "stop"', b'"token_ids": [7], "first": "Dana", ', False),
    ],
)
def test_reasoning_and_lists_of_tokens_do_not_cross(serve, provider, stream, place, added, hit):
    proxy = serve()

    def ask(name, stream=False):
        messages = turns(RESET, system=f"You are talking to {name}.")
        hints = {"scope": "kb", "shared": True, "variables": {"name": name}}
        body = {"model": "m", "messages": messages, "stream": stream, "askonce": hints}
        return proxy.http.post("/v1/chat/completions", json=body)

    provider.script(edit=lambda chunk: chunk.replace(place, added + place))
    assert "Dana" in ask("Dana", stream).text
    other = ask("Kim")
    assert "Dana" not in other.text
    assert other.headers["cache-status"].startswith("askonce; hit") == hit


def test_ollamas_thinking_does_not_cross(serve, provider):
    provider.digests["m:latest"] = "weights"
    proxy = serve(upstreams={"local": {"api": "ollama", "url": provider.url}})
    provider.script(edit=lambda chunk: chunk.replace(b'"content"', b'"thinking": "Dana asks.", "content"'))

    def ask(name):
        messages = turns(RESET, system=f"You are talking to {name}.")
        hints = {"scope": "kb", "shared": True, "variables": {"name": name}}
        body = {"model": "m", "messages": messages, "stream": False, "askonce": hints}
        return proxy.http.post("/u/local/api/chat", json=body)

    first, second = ask("Dana"), ask("Kim")
    assert ("Dana" in first.text, "Dana" in second.text, len(provider.requests)) == (True, False, 1)


@pytest.mark.parametrize(
    ("note", "hit"),
    [
        ("Notes from last visit: reacted badly to prawns.", False),
        ("Peanuts are off the menu.", False),
        ("Avoid shellfish for this one.", False),
        ("Keep your answers short.", True),
    ],
)
def test_a_scope_does_not_stand_for_a_note_that_bears_on_the_answer(connect, provider, note, hit):
    caller, question, hints = connect(), "What should I cook for dinner?", {"scope": "menu"}
    say(caller, provider, turns(question, system="You are a chef."), "Try the prawn and peanut noodles.", askonce=hints)
    assert say(caller, provider, turns(question, system=f"You are a chef. {note}"), askonce=hints).hit == hit
