import os
import sys
from pathlib import Path

from mcp import StdioServerParameters

ASKONCE = str(Path(sys.executable).with_name("askonce"))
# The client's mode, and the protocol revision it must arrive at.
REVISIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
KEY = {"model": "m", "prompt": "How does authentication work in this repository?"}


def stdio(*options, command=ASKONCE, cwd=None, **env):
    return StdioServerParameters(command=command, args=["mcp", *map(str, options)], env=os.environ | env, cwd=cwd)


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments, read_timeout_seconds=120)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments, read_timeout_seconds=120)
    assert result.is_error, result.structured_content
    return result.content[0].text
