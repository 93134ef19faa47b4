import asyncio

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from prometheus_client.parser import text_string_to_metric_families

CHAT = "/v1/chat/completions"
TOKENS = {"token": "Operator-Secret", "tokens": {"red": "Red-Secret", "blue": "Blue-Secret"}}
OPERATOR, RED, BLUE = ({"x-askonce-token": f"{name}-Secret"} for name in ("Operator", "Red", "Blue"))


def with_client(url, use, headers=None, **options):
    """Runs `use` on the official MCP client."""

    async def run():
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60, verify=False) as http,
            mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as client,
        ):
            return await use(client)

    return asyncio.run(run())


def call(url, headers, tool, **arguments):
    """A tool's result, or the text of its error."""
    result = with_client(url, lambda client: client.call_tool(f"cache_{tool}", arguments), headers)
    return result.content[0].text if result.is_error else result.structured_content


def samples(page):
    """Values by name, followed by the labels' values."""
    return {
        " ".join([sample.name.removeprefix("askonce_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(page.raise_for_status().text)
        for sample in family.samples
    }
