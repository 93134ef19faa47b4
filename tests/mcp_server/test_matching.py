import threading

import pytest
from mcp import Client

from askonce.mcp.server import build_server
from tests.mcp_server.support import call, refusal

ASKED = {"model": "m", "prompt": "How can I cancel my subscription?"}


async def test_a_guarded_hit_and_its_rejection(cache):
    id = cache.set("m", "How do I cancel my subscription?", "In Settings.").id
    async with Client(build_server(cache)) as client:
        found = await call(client, "cache_lookup", **ASKED)
        assert (found["kind"], found["entry"]["id"]) == ("semantic", id)
        trap = await call(client, "cache_lookup", model="m", prompt="How do I pause my subscription?", threshold=0)
        assert (trap["hit"], trap["refusedBy"], "entry" in trap) == (False, "operator key", False)
        assert (await call(client, "cache_query", text=ASKED["prompt"]))["matches"][0]["reusable"]
        assert await call(client, "cache_reject", id=id, prompt=ASKED["prompt"]) == {"rejected": id}
        assert (await call(client, "cache_lookup", **ASKED))["refusedBy"] == "rejected"
        assert "no entry has the id" in await refusal(client, "cache_reject", id="unknown", prompt="p")
        assert "profile must be one of" in await refusal(client, "cache_lookup", **ASKED, profile="loose")


@pytest.mark.parametrize(("settings", "loaded"), [({}, True), ({"verifier": None}, False), ({"embedder": None}, False)])
def test_start_up_loads_the_verifier_only_when_it_is_of_use(open_cache, settings, loaded):
    open_cache().explain("How do I cancel?", "How do I pause?")  # both models are on disk after this
    cache = open_cache(**settings)
    cache._engine.models.warm_up(threading.Event())
    assert (cache._engine.models.verifier.loaded is not None) == loaded
