"""A coding agent's memory over MCP: store an analysis, find it in other words, and see it outdated by an edit.

    python examples/coding_memory.py

It makes an agent's tool calls itself, in a temporary project, so it needs no provider. Its client needs `mcp` 2.
To give your own agent these tools, run `askonce init --host claude` (or cursor, vscode, codex) in your project.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

CODE = "def log_in(user, password):\n    verify_hash(user, password)\n    return issue_token(user, minutes=30)\n"
QUESTION = "How does authentication work in this repository?"
ANALYSIS = "log_in in auth.py checks the password hash and issues a session token that lasts 30 minutes."
REWORDED = "Where do users get signed in, and how long does a session last?"


async def call(client: Client, tool: str, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(f"{tool} failed: {result.content}")
    return result.structured_content


async def recall(client: Client, question: str) -> None:
    print(f"asked: {question}")
    found = await call(client, "cache_query", text=question)
    for match in found["matches"]:
        print(f"  found: {match['response']}")
    for entry in found.get("outdated", []):
        print(f"  outdated: {entry['prompt']} {entry['changes']}")


async def main(project: Path) -> None:
    source = project / "auth.py"
    source.write_text(CODE)
    arguments = ["-m", "askonce", "mcp", "--project", str(project), "--store", str(project / "store")]
    # On a first run, a search waits for the models' download instead of going on without them.
    env = {**os.environ, "ASKONCE_MODEL_WAIT": "600"}
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=env)) as client:
        await call(client, "cache_set", prompt=QUESTION, response=ANALYSIS, sources=["auth.py::log_in"])
        print(f"stored: {QUESTION}")
        await recall(client, REWORDED)

        source.write_text(CODE.replace("minutes=30", "minutes=5"))
        print("edited: sessions now last 5 minutes")
        await recall(client, REWORDED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
