"""An agent's round through the MCP tools: finding, checking, confirming and correcting."""

import json
import time

import pytest
from mcp import Client

from askonce import InvalidInputError
from askonce.mcp.server import build_server
from tests.mcp_server.support import call, refusal

ROUTER = "def match(path):\n    for route in ROUTES:\n        if route.fits(path):\n            return route\n"
ANALYSES = {
    "How does the router match a path?": "It tries the routes in the order they were added and returns the first "
    "whose pattern fits. If none does, it raises RouteNotFound with the message 'nothing is mounted here'.",
    "How are sessions stored?": "Each session is signed with the secret key and kept in a cookie, which expires "
    "after fourteen days. load_session_cookie rejects one with a bad signature.",
    "How is the gzip middleware enabled?": "Add GzipMiddleware to the app. It compresses bodies over 500 bytes.",
}
ROUTING, SESSIONS, GZIP = ANALYSES


def test_the_entry_that_answers_is_marked_and_noise_is_left_out(cache):
    ids = {prompt: cache.set("m", prompt, answer).id for prompt, answer in ANALYSES.items()}

    def found(text):
        return [(match.entry.prompt, match.answers) for match in cache.query(text)]

    for text, prompt in {
        "How is a path matched by the `router`?": ROUTING,
        "When does the session cookie expire?": SESSIONS,
        "RouteNotFound: nothing is mounted here": ROUTING,
    }.items():
        assert found(text) == [(prompt, True)], text
    for text in (
        "How is the router matched by a path?",
        "How is the gzip middleware disabled?",
        "What does save_session_cookie do?",
    ):
        assert not any(answers for _, answers in found(text)), text
    assert found("How are database migrations run?") == []
    cache.reject(ids[SESSIONS], "When does the session cookie expire?")
    assert found("When does the session cookie expire?") == [(SESSIONS, False)]


@pytest.mark.parametrize("text", ["what of job.forward?", "Crash log: 11 is not in the range 0<=x<=10, at start-up"])
def test_a_method_on_a_variable_and_a_message_with_values_are_literal(cache, text):
    answer = 'Task.forward passes the count on, or fails with "{value} is not in the range {range}." if it is too big.'
    cache.set("m", "How is a count checked?", answer)
    assert [match.literal for match in cache.query(text)] == [True]


@pytest.mark.both_stores
def test_keywords_are_stemmed_and_found_within_identifiers_without_a_model(exact_cache):
    for prompt, answer in ANALYSES.items():
        exact_cache.set("m", prompt, answer)
    for text, prompt in {
        "loading cookies": SESSIONS,
        "route not found": ROUTING,
        "nothing is mounted": ROUTING,
    }.items():
        assert [match.entry.prompt for match in exact_cache.query(text)] == [prompt]


@pytest.mark.both_stores
@pytest.mark.parametrize("part", ["", "::match", ":2-4"])
async def test_an_outdated_entry_is_listed_apart_read_with_its_diff_and_confirmed(exact_cache, write, part):
    write("src/router.py", ROUTER)
    source = f"src/router.py{part}"
    async with Client(build_server(exact_cache)) as client:
        id = (await call(client, "cache_set", prompt=ROUTING, response=ANALYSES[ROUTING], sources=[source]))["id"]
        edited = "import re\n" + ROUTER.replace("fits", "accepts")
        write("src/router.py", edited)
        for asked in ({"text": "RouteNotFound"}, {"file": "src"}, {"text": "src/router.py"}):
            found = await call(client, "cache_query", **asked)
            assert found["matches"] == []
            assert found["outdated"] == [{"id": id, "prompt": ROUTING, "changes": [f"{source} has changed"]}]
        assert "diff: true" in await refusal(client, "cache_read", id=id)
        read = await call(client, "cache_read", id=id, diff=True)
        assert (read["response"], read["fresh"]) == (ANALYSES[ROUTING], False)
        assert "\n-        if route.fits(path):\n+        if route.accepts(path):\n" in read["diff"]

        write("src/router.py", edited)
        assert "changed after it was read" in await refusal(client, "cache_confirm", id=id, read_at=read["readAt"])
        assert await call(client, "cache_confirm", id=id) == {"confirmed": id}
        current = await call(client, "cache_get", prompt=ROUTING)
        assert current["entry"]["sources"] == [source.replace("2-4", "3-5")]
        write("src/router.py", ROUTER)
        assert (await call(client, "cache_get", prompt=ROUTING))["hit"]


def test_a_parent_is_confirmed_before_its_child_and_a_rename_takes_new_sources(exact_cache, write):
    write("a.py", ROUTER)
    parent = exact_cache.set("m", "parent", "p", sources=["a.py::match"], tags=["t"]).id
    child = exact_cache.set("m", "child", "c", derived_from=[parent]).id
    write("a.py", ROUTER.replace("match", "find"))
    for id, message in ((child, f"{parent}, which is outdated too"), (parent, "no such symbol"), ("0", "unknown")):
        with pytest.raises(InvalidInputError, match=message):
            exact_cache.confirm(id)
    exact_cache.confirm(parent, sources=["a.py::find"])
    assert exact_cache.entry(child) is None
    exact_cache.confirm(child)
    assert exact_cache.entry(child)
    assert exact_cache.invalidate(tag="t", cascade=True) == [parent, child]


@pytest.mark.parametrize("name", [".env", "ignored/keys.py", "server.pem", "../outside.txt"])
async def test_files_that_may_hold_credentials_are_neither_copied_nor_shown(exact_cache, write, name):
    write(".gitignore", "ignored/\n")
    write(name, "old-secret")
    id = exact_cache.set("m", "q", "a", sources=[name]).id
    write(name, "new-secret")
    async with Client(build_server(exact_cache)) as client:
        diff = (await call(client, "cache_read", id=id, diff=True))["diff"]
    assert "no diff is shown" in diff
    assert "secret" not in diff


async def test_the_token_of_a_miss_reveals_an_edit_made_since(exact_cache, write):
    write("a.py")
    async with Client(build_server(exact_cache)) as client:
        entry = {"response": "r", "sources": ["a.py"]}
        entry["read_at"] = (await call(client, "cache_lookup", prompt="q"))["readAt"]
        assert "changes" not in await call(client, "cache_set", prompt="in time", **entry)
        write("a.py", "two")
        assert (await call(client, "cache_set", prompt="q", **entry))["changes"] == ["a.py changed after it was read"]
        assert not (await call(client, "cache_lookup", prompt="q"))["hit"]
    assert entry["read_at"] < time.time()


async def test_duplicates_and_other_models_are_named(cache):
    reworded = "How does the router match paths?"
    wrong = cache.set("old-model", ROUTING, "At random.").id
    async with Client(build_server(cache)) as client:
        for tool, prompt in (("cache_get", ROUTING), ("cache_lookup", "how does the router match a path")):
            assert (await call(client, tool, prompt=prompt))["entry"]["model"] == "old-model"
            missed = await call(client, tool, prompt=prompt, model="new-model")
            assert (missed["hit"], "under the model 'old-model'" in missed["reason"]) == (False, True)
        stored = await call(client, "cache_set", prompt=reworded, response="In order.")
        assert stored["duplicates"] == [{"id": wrong, "prompt": ROUTING}]
        assert "duplicates" not in await call(client, "cache_set", prompt=reworded, response="So.", replaces=[wrong])
    assert cache.entry(wrong) is None


async def test_compact_replies_keep_only_what_an_agent_acts_on(cache, write):
    write("router.py", ROUTER)
    entry = {"prompt": ROUTING, "response": ANALYSES[ROUTING], "sources": ["router.py::match"]}
    async with Client(build_server(cache, compact=True)) as client:
        assert all(tool.output_schema is None for tool in (await client.list_tools()).tools)
        stored = await call(client, "cache_set", **entry, tags=None)
        result = await client.call_tool("cache_query", {"text": ROUTING})
        marked = {"matches": [{**stored, **entry, "answers": True}], "readAt": pytest.approx(time.time(), abs=600)}
        assert json.loads(result.content[0].text) == marked
        assert await call(client, "cache_read", **stored) == stored | entry
        assert (await call(client, "cache_query", text="How do I bake bread?")).keys() == {"matches", "readAt"}
        for number in range(30):
            write(f"{number}.txt")
        many = await call(client, "cache_set", prompt="q", response="r", sources=[f"{n}.txt" for n in range(30)])
        assert (await call(client, "cache_read", **many))["sources"][3:] == ["3.txt", "and 26 more"]
