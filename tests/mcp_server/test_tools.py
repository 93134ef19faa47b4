import json

import pytest
from mcp import Client

from askonce import InvalidInputError
from askonce.mcp.server import build_server
from tests.mcp_server.support import KEY, REVISIONS, call, refusal


@pytest.fixture(params=REVISIONS)
def connect(request):
    return lambda cache: Client(build_server(cache), mode=request.param)


async def test_tools_are_typed_annotated_and_named_as_documented(connect, exact_cache):
    async with connect(exact_cache) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert "cache_query" in client.instructions
    taken = {name: " ".join(tool.input_schema["properties"]) for name, tool in tools.items()}
    assert [name for name in taken if not taken[name].endswith(" worktree")] == ["cache_stats"]
    assert {name: each.removesuffix(" worktree") for name, each in taken.items()} == {
        "cache_get": "prompt model params",
        "cache_lookup": "prompt model params profile threshold",
        "cache_reject": "id prompt",
        "cache_set": "prompt response model params ttl_seconds stale_while_revalidate_seconds tags "
        "derived_from sources read_at replaces",
        "cache_query": "text top_k min_similarity file",
        "cache_related": "id relation depth limit",
        "cache_read": "id diff",
        "cache_confirm": "id sources read_at",
        "cache_invalidate": "id cascade tag model",
        "cache_stats": "",
    }
    assert tools["cache_set"].input_schema["required"] == ["prompt", "response"]
    assert all(tool.output_schema["type"] == "object" for tool in tools.values())
    writers = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert writers == {"cache_set", "cache_invalidate", "cache_reject", "cache_confirm"}
    assert "not a saving" in tools["cache_stats"].description


@pytest.mark.parametrize("text", ["null", "[1]", '{"a": 1}', '"x"', "1.0", " a\r\n\0b 😀 ", ""])
async def test_text_is_kept_byte_for_byte(connect, exact_cache, text):
    answer = text or "A blank answer is refused, but a blank prompt is not."
    async with connect(exact_cache) as client:
        assert await call(client, "cache_get", model="null", prompt=text) == {"hit": False}
        await call(client, "cache_set", model="null", prompt=text, response=answer)
        found = await call(client, "cache_get", model="null", prompt=text)
    assert found.keys() == {"hit", "freshness", "entry"}
    assert found["entry"]["prompt"] == text
    assert found["entry"]["response"] == exact_cache.get("null", text).response == answer


@pytest.mark.parametrize(
    ("settings", "options", "ttl"),
    [
        ({}, {}, 86400),
        ({"ttl": 60}, {}, 60),
        ({}, {"ttl_seconds": None}, None),
        ({}, {"sources": ["a.py"]}, None),
        ({}, {"sources": ["a.py"], "ttl_seconds": 86400}, 86400),
    ],
)
async def test_an_omitted_ttl_is_not_null(connect, open_cache, project, settings, options, ttl):
    (project / "a.py").write_text("a")
    async with connect(open_cache(embedder=None, **settings)) as client:
        await call(client, "cache_set", **KEY, response="r", **options)
        assert (await call(client, "cache_get", **KEY))["entry"]["ttlSeconds"] == ttl


async def test_stale_then_expired(connect, exact_cache, clock):
    async with connect(exact_cache) as client:
        await call(client, "cache_set", **KEY, response="r", ttl_seconds=10, stale_while_revalidate_seconds=10)
        clock.advance(15)
        assert (await call(client, "cache_get", **KEY))["freshness"] == "stale"
        clock.advance(10)
        assert "expired" in (await call(client, "cache_get", **KEY))["reason"]


async def test_a_changed_source_closes_every_route(connect, cache, project):
    (project / "auth.py").write_text("a")
    reworded = "Explain how users are authenticated here"
    async with connect(cache) as client:
        id = (await call(client, "cache_set", **KEY, response="By token.", sources=["auth.py"]))["id"]
        assert [match["id"] for match in (await call(client, "cache_query", text=reworded))["matches"]] == [id]
        assert await call(client, "cache_get", model="m", prompt=KEY["prompt"] + " ") == {"hit": False}
        (project / "auth.py").write_text("b")
        assert await call(client, "cache_get", **KEY) == {"hit": False, "reason": "source auth.py has changed"}
        assert (await call(client, "cache_query", text=reworded))["matches"] == []
        assert "sources changed" in await refusal(client, "cache_read", id=id)


async def test_related_and_invalidate(connect, exact_cache):
    parent = exact_cache.set("m", "parent", "r").id
    tagged, other = exact_cache.set("m", "tagged", "r", tags=["t"]).id, exact_cache.set("n", "other", "r").id
    async with connect(exact_cache) as client:
        child = (await call(client, "cache_set", **KEY, response="r", derived_from=[parent]))["id"]
        (link,) = (await call(client, "cache_related", id=parent))["related"]
        assert (link["id"], link["relation"], link["direction"], link["depth"]) == (child, "derived-from", "child", 1)
        assert set((await call(client, "cache_invalidate", id=parent, cascade=True))["deleted"]) == {parent, child}
        assert await call(client, "cache_invalidate", tag="t") == {"deleted": [tagged]}
        assert await call(client, "cache_invalidate", model="n") == {"deleted": [other]}


async def test_long_results_are_bounded_and_can_be_read_whole(connect, exact_cache):
    long, params, tags = "ERR_LONG_ONE " * 2000, {"system": "s" * 50_000}, [f"tag{n}" for n in range(500)]
    root = exact_cache.set("m", "root", "r").id
    for n in range(60):
        id = exact_cache.set("m", f"{n} {long}", long, params, tags=tags, derived_from=[root]).id
    exact_cache.get("m", f"0 {long}", params)
    async with connect(exact_cache) as client:
        few = await call(client, "cache_query", text="ERR_LONG_ONE")
        usual = await call(client, "cache_related", id=root)
        many = await call(client, "cache_related", id=root, limit=100)
        stats = await call(client, "cache_stats")
        whole = await call(client, "cache_read", id=id)
    assert all(len(json.dumps(result)) < 25_000 for result in (few, usual, many, stats))
    assert [(len(match["response"]), match["truncated"]) for match in few["matches"]] == [(2000, True)] * 5
    assert len(usual["related"]) == 20
    assert len(many["related"]) + many["omitted"] == 60
    assert (whole["response"], whole["params"], whole["truncated"]) == (long, params, False)


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("cache_set", {**KEY, "response": "r", "ttl_second": 5}, "did you mean 'ttl_seconds'"),
        ("cache_set", {**KEY, "response": "r", "ttl": 5}, "unknown key 'ttl'"),
        ("cache_set", {**KEY, "response": "r", "ttl_seconds": -1}, "zero or more"),
        ("cache_set", {**KEY, "response": "r", "ttl_seconds": True}, "must be a number"),
        ("cache_set", {**KEY, "response": "r", "sources": ["nowhere.py"]}, "nowhere.py"),
        ("cache_set", {**KEY, "response": "r", "derived_from": ["nobody"]}, "nobody"),
        ("cache_set", {**KEY, "response": {"a": 1}}, "response"),
        ("cache_get", {**KEY, "namespace": "other"}, "unknown key 'namespace'"),
        ("cache_stats", {"namespace": "*"}, "takes no arguments"),
        ("cache_invalidate", {}, "exactly one of"),
        ("cache_related", {"id": "x", "depth": 6}, "from 1 to 5"),
        ("cache_query", {"text": "some plain words"}, "switched off"),
    ],
)
async def test_bad_calls_say_why_and_write_nothing(connect, exact_cache, tool, arguments, message):
    async with connect(exact_cache) as client:
        assert message in await refusal(client, tool, **arguments)
    assert exact_cache.stats().entries == 0


async def test_other_namespaces_are_out_of_reach(connect, exact_cache):
    id = exact_cache.set(**KEY, response="r", namespace="other").id
    async with connect(exact_cache) as client:
        assert await call(client, "cache_get", **KEY) == {"hit": False}
        assert "no entry" in await refusal(client, "cache_read", id=id)
        assert await call(client, "cache_invalidate", id=id) == {"deleted": []}


def test_an_operators_cache_is_refused(open_cache):
    with pytest.raises(InvalidInputError, match="operator"):
        build_server(open_cache(embedder=None, operator=True))
