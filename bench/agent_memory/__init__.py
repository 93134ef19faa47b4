"""A coding agent's memory on real packages: finding analyses, keeping them across releases, and the tokens it takes.

The limits in `askonce.search.ranking` were chosen on the `tuning` questions. The `fresh` ones only confirm them.
"""

import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mcp import Client

from askonce import Cache
from askonce.mcp.server import build_server
from bench import report
from bench.agent_memory import releases
from bench.agent_memory.packages import CLICK, REQUESTS, Package

Reply = dict[str, Any]


def run() -> None:
    tokens = _token_counter()
    for package, parts in ((REQUESTS, ["tuning"]), (CLICK, ["tuning", "fresh"])):
        with tempfile.TemporaryDirectory() as store, Cache(store, project=package.release(package.version)) as cache:
            ids = {
                label: cache.set("agent", each["question"], each["answer"], sources=each["sources"]).id
                for label, each in package.analyses().items()
            }
            for part in parts:
                labels, questions = zip(*package.questions(part), strict=True)
                replies, seconds = asyncio.run(_ask(cache, questions, compact=False))
                _report_search(package, part, list(map(ids.get, labels)), replies, seconds)
                if part == "fresh":
                    compact, _ = asyncio.run(_ask(cache, questions, compact=True))
                    _report_tokens(cache, replies, compact, tokens)
    releases.run(CLICK)


async def _ask(cache: Cache, questions: Sequence[str], compact: bool) -> tuple[list[Reply], list[float]]:
    replies, seconds = [], []
    async with Client(build_server(cache, compact)) as client:
        for text in questions:
            started = time.perf_counter()
            result = await client.call_tool("cache_query", {"text": text})
            seconds.append(time.perf_counter() - started)
            replies.append(result.structured_content | {"text": result.content[0].text})
    return replies, seconds


def _report_search(
    package: Package, kind: str, wanted: Sequence[str | None], replies: Sequence[Reply], times: list[float]
) -> None:
    found = [(id, reply["matches"]) for id, reply in zip(wanted, replies, strict=True)]
    answerable, unanswerable = [each for each in found if each[0]], [matches for id, matches in found if not id]
    first = sum(bool(matches) and matches[0]["id"] == id for id, matches in answerable)
    marks = [match["id"] == id for id, matches in found for match in matches if match["answers"]]
    offered = [match["id"] == id for id, matches in found for match in matches]
    reusable = sum(match["id"] == id and match["reusable"] for id, matches in answerable for match in matches)

    def row(what: str, part: int, whole: int, target: float = 0, at_most: bool = False) -> list[str]:
        met = part <= target * whole if at_most else part >= target * whole
        bound = f"{'at most' if at_most else 'at least'} {target:.0%}"
        return [what, report.share(part, whole), *([bound, report.verdict(met)] if target else ["", ""])]

    report.table(
        f"{package.name} {package.version}: {len(package.analyses())} analyses, {len(found)} {kind} questions",
        ["", "Measured", "Target", ""],
        [
            row("the right entry is first", first, len(answerable), 0.9),
            row("it is marked `answers`", sum(marks), len(answerable), 0.7),
            row("it is marked `reusable`", reusable, len(answerable)),
            row("wrong marks", marks.count(False), len(marks), 0.02, at_most=True),
            row("unanswerable questions without a match", unanswerable.count([]), len(unanswerable), 0.8),
            row("other entries among those offered", offered.count(False), len(offered)),
            ["time of a query", report.spread(times), "", ""],
        ],
    )


def _report_tokens(cache: Cache, full: Sequence[Reply], compact: Sequence[Reply], tokens: Callable[[str], int]) -> None:
    def beyond_answer(replies: Sequence[Reply]) -> str:
        extra = [tokens(each["text"]) - sum(tokens(m["response"]) for m in each["matches"][:1]) for each in replies]
        return f"median {statistics.median(extra):.0f}, most {max(extra)}"

    async def definitions(compact: bool, fields: set[str] | None) -> int:
        async with Client(build_server(cache, compact)) as client:
            listed = (await client.list_tools()).tools
            dumped = [tool.model_dump(include=fields, by_alias=True, exclude_none=True) for tool in listed]
            return tokens(json.dumps(dumped, separators=(",", ":")))

    def both(fields: set[str] | None) -> list[int]:
        return [asyncio.run(definitions(each, fields)) for each in (False, True)]

    def matched(replies: Sequence[Reply]) -> list[Reply]:
        return [each for each in replies if each["matches"]]

    report.table(
        "Tokens, by GPT-2's tokenizer",
        ["", "Default", "`--compact`", "Target"],
        [
            ["tool definitions: names, descriptions, arguments", *both({"name", "description", "input_schema"}), 2000],
            ["the same with annotations and output schemas", *both(None), 2000],
            ["a query's reply, beyond its first answer", *map(beyond_answer, map(matched, (full, compact))), 150],
        ],
    )


def _token_counter() -> Callable[[str], int]:
    from huggingface_hub import hf_hub_download

    from askonce.models.tokenizer import Tokenizer

    tokenizer = Tokenizer(Path(hf_hub_download("openai-community/gpt2", "tokenizer.json")))
    return lambda text: len(tokenizer.encode(text).ids)
