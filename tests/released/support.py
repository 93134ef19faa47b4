"""Clients of the public surface."""

import asyncio
import os
import re
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path

import anthropic
import httpx2
import mcp
import openai
import pytest
from click.testing import CliRunner
from mcp.client.streamable_http import streamable_http_client

import askonce

HERE = Path(__file__).parent
CHAT, RESPONSES, MESSAGES, EMBEDDINGS = "/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1/embeddings"
KEY = "sk-test-released"
VERSION = {"anthropic-version": "2023-06-01"}  # it is in the key, so it is not left to the SDK
QUESTION, REWORDED = "How do I reset my password?", "How can I reset my password?"
RETYPED = "how do I reset my password"  # the same words, so a hit by meaning at any threshold


@contextmanager
def isolated(folder):
    """An empty project without the user's settings, for fixtures that outlive one test."""
    (folder / ".git").mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith(("ASKONCE_", "LANGSMITH_", "LANGCHAIN_"))]:
            patch.delenv(variable)
        patch.chdir(folder)
        yield folder


def announced():
    """The names in backticks that CHANGELOG.md lists as removed. `Cache.get()` and `askonce cache get` name `get`."""
    unreleased = (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8").split("\n## Unreleased\n")[1].split("\n## ")[0]
    removed = " ".join(re.findall(r"^\|([^|]+)\|", unreleased.split("### Changed")[0], re.MULTILINE))
    spans = [span.removesuffix("()") for span in re.findall(r"`([^`\n]+)`", removed)]
    return {*spans, *(re.split(r"[ .]", span)[-1] for span in spans)}


def promised(names):
    """Those that must still be there."""
    excused = announced()
    return [name for name in names if name not in excused]


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def http_client(**options):
    # Plain HTTP on loopback, and reading a certificate bundle for each client is slow.
    return httpx2.Client(trust_env=False, verify=False, timeout=60, **options)


def post(http, route, body, headers=None, key=KEY):
    """A request to the proxy, with the headers that the route's SDK would add."""
    anthropics = {"x-api-key": key, **VERSION}
    usual = anthropics if route == MESSAGES else {"authorization": f"Bearer {key}"}
    return http.post(route, json=body, headers=usual | (headers or {}))


class Wrapped:
    """Both vendors' SDKs under `askonce.wrap`."""

    def __init__(self, cache, upstream, transport=None):
        def options():
            return {"api_key": KEY, "max_retries": 0, "http_client": http_client(transport=transport)}

        self._openai = askonce.wrap(openai.OpenAI(base_url=f"{upstream}/v1", **options()), cache)
        self._anthropic = askonce.wrap(
            anthropic.Anthropic(base_url=upstream, default_headers=VERSION, **options()), cache
        )

    def post(self, route, body, headers=None):
        client, path = (self._anthropic, route) if route == MESSAGES else (self._openai, route.removeprefix("/v1"))
        return client.post(path, body=body, cast_to=httpx2.Response, options={"headers": headers or {}})

    def close(self):
        self._openai.close()
        self._anthropic.close()


def cache_status(reply):
    """The members of `Cache-Status`, such as {"askonce", "hit", "detail=semantic"}."""
    return {member.strip() for member in reply.headers["cache-status"].split(";")}


def outcome(reply):
    """`exact`, `semantic` or `miss`."""
    members = cache_status(reply)
    return "miss" if "hit" not in members else "semantic" if "detail=semantic" in members else "exact"


def with_mcp(url, use):
    """Runs `use` on the official MCP client, over HTTP."""

    async def run():
        async with (
            httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as http,
            mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            return await use(client)

    return asyncio.run(run())


async def call_tool(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def program():
    """The `askonce` command, as the installed script finds it."""
    return entry_points(group="console_scripts")["askonce"].load()


def run(*arguments, status=0):
    """The command's standard output."""
    result = CliRunner().invoke(program(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout
