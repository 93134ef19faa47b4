import copy
import json
import random

import pytest

from askonce import place_breakpoints
from askonce.core.errors import InvalidInputError
from bench.simulated_anthropic import PromptCache, reading
from tests.gateway.conftest import connect, gateway_cache, provider, serve, way  # noqa: F401
from tests.gateway.support import APIS, PATHS, user

# ruff: noqa: F811
LONG = "Follow the house rules. " * 400
MODELS = {"messages": "claude-sonnet-4-5", "chat": "gpt-5.6", "responses": "gpt-5.6"}
SKIP = {"X-Askonce-Skip": "true"}


def text(words, ttl=None):
    return {"type": "text", "text": words} | ({"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {})


def request(*turns, api="messages", system=LONG, **fields):
    said = [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]
    if api == "messages":
        return {"model": MODELS[api], "system": system, "messages": said} | fields
    name = "input" if api == "responses" else "messages"
    return {"model": MODELS[api], name: [{"role": "system", "content": system}, *said]} | fields


def marks(node):
    """The lifetime of each marker, by the text that carries it."""
    if isinstance(node, list):
        return {words: ttl for each in node for words, ttl in marks(each).items()}
    if not isinstance(node, dict):
        return {}
    marker = node.get("cache_control") or node.get("prompt_cache_breakpoint")
    return marks(list(node.values())) | ({node.get("text"): marker.get("ttl", "default")} if marker else {})


def spaced(requests, gap):
    """The last request, placed after the others came `gap` seconds apart."""
    *earlier, last = requests
    return place_breakpoints(last, [(each, gap * (len(earlier) - at)) for at, each in enumerate(earlier)])


@pytest.mark.parametrize("api", APIS)
def test_the_stable_prefix_is_marked_and_the_changing_suffix_is_not(api):
    placed = place_breakpoints(request("b", api=api), [request("a", api=api)])
    marker = {"cache_control": {"type": "ephemeral"}}
    if api != "messages":
        marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    block = {"type": "input_text" if api == "responses" else "text", "text": LONG} | marker
    assert placed == request("b", api=api, system=[block])


@pytest.mark.parametrize("api", APIS)
def test_a_growing_conversation_is_marked(api):
    placed = place_breakpoints(request("a", "b", "c", api=api), [request("a", api=api)])
    # OpenAI writes at the newest message by itself.
    assert set(marks(placed)) == {LONG, "a"} | ({"c"} if api == "messages" else set())


@pytest.mark.parametrize(
    ("now", "earlier"),
    [
        (request("a"), []),
        (request("a"), [request("a", system=LONG + "!")]),
        (request("a"), [request("a", model="claude-opus-5")]),
        (request("b"), [(request("a"), 600)]),
        (request("c"), [(request("a"), 9000), (request("b"), 4500)]),
        (request("b", system="Be brief."), [request("a", system="Be brief.")]),
        *(
            (request("b", api="chat", **fields), [request("a", api="chat", **fields)])
            for fields in ({"model": "gpt-4o"}, {"model": "llama"}, {"prompt_cache_options": {"mode": "explicit"}})
        ),
    ],
)
def test_nothing_is_marked_where_it_would_not_pay_or_is_not_wanted(now, earlier):
    assert place_breakpoints(now, earlier) == now


def test_branches_from_one_request_pay_no_premium_on_their_own_ends():
    placed = place_breakpoints(request("a", "b", "second"), [request("a"), request("a", "b", "first")])
    assert "second" not in marks(placed)
    placed = place_breakpoints(request("a", "y", "z"), [request("a"), request("a", "b", "c")])
    assert set(marks(placed)) == {LONG, "a"}


def test_a_turn_longer_than_the_lookback_still_reads_the_turn_before():
    turns = [request("a"), request("a", "b", "c"), request("a", "b", "c", "d", [text(str(n)) for n in range(50)])]
    cache = PromptCache()
    usage = [cache.answer(place_breakpoints(turn, turns[:at])) for at, turn in enumerate(turns)]
    assert usage[2]["cache_read_input_tokens"] == usage[1]["cache_creation_input_tokens"] > 0


@pytest.mark.parametrize(
    ("api", "gap", "count", "expected"),
    [
        ("messages", 60, 3, {LONG: "default"}),
        ("messages", 600, 2, {}),
        ("messages", 600, 3, {LONG: "1h"}),
        ("responses", 7200, 3, {}),
        ("responses", 7200, 4, {LONG: "12h"}),
        ("chat", 7200, 4, {}),
    ],
)
def test_the_lifetime_follows_the_gaps(api, gap, count, expected):
    assert marks(spaced([request(str(n), api=api) for n in range(count)], gap)) == expected


def test_a_quick_conversation_does_not_take_the_pace_of_its_system_prompt():
    earlier = [(request("x"), 1800), (request("y"), 1200), (request("z"), 600), (request("a"), 5)]
    placed = place_breakpoints(request("a", "b", "c"), earlier)
    assert marks(placed) == {LONG: "1h", "a": "default", "c": "default"}


def test_a_long_lifetime_that_the_caller_rules_out_is_not_paid_for_further_up():
    def turn(*more):
        return request([text("a", "5m"), text("b")], *more)

    earlier = [(turn(), 1200), (turn(), 600), *((request(str(n)), 590 - 10 * n) for n in range(58))]
    earlier[1:1] = [(request(f"early {n}"), 1190 - 10 * n) for n in range(58)]
    assert marks(place_breakpoints(turn(), earlier)) == {LONG: "default", "a": "5m", "b": "default"}


def test_the_callers_markers_stay_and_take_their_slots():
    own = [text("a", "1h"), text("b", "5m"), text("c", "5m"), text("d")]
    placed = place_breakpoints(request(own, "e", "f"), [request(own)])
    assert marks(placed) == {"a": "1h", "b": "5m", "c": "5m", "d": "default"}


def test_openai_keeps_a_slot_for_its_own_breakpoint():
    own = [text(words) | {"prompt_cache_breakpoint": {"mode": "explicit"}} for words in "abc"]
    now = request([*own, text("e")], api="chat")
    assert place_breakpoints(now, [request([*own, text("d")], api="chat")]) == now


def test_a_function_message_stays_a_string():
    def asking(question):
        body = request("a", "b", question, api="chat")
        body["messages"].insert(-1, {"role": "function", "name": "f", "content": "42"})
        return body

    assert place_breakpoints(asking("d"), [asking("c")])["messages"][-2]["content"] == "42"


@pytest.mark.parametrize(
    ("now", "earlier"),
    [
        ({}, []),
        ("hi", []),
        (request("a"), request("a")),
        (request("a"), None),
        *((request("a"), [(request("a"), *ago)]) for ago in (["soon"], [-5], [float("nan")], [1, 2])),
    ],
)
def test_bad_input_is_named(now, earlier):
    with pytest.raises(InvalidInputError):
        place_breakpoints(now, earlier)


def random_blocks(chance):
    def block():
        words = f"{chance.random()} " * chance.choice([1, 100])
        return chance.choice(
            [
                text(words),
                text(""),
                {"type": "thinking", "thinking": words, "signature": "s"},
                {"type": "redacted_thinking", "data": words},
                {"type": "tool_use", "id": "t", "name": "f", "input": {"b": words, "a": 1}},
                {"type": "tool_result", "tool_use_id": "t", "content": [text(words), text("more")]},
                {"type": "search_result", "source": "s", "title": "t", "content": [text(words)]},
            ]
        )

    return "plain" if chance.random() < 0.2 else [block() for _ in range(chance.choice([1, 2, 3, 25]))]


def with_own_markers(body, chance):
    body = copy.deepcopy(body)
    blocks = [block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
    nested = [each for block in blocks for each in (*block.get("content", ()), block)]
    places = [each for each in nested if "thinking" not in each["type"] and each.get("text") != ""] + [body]
    picked = sorted(chance.sample(range(len(places)), min(len(places), chance.choice([0, 0, 1, 2, 3, 4]))))
    long = chance.randint(0, len(picked)) if picked[-1:] != [len(places) - 1] else chance.choice([0, 4])
    for number, at in enumerate(picked):
        places[at]["cache_control"] = {"type": "ephemeral", "ttl": "1h" if number < long else "5m"}
    return body


def test_the_provider_accepts_every_placement_and_the_model_reads_the_same():
    changed = 0
    for seed in range(100):
        chance, turns, earlier, cache = random.Random(seed), [], [], PromptCache()
        for _ in range(6):
            turns = [*turns[: chance.choice([0, 1, 99, 99, 99])], random_blocks(chance), random_blocks(chance)]
            body = with_own_markers(request(*turns), chance)
            before, gap = json.dumps(body), chance.choice([1, 1, 600, 600, 5000])
            earlier = [(each, ago + gap) for each, ago in earlier]
            placed = place_breakpoints(body, earlier)
            cache.answer(placed)  # raises for a 400
            assert json.dumps(reading(placed)) == json.dumps(reading(body)), seed
            assert json.dumps(body) == before
            changed += placed != body
            earlier.append((body, 0))
    assert changed > 150


@pytest.mark.parametrize("api", APIS)
def test_the_gateway_marks_what_it_has_seen_under_the_same_key(connect, provider, api):
    caller = connect(breakpoints=True)
    for question, key in (("a", "first"), ("b", "first"), ("c", "second")):
        caller.ask([user(LONG), user(question)], api, model=MODELS[api], key=key, headers=SKIP)
    assert [marks(each.json) for each in provider.requests] == [{}, {LONG: "default"}, {}]


def test_the_gateway_times_the_gaps(connect, provider, clock):
    caller = connect(breakpoints=True)
    for question in "abc":
        caller.ask(question, "messages", model=MODELS["messages"], system=LONG)
        clock.advance(600)
    assert [marks(each.json) for each in provider.requests] == [{}, {}, {LONG: "1h"}]


@pytest.mark.parametrize("api", APIS)
def test_it_is_off_by_default_and_no_byte_changes(serve, provider, api):
    proxy, bodies = serve(), [json.dumps(request(question, api=api), indent=3).encode() for question in "abc"]
    for body in bodies:
        proxy.http.post(PATHS[api], content=body, headers={"content-type": "application/json"}).raise_for_status()
    assert [each.body for each in provider.requests] == bodies
