"""The proxy under bursts, large requests and a low limit of descriptors, beside the same with the cache skipped."""

import itertools
import json
import random
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx2

from askonce import Cache
from bench import data, report
from bench.load.callers import ROUTE, Result, body_of, burst, post, probing, question
from bench.servers import HEADERS, load, process_of, resident_mib, server

ROUNDS, DESCRIPTORS, TURNS = 3, 1024, 100
SKIP = {"x-askonce-skip": "true"}
_HEALTH = b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n"
_UVICORN = [sys.executable, "-m", "uvicorn", "--port", "PORT", "--log-level", "warning"]
_serials = itertools.count()

Row = list[str]


class Proxy(NamedTuple):
    """A running `askonce serve`, and a request that it has answered before."""

    url: str
    pid: int
    repeated: bytes


def run() -> None:
    rows: list[Row] = []
    with stand_in() as upstream:
        # One that leaves a backlog is the last on its server.
        for measures in ([exact_hits, long_prompts], [memory, large_bodies, many_streams], [short_misses]):
            with serving(upstream) as proxy:
                rows += [row for measure in measures for row in measure(proxy)]
        rows += tool_loop(upstream)
    report.table("Load", ["", "askonce", "Beside", "Target", ""], rows)


@contextmanager
def stand_in() -> Iterator[str]:
    with server([*_UVICORN, "--lifespan", "off", "--app-dir", data.ROOT, "bench.load.provider:app"], "/") as url:
        yield url


@contextmanager
def started(upstream: str, descriptors: int = DESCRIPTORS) -> Iterator[tuple[str, int]]:
    with tempfile.TemporaryDirectory() as folder, _started_in(folder, upstream, descriptors) as running:
        yield running


def _started_in(folder: str, upstream: str, descriptors: int = DESCRIPTORS) -> AbstractContextManager[tuple[str, int]]:
    """The hard limit of descriptors is lowered too, so the server cannot raise its own."""
    command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", sys.executable, "-m", "askonce", "serve"]
    command += ["--port", "PORT", "--store", folder, "--openai-upstream", f"{upstream}/v1"]
    return process_of(command, "/readyz", {"ASKONCE_IGNORE_HEADERS": "x-seconds,x-bytes"})


@contextmanager
def serving(upstream: str) -> Iterator[Proxy]:
    with started(upstream) as (url, pid):
        repeated = body_of(question("repeated"))
        for body in (repeated, *_new_bodies(3), repeated):
            _whole(burst(url, [body], {"x-seconds": "0"}))
        _until_idle(pid)
        yield Proxy(url, pid, repeated)


def long_prompts(proxy: Proxy) -> list[Row]:
    probes, ours, skipped, sent = [post(proxy.repeated), _HEALTH], [], [], []
    busy: list[list[float]] = [[], []]
    relaying: list[float] = []
    with probing(proxy.url, probes) as idle:
        time.sleep(1)
    for _ in range(ROUNDS):
        with probing(proxy.url, probes) as times:
            skipped.append(_last(burst(proxy.url, _new_bodies(100, 10_000), SKIP)))
        relaying += times[0]
    for _ in range(ROUNDS):  # the later ones also meet the embedding of the earlier ones' entries
        bodies = _new_bodies(100, 10_000)
        with probing(proxy.url, probes) as times:
            ours.append(_last(burst(proxy.url, bodies)))
        busy = [before + more for before, more in zip(busy, times, strict=True)]
        sent += bodies
        time.sleep(1)
    rows = [
        _ratio("100 streams with 10 KB prompts, until the last ends", ours, "cache skipped", skipped, 2),
        _count("their answers stored", _stored(proxy, sent), len(sent)),
    ]
    for name, during, alone in zip(("an exact hit", "/healthz"), busy, idle, strict=True):
        rows.append(_ratio(f"{name} meanwhile, p99", [report.p99(during)], "idle median", alone, 20))
        rows[-1][1] += f" (longest {report.duration(max(during))})"
    return [*rows, _ratio("an exact hit, p99", [report.p99(busy[0])], "amid skipped calls", [report.p99(relaying)])]


def short_misses(proxy: Proxy) -> list[Row]:
    ours, skipped, stored = [], [], 0
    for _ in range(ROUNDS):
        _until_idle(proxy.pid)
        skipped.append(_first_byte(burst(proxy.url, _new_bodies(400), SKIP)))
        ours.append(_first_byte(burst(proxy.url, bodies := _new_bodies(400))))
        stored += _stored(proxy, bodies)
    return [
        _ratio("400 short misses, median first byte", ours, "cache skipped", skipped, 1.5),
        _count("their answers stored", stored, 400 * ROUNDS),
    ]


def many_streams(proxy: Proxy) -> list[Row]:
    lasting = {"x-seconds": "4"}  # so that all are open at one time
    skipped, ours = (
        sum(not each.ok for each in burst(proxy.url, _new_bodies(500), lasting | more)) for more in (SKIP, {})
    )
    what = f"500 streams at {DESCRIPTORS:,} descriptors"
    return [[what, f"{ours} fail", f"cache skipped: {skipped} fail", "no more", report.verdict(ours <= skipped)]]


def large_bodies(proxy: Proxy) -> list[Row]:
    ours, skipped = [], []
    for _ in range(2):
        for times, headers in ((skipped, SKIP), (ours, {})):
            times.append(_last(burst(proxy.url, _new_bodies(1, 13_800_000), headers)))
            _until_idle(proxy.pid)
    return [_ratio("a 14 MB prompt, until its stream ends", ours, "cache skipped", skipped)]


def memory(proxy: Proxy) -> list[Row]:
    before, after, stored = resident_mib(proxy.pid), [], _sets(proxy)
    for rounds in (1, 9):
        for _ in range(rounds):
            _whole(burst(proxy.url, _new_bodies(20), {"x-bytes": "2000000"}))
            _until_idle(proxy.pid, 0.2)
        _until_idle(proxy.pid)
        time.sleep(1)  # the server looks at its memory once a second
        after.append(resident_mib(proxy.pid))
    first, last = after
    sizes = [f"{last:.0f} MiB", f"after one: {first:.0f} MiB (before: {before:.0f} MiB)"]
    target = [f"{last / first:.2f}x, at most 1.1x", report.verdict(last <= 1.1 * first)]
    return [
        ["memory after ten rounds of 20 streams of 2 MB", *sizes, *target],
        _count("their answers stored", _sets(proxy) - stored, 200),
    ]


def exact_hits(proxy: Proxy) -> list[Row]:
    _whole(burst(proxy.url, streamed := _new_bodies(100), {"x-seconds": "0"}))
    _until_idle(proxy.pid)
    bodies = [json.loads(body) | {"stream": False} for body in streamed]
    with httpx2.Client(headers=HEADERS) as client:
        for body in bodies:
            client.post(proxy.url + ROUTE, json=body, headers={"cache-control": "only-if-cached"}).raise_for_status()
    with server([*_UVICORN, "bench.bare_app:app"], ROUTE) as bare, tempfile.TemporaryDirectory() as scratch:
        turns = [[load(url + ROUTE, bodies, 32, 1, Path(scratch)) for url in (proxy.url, bare)] for _ in range(7)]
    ours, theirs = (statistics.median(each.per_second for each in side) for side in zip(*turns, strict=True))
    target = [f"{ours / theirs:.2f}x, at least 0.7x", report.verdict(ours / theirs >= 0.7)]
    return [["exact hits, 32 connections", f"{ours:,.0f}/s", f"bare Starlette: {theirs:,.0f}/s", *target]]


def tool_loop(upstream: str) -> list[Row]:
    """The task is random words, so that compression cannot hide a second copy."""
    pick = random.Random(0)

    def text(length: int) -> str:
        words = ["".join(pick.choices(string.ascii_lowercase, k=pick.randint(2, 10))) for _ in range(5000)]
        return " ".join(pick.choices(words, k=length // 7))

    messages: list[dict[str, object]] = [{"role": "user", "content": text(1_400_000)}]
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    with tempfile.TemporaryDirectory() as folder:
        with _started_in(folder, upstream) as (url, pid):
            for turn in range(TURNS):
                body = body_of("", messages=messages, tools=tools)
                _whole(burst(url, [body], {"x-seconds": "0"}))
                call = {"id": f"call_{turn}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
                messages.append({"role": "assistant", "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": text(2000)})
            _until_idle(pid)
        with Cache(folder, operator=True, embedder=None) as cache:
            entries = cache.stats().entries
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
    what, ratio = f"the store after a tool loop of {TURNS} turns ({entries} stored)", size / len(body)
    target = [f"{ratio:.2f}x, at most 3x", report.verdict(ratio <= 3 and entries == TURNS)]
    return [[what, f"{size / 1e6:.1f} MB", f"its last request: {len(body) / 1e6:.1f} MB", *target]]


def _new_bodies(count: int, length: int = 0) -> list[bytes]:
    return [body_of(question(next(_serials), length)) for _ in range(count)]


def _whole(results: list[Result]) -> list[Result]:
    if failed := [each for each in results if not each.ok]:
        raise RuntimeError(f"{len(failed)} calls failed, as with {failed[0].reply[:400]!r}")
    return results


def _last(results: list[Result]) -> float:
    return max(each.total for each in _whole(results))


def _first_byte(results: list[Result]) -> float:
    return statistics.median(each.first_byte for each in _whole(results))


def _stored(proxy: Proxy, bodies: list[bytes]) -> int:
    """A burst puts writes off by up to two seconds, so this waits until no more come."""
    time.sleep(2)
    before = -1
    while (now := _sets(proxy)) > before:
        before = now
        time.sleep(0.3)
    exactly: Mapping[str, str] = {"cache-control": "only-if-cached", "x-askonce-profile": "exact"}
    return sum(each.hit for each in burst(proxy.url, bodies, exactly))


def _sets(proxy: Proxy) -> int:
    return int(float(httpx2.get(f"{proxy.url}/metrics").text.partition("\naskonce_sets_total ")[2].split()[0]))


def _until_idle(pid: int, seconds: float = 1.2) -> None:
    """Until the server has used next to no processor time: by default, for longer than it puts off background work."""

    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    before = -100
    while (now := ticks()) - before > 3:
        before = now
        time.sleep(seconds)


def _ratio(what: str, ours: list[float], against: str, theirs: list[float], most: float | None = None) -> Row:
    one, other = statistics.median(ours), statistics.median(theirs)
    row = [what, report.duration(one), f"{against}: {report.duration(other)}", f"{one / other:.2f}x"]
    return (
        [*row, ""] if most is None else [*row[:3], f"{row[3]}, at most {most:g}x", report.verdict(one <= most * other)]
    )


def _count(what: str, found: int, wanted: int) -> Row:
    return [what, f"{found:,} of {wanted:,}", "", "all", report.verdict(found == wanted)]
