"""One agent stores its analysis of some code; another, in other words, finds it unless the code has changed."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

CODE = "SESSION_MINUTES = 30\n\n\ndef log_in(user, password):\n    return issue_token(user, verify_hash(password))\n"
QUESTION = {"model": "demo-agent", "prompt": "How does authentication work in this repository?"}
ANALYSIS = "log_in in src/auth.py checks the password hash and issues a session token that lasts 30 minutes."
REWORDED = "Where do users get signed in, and how long does a session last?"
# How long the first run may take to download the model.
DOWNLOAD_SECONDS = 600


async def run() -> None:
    with tempfile.TemporaryDirectory(prefix="askonce-demo-") as folder:
        project = Path(folder, "project")
        source = project / "src" / "auth.py"
        source.parent.mkdir(parents=True)
        source.write_text(CODE)
        server = _server(project, Path(folder, "store"))

        print("An agent analyses a repository")
        async with Client(server) as client:
            analysis = await _first_agent(client)
        print("\nAnother agent, with a new server process, asks in its own words")
        async with Client(server) as client:
            await _second_agent(client, analysis, source)


async def _first_agent(client: Client) -> str:
    found = await _call(client, "cache_get", **QUESTION)
    _step("cache_get", f"miss: {QUESTION['prompt']}", found == {"hit": False}, found)

    # On a first run, this also waits for the model's download.
    found = await _call(client, "cache_query", text=QUESTION["prompt"])
    _step("cache_query", "nothing like it either", found["matches"] == [], found)

    stored = await _call(client, "cache_set", **QUESTION, response=ANALYSIS, sources=["src/auth.py"])
    _step("cache_set", f"stored as {stored['id']}, resting on src/auth.py", stored["evicted"] == 0, stored)

    found = await _call(client, "cache_get", **QUESTION)
    _step("cache_get", f"exact hit: {ANALYSIS}", found["hit"] and found["entry"]["response"] == ANALYSIS, found)
    return str(stored["id"])


async def _second_agent(client: Client, analysis: str, source: Path) -> None:
    matches = (await _call(client, "cache_query", text=REWORDED))["matches"]
    _step("cache_query", REWORDED, [match["id"] for match in matches] == [analysis], matches)
    print(f"{'':20}found the analysis, similarity {matches[0]['similarity']:.2f}")

    follow_up = {"model": "demo-agent", "prompt": "What should the security review cover?"}
    review = await _call(client, "cache_set", **follow_up, response="Token lifetime.", derived_from=[analysis])
    _step("cache_set", "a review plan, derived from the analysis", review["linkedTo"] >= 1, review)

    print("\nsrc/auth.py changes")
    source.write_text(CODE.replace("30", "5"))
    for name, question in (("analysis", QUESTION), ("review plan", follow_up)):
        found = await _call(client, "cache_get", **question)
        reason = found.get("reason", "")
        _step("cache_get", f"the {name} is withheld: {reason}", not found["hit"] and "src/auth.py" in reason, found)
    found = await _call(client, "cache_query", text=REWORDED)
    _step("cache_query", "no longer finds it", found["matches"] == [], found)

    print("\nThe change is reverted")
    source.write_text(CODE)
    found = await _call(client, "cache_get", **QUESTION)
    _step("cache_get", "the analysis is back", found["hit"], found)

    deleted = (await _call(client, "cache_invalidate", id=analysis, cascade=True))["deleted"]
    _step("cache_invalidate", "the cascade deletes both entries", set(deleted) == {analysis, review["id"]}, deleted)

    stats = await _call(client, "cache_stats")
    _step(
        "cache_stats",
        f"over both sessions: {stats['hits']} hits, {stats['misses']} misses, {stats['queryHits']} search that "
        f"matched, {stats['tokensServed']} tokens served (estimated)",
        [stats[count] for count in ("entries", "hits", "misses", "sets", "queryHits")] == [0, 2, 3, 2, 1],
        stats,
    )


def _server(project: Path, store: Path) -> StdioServerParameters:
    # The user's own settings stay out, except where the model is.
    env = {key: value for key, value in os.environ.items() if not key.startswith("ASKONCE_")}
    env["ASKONCE_EMBEDDER"] = os.environ.get("ASKONCE_EMBEDDER", "")
    env["ASKONCE_MODEL_WAIT"] = str(DOWNLOAD_SECONDS)
    command = str(Path(sys.executable).with_name("askonce"))
    return StdioServerParameters(
        command=command, args=["mcp", "--project", str(project), "--store", str(store)], env=env
    )


async def _call(client: Client, tool: str, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(f"{tool} failed: {result.content}")
    return result.structured_content


def _step(tool: str, story: str, as_expected: bool, result: object) -> None:
    if not as_expected:
        raise RuntimeError(f"{tool} should have shown {story!r}, but returned {result!r}")
    print(f"  {tool:18}{story}", flush=True)
