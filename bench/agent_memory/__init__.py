"""A coding agent's memory on real packages: finding analyses, keeping them across releases, and the tokens it takes.

The limits in `askonce.search.ranking` were chosen on the `tuning` questions. The `fresh` ones only confirm them.
"""

import asyncio
import json
import re
import sqlite3
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from mcp import Client

from askonce import Cache
from askonce.hosts import hooks
from askonce.mcp.server import build_server
from bench import corpus, data, report
from bench.agent_memory import releases
from bench.agent_memory.packages import CLICK, COMMANDS, FLASK, H11, JINJA2, REQUESTS, TOMLKIT, Package

Reply = dict[str, Any]
FULL_STORE = 10_000
PARTS = {"tuning": (REQUESTS, CLICK, JINJA2, H11), "fresh": (FLASK, TOMLKIT)}


def run() -> None:
    for part, packages in PARTS.items():
        if data.long or part == "fresh":
            report_search(part, packages)
    with tempfile.TemporaryDirectory() as store, Cache(store, project=FLASK.release(FLASK.version)) as cache:
        for each in FLASK.analyses().values():
            _store(cache, each)
        questions = [text for _, text in FLASK.questions("fresh")]
        _report_tokens(cache, *(asyncio.run(_ask(cache, questions, each)) for each in (False, True)), _token_counter())
        _report_time(cache, questions)
    releases.run(CLICK)


def report_search(part: str, packages: Sequence[Package]) -> None:
    seen = sum((_search(package, part) for package in packages), Counter[str]())
    answerable, queries = seen["answerable"], 2 * seen["answerable"] + seen["unanswerable"]

    def row(what: str, whole: int, target: float = 0, at_most: bool = False) -> list[str]:
        met = seen[what] <= target * whole if at_most else seen[what] >= target * whole
        bound = f"{'at most' if at_most else 'at least'} {target:.0%}"
        return [what, report.share(seen[what], whole), *([bound, report.verdict(met)] if target else ["", ""])]

    report.table(
        f"{' and '.join(each.name for each in packages)}: {seen['analyses']} analyses, {part} questions",
        ["", "Measured", "Target", ""],
        [
            row("the right entry is first", answerable, 0.85),
            row("the right entry is first by BM25", answerable),
            row("the right entry is in the first two", answerable),
            row("the right entry is in the first two by BM25", answerable),
            row("answerable, with an empty reply", answerable),
            row("answerable, with a right mark", answerable, 0.4),
            row("queries with a wrong mark", queries, 0.01, at_most=True),
            row("the hook names the right entry", answerable),
            row("the hook is silent: unanswerable", seen["unanswerable"], 0.8),
            row("the hook is silent: own analysis removed", answerable, 0.8),
            row("the hook is silent: ordinary commands", len(packages) * len(COMMANDS), 0.8),
        ],
    )


def _search(package: Package, part: str) -> Counter[str]:
    """Every question is asked of the whole store, and then of the store without its own analysis."""
    analyses, questions, project = package.analyses(), package.questions(part), package.release(package.version)
    seen = Counter(analyses=len(analyses))
    with tempfile.TemporaryDirectory() as store, Cache(store, project=project) as cache:

        def hook(prompt: str) -> str:
            event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": str(project), "prompt": prompt}
            return hooks.answer(json.dumps(event).encode(), {"store": store, "project": project}) or ""

        ids = {label: _store(cache, each) for label, each in analyses.items()}
        for label, text in questions:
            matches, named = cache.query(text), hook(text)
            seen["queries with a wrong mark"] += any(
                each.answers and each.entry.id != ids.get(label) for each in matches
            )
            if label not in ids:
                seen.update({"unanswerable": 1, "the hook is silent: unanswerable": not named})
                continue
            seen.update({"answerable": 1, "answerable, with an empty reply": not matches})
            seen["the hook names the right entry"] += ids[label] in named
            seen["answerable, with a right mark"] += any(
                each.answers and each.entry.id == ids[label] for each in matches
            )
            by_bm25 = [ids[each] for each in _by_bm25(analyses, text)]
            for by, found in (("", [each.entry.id for each in matches]), (" by BM25", by_bm25)):
                seen[f"the right entry is first{by}"] += ids[label] in found[:1]
                seen[f"the right entry is in the first two{by}"] += ids[label] in found[:2]
        seen["the hook is silent: ordinary commands"] = sum(not hook(each) for each in COMMANDS)
        for removed, id in ids.items():
            cache.invalidate(id)
            for text in (text for label, text in questions if label == removed):
                seen["queries with a wrong mark"] += any(each.answers for each in cache.query(text))
                seen["the hook is silent: own analysis removed"] += not hook(text)
            _store(cache, analyses[removed])
    return seen


def _store(cache: Cache, analysis: dict[str, Any]) -> str:
    return cache.set("agent", analysis["question"], analysis["answer"], sources=analysis["sources"]).id


def _by_bm25(analyses: dict[str, dict[str, Any]], text: str) -> list[str]:
    """SQLite's own, with stemming."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE notes USING fts5(label UNINDEXED, text, tokenize=porter)")
        rows = [(label, f"{each['question']} {each['answer']}") for label, each in analyses.items()]
        database.executemany("INSERT INTO notes VALUES (?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", text))
        return [label for (label,) in database.execute("SELECT label FROM notes(?) ORDER BY rank", (any_word,))]


async def _ask(cache: Cache, questions: Sequence[str], compact: bool) -> list[Reply]:
    async with Client(build_server(cache, compact)) as client:
        results = [await client.call_tool("cache_query", {"text": text}) for text in questions]
    return [each.structured_content | {"text": each.content[0].text} for each in results]


def _report_time(cache: Cache, questions: Sequence[str]) -> None:
    texts = corpus.prompts(FULL_STORE)
    corpus.load(cache, texts, corpus.vectors(cache, texts))
    embedder, _ = cache._engine.indexer.embedder(None)
    cache.query("Are the indexes loaded?")
    embedder.passage.cache_clear()
    queries, embeddings = report.side_by_side(questions, cache.query, embedder.passage_afresh)
    row = report.ratio_row("a query", queries, "one embedding", embeddings, 20)
    report.table(f"Among {FULL_STORE:,} other entries", ["", "Time", "Beside", "Ratio of medians", ""], [row])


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
