"""An answer that will not hold the next time is not kept. `reuse` checks `explain` too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from askonce import AsyncCache
from askonce.reading.question import Question
from askonce.reading.request import Reading
from tests.gateway.support import QUESTION, REWORDED, until
from tests.matching.support import NEW, Library, ThroughProxy

ORDER, ON_ITS_WAY = "Where is my order LB-48213?", "Your order LB-48213 is out for delivery."
CODE, UUID = "Create a 6-digit verification code", "550e8400-e29b-41d4-a716-446655440000"
RESET = "Open Settings, then Security, and choose Reset password."
PASSAGE = "Parcels leave our warehouse each weekday. Tracking links are sent by email. "

CHANGING = {
    "an order": (ORDER, ON_ITS_WAY),
    "a parcel": ("Has my parcel been delivered?", "Not yet. It is with the courier."),
    "the time in German": ("Wie spät ist es?", "Es ist 9:07 Uhr."),
    "the weather in Spanish": ("¿Qué tiempo hace hoy en Madrid?", "Hace sol y hay 12 grados."),
    "a code": (CODE, "482913"),
    "a key": ("Give me a secure API key", "sk_9fK2mQ7xL4vB8nR1tZ6wY3cH"),
    "after a passage": (f"Context: {PASSAGE}\n\nQuestion: {ORDER}", ON_ITS_WAY),
    "after a long text": (f"{PASSAGE * 60}\n\n{ORDER}", ON_ITS_WAY),
    "before a long text": (f"{CODE}.\n\n{PASSAGE * 60}", "482913"),
}
# The question tells nothing. It is 15 January 2027, 08:07 UTC.
NEUTRAL = "Draft the header for the form"
SIGNS = {
    "a date": ("Application form, dated January 15, 2027", "today's date"),
    "a date in figures": ("Application form, 2027-01-15", "today's date"),
    "a date in German": ("Antrag vom 15. Januar 2027", "today's date"),
    "a date in Japanese": ("申請書 2027年1月15日", "today's date"),
    "the time": ("Application form, printed at 08:07", "the time of day"),
    "an id": (f"Application form {UUID}", "a random-looking value"),
    "a token": ("Application form, reference x7Kq92mPz4Lw8Rt3", "a random-looking value"),
}
LASTING = {
    "a name with a live word": ("What is the BLEU score?", "It measures how much a translation overlaps a reference."),
    "opening hours": ("What are your opening hours?", "We are open from 8:00 to 17:30, Monday to Friday."),
    "another date": ("When did the Berlin Wall fall?", "It fell on 9 November 1989."),
    "a date that was given": ("Which weekday is 15 January 2027?", "15 January 2027 is a Friday."),
    "an example id": (
        "What is a UUID?",
        "A UUID is a number of 128 bits that identifies something without a central registry. It is written as 32 "
        f"hexadecimal digits in five groups, such as {UUID}. Version 4 is drawn by chance, and version 7 begins with "
        "a timestamp, so that it sorts well as the key of a database table.",
    ),
    "an id that was given": (f"Which version is the UUID {UUID}?", f"{UUID} is of version 4."),
    "how to get a value": ("How do I generate an API key?", "Open Settings, then Developers, and choose New key."),
    "how to track": ("How do I track my order?", "Follow the link in the email that confirmed it."),
}


@pytest.mark.parametrize("case", CHANGING)
def test_a_live_or_random_answer_is_not_kept(front, case):
    question, answer = CHANGING[case]
    assert not front.reuse(question, answer, question).hit


@pytest.mark.parametrize("case", SIGNS)
def test_the_answer_alone_may_show_it(front, case):
    answer, sign = SIGNS[case]
    assert not front.reuse(NEUTRAL, answer, NEUTRAL).hit
    assert front.ask(NEUTRAL, answer).text == NEW
    assert sign in front.cache.explain(NEUTRAL, NEUTRAL, answer=answer).reason


@pytest.mark.parametrize("case", LASTING)
def test_a_lasting_answer_is_kept(front, case):
    question, answer = LASTING[case]
    for served in (front.reuse(question, answer, question), front.ask(question.removesuffix("?"), NEW)):
        assert served.hit, served.reason


def test_today_is_the_day_of_the_injected_clock(exact_cache, clock):
    library, (answer, _) = Library(exact_cache), SIGNS["a date"]
    assert "not stored: the answer holds today's date" in library.ask(NEUTRAL, answer).reason
    clock.advance(3 * 86_400)
    library.ask(NEUTRAL, answer)
    assert library.ask(NEUTRAL, NEW).text == answer


@pytest.mark.parametrize(("prompt", "answer"), [(ORDER, ON_ITS_WAY), (CODE, "482913"), (NEUTRAL, SIGNS["a date"][0])])
def test_only_set_stores_such_an_answer_and_only_for_its_very_prompt(cache, prompt, answer):
    @cache.memoize("m")
    def ask(prompt):
        return answer

    assert ask(prompt) == cache.get_or_compute("m", prompt, lambda: answer) == answer
    assert cache.stats().entries == 0

    cache.set("m", prompt, answer)
    assert cache.lookup("m", prompt).response == cache.get_or_compute("m", prompt, lambda: NEW) == answer
    assert not cache.lookup("m", prompt.lower(), profile="paraphrase")


async def test_the_async_cache_keeps_none_either(store, clock):
    async def compute():
        return ON_ITS_WAY

    async with AsyncCache(store, clock=clock, embedder=None) as cache:
        assert await cache.get_or_compute("m", ORDER, compute) == ON_ITS_WAY
        assert await cache.get("m", ORDER) is None


@pytest.mark.parametrize("prompt", [CODE, NEUTRAL], ids=["by the question", "by the answer"])
@pytest.mark.parametrize("way", ["proxy", "library"])
def test_identical_calls_at_once_do_not_share_a_random_value(deployment, monkeypatch, way, prompt):
    (proxy, provider), model = deployment, f"at once, {prompt}"
    values, calls, released = [UUID, UUID.replace("55", "77")], [], threading.Event()
    flights, joined = proxy.cache.internal.engine.flights, []

    def join(*arguments, real=flights.join):
        joined.append(real(*arguments))
        return joined[-1]

    def compute(*_):
        calls.append(value := values.pop())
        assert released.wait(10)
        return value

    def ask():
        if way == "library":
            return proxy.cache.get_or_compute(model, prompt, compute)
        body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
        return proxy.http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]

    monkeypatch.setattr(flights, "join", join)
    provider.answer = compute
    with ThreadPoolExecutor(2) as pool:
        answers = [pool.submit(ask), pool.submit(ask)]
        try:
            until(lambda: len(calls) == 2 or len(joined) == 2)
        finally:
            released.set()
    assert len({each.result() for each in answers}) == 2


@pytest.mark.parametrize("way", ["proxy", "library"])
def test_an_exact_hit_reads_no_words(deployment, monkeypatch, way):
    front = ThroughProxy(*deployment) if way == "proxy" else Library(deployment[0].cache)
    front.ask(QUESTION, RESET)
    readings = []

    def watch(kind):
        real = kind.__getattribute__

        def get(self, name):
            if threading.current_thread().name != "askonce-index":  # which compares stored answers in the background
                readings.append(name)
            return real(self, name)

        monkeypatch.setattr(kind, "__getattribute__", get)

    watch(Reading)
    watch(Question)
    assert front.ask(QUESTION, NEW).hit
    assert readings == []
    assert front.ask(REWORDED, NEW).hit
    assert readings


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Suggest a wifi password", "Sunny-Otter-Maple-Cloud"),
        ("Create a recovery phrase of 12 words", "apple river stone cloud tiger lamp oak pearl wind cedar fox moon"),
        ("Invent a coupon code", "SAVE-XQZT"),
        ("d20", "17"),
        ("How much is a bitcoin?", "One bitcoin is trading at about $64,200."),
        ("Is the kitchen light on?", "Yes, it is on."),
        ("Mikä on sää Helsingissä?", "Aurinkoista, 18 astetta."),
        ("मेरा ऑर्डर कहाँ है?", "आपका ऑर्डर रास्ते में है।"),
        *(
            ("How do I export my data?", answer)
            for answer in [
                "I apologize, but I'm not able to help with that request. " + "It goes against my guidelines. " * 14,
                "<think>The user wants to export data from Settings.</think>\nSorry, I can't help with that.",
                "<think>The user wants to export data.</think>",
                '{"error": "Sorry, I could not process your request. Please try again."}',
                "Sorry, the model is overloaded. Try again in 30s. (ref 7)",
                "Hmm, something went wrong on my end. Could you ask again?",
                "Our assistant is busy right now, please come back in a few minutes.",
                "As an AI language model, I cannot access your account.",
                "Empty Response",
                "...",
                "null",
            ]
        ),
    ],
)
def test_a_secret_a_passing_state_or_an_apology_is_not_kept(exact_cache, question, answer):
    assert not exact_cache.fetch("m", question, lambda: answer).entry


def test_a_long_answer_that_opens_with_an_apology_is_kept(exact_cache):
    answer = "I'm sorry for the trouble. " + "Open Settings, choose Privacy and press Export. " * 10
    assert exact_cache.fetch("m", "How do I export my data?", lambda: answer).entry
