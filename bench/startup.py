"""What an exact hit costs, and what a short script pays for the little that it uses."""

import compileall
import hashlib
import json
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import diskcache

import askonce
from askonce import Cache
from askonce.core.keys import Owner, make_key
from askonce.store.records import Answer, EntryOptions, ExportedEntry
from bench import report
from bench.corpus import MODEL, PARAMS

ENTRIES, TURNS, TURN = 100_000, 20, 1000
QUESTION, REWORDED = "How do I reset my password?", "How can I reset my password?"

_HEAD = f"import sys\nfolder, prompt, MODEL, PARAMS = *sys.argv[1:], {MODEL!r}, {PARAMS!r}\n"
_OURS = "import askonce\ncache = askonce.Cache(folder, default_profile={!r})\nassert {}"
_PEER = """import diskcache, hashlib, json
key = hashlib.sha256(json.dumps([MODEL, prompt, PARAMS], sort_keys=True).encode()).hexdigest()
assert diskcache.Cache(folder).get(key)"""
# Linux hands `ru_maxrss` down from parent to child, so a script reads its own peak.
_PEAK = """
if sys.platform == "linux":
    print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))"""


def run() -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 8))) for _ in range(2000)]
    # An exact hit never reads the word index, so answers of one long word only make the store quicker to fill.
    answers = ["".join(chance.choices(string.ascii_lowercase, k=1024)) for _ in range(100)]
    stored = {" ".join(chance.choices(words, k=12)): chance.choice(answers) for _ in range(ENTRIES)}
    compileall.compile_dir(Path(askonce.__file__).parent, quiet=1)  # as pip does, and did for diskcache
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "store"), Path(scratch, "diskcache")
        fill(ours, theirs, stored)
        prompt = next(iter(stored))
        rows = [*exact_hit(ours, theirs, list(stored)), *first_hit(ours, theirs, prompt)]
        rows += [*first_use(Path(scratch)), opening(ours, prompt), help_text()]
    title = f"Exact hits and start-up, {ENTRIES:,} entries of 1 KB"
    report.table(title, ["Operation", "Median", "Beside", "Target", ""], rows)


def peer_key(prompt: str) -> str:
    return hashlib.sha256(json.dumps([MODEL, prompt, PARAMS], sort_keys=True).encode()).hexdigest()


def fill(ours: Path, theirs: Path, stored: dict[str, str]) -> None:
    options = EntryOptions(86_400, 0)
    records = [
        ExportedEntry(make_key(Owner("default"), MODEL, prompt, PARAMS), Answer(answer, embed="never"), options, {})
        for prompt, answer in stored.items()
    ]
    with Cache(ours, max_entries=2 * ENTRIES) as cache:
        cache.internal.engine.store.load("the benchmark", lambda: enumerate(records))
    with diskcache.Cache(str(theirs)) as peer, peer.transact():
        for prompt, answer in stored.items():
            peer.set(peer_key(prompt), answer, expire=86_400)


def exact_hit(ours: Path, theirs: Path, stored: list[str]) -> list[list[str]]:
    """Both sides count their hits."""
    with Cache(ours) as cache, diskcache.Cache(str(theirs), statistics=True) as peer:
        chance = random.Random(1)

        def times(call: Callable[[str], object]) -> tuple[list[float], list[float]]:
            """In long turns, as a program would use either: each keeps its own pages warm."""
            own, peers = [], []
            for turn in (chance.choices(stored, k=TURN) for _ in range(TURNS)):
                own += report.side_by_side(turn, call)[0]
                peers += report.side_by_side(turn, lambda prompt: peer.get(peer_key(prompt)))[0]
            return own, peers

        get, peers = times(lambda prompt: cache.get(MODEL, prompt, PARAMS))
        rows = [
            report.ratio_row("exact hit", get, "diskcache", peers, 0.8),
            _beside("the same by `lookup`", *times(lambda prompt: cache.lookup(MODEL, prompt, PARAMS))),
            _beside(
                "the same by `get_or_compute`", *times(lambda prompt: cache.get_or_compute(MODEL, prompt, str, PARAMS))
            ),
        ]
        assert peer.stats(enable=False)[0] == cache.stats().exact_hits == 3 * TURNS * TURN
    return rows


def first_hit(ours: Path, theirs: Path, prompt: str) -> list[list[str]]:
    """From the start of the process to its end."""
    get, fetch, peers = report.side_by_side(
        [prompt] * 21,
        partial(script, _OURS.format("default", "cache.get(MODEL, prompt, PARAMS)"), ours),
        partial(script, _OURS.format("default", "cache.get_or_compute(MODEL, prompt, str, PARAMS)"), ours),
        partial(script, _PEER, theirs),
    )
    return [
        report.ratio_row("a new process's first exact hit", get, "diskcache", peers, 2.5),
        _beside("the same by `get_or_compute`", fetch, peers),
    ]


def first_use(scratch: Path) -> list[list[str]]:
    def row(what: str, code: str, folder: Path, prompts: list[str]) -> list[str]:
        times, peak = [], ""
        for prompt in prompts:
            started, peak = time.perf_counter(), script(code + _PEAK, folder, prompt)
            times.append(time.perf_counter() - started)
        return [what, report.duration(statistics.median(times)), peak and f"{int(peak) / 1024:.0f} MiB", "", ""]

    with Cache(scratch / "reworded") as cache:
        cache.set(MODEL, QUESTION, "Open the settings page and choose a new one.", PARAMS)
    miss = _OURS.format("exact", "cache.fetch(MODEL, prompt, lambda: 'It is in the manual.', PARAMS).entry")
    hit = _OURS.format("default", "cache.lookup(MODEL, prompt, PARAMS).kind == 'semantic'")
    return [
        row("a new process's miss under `exact`", miss, scratch / "missed", [f"What is part {n}?" for n in range(5)]),
        row("a new process's hit by meaning", hit, scratch / "reworded", [REWORDED]),
    ]


def script(code: str, folder: Path, prompt: str) -> str:
    return subprocess.check_output([sys.executable, "-c", _HEAD + code, os.fspath(folder), prompt], text=True)


def opening(folder: Path, prompt: str) -> list[str]:
    def open_and_read() -> None:
        with Cache(folder) as cache:
            assert cache.get(MODEL, prompt, PARAMS)

    median = statistics.median(report.seconds(open_and_read) for _ in range(20))
    return ["open, read one, close", report.duration(median), "", "under 100 ms", report.verdict(median < 0.1)]


def help_text() -> list[str]:
    command = [Path(sys.executable).with_name("askonce"), "--help"]
    median = statistics.median(report.seconds(subprocess.check_output, command) for _ in range(9))
    return ["`askonce --help`", report.duration(median), "", "under 0.3 s", report.verdict(median < 0.3)]


def _beside(what: str, ours: list[float], peers: list[float]) -> list[str]:
    ratio = statistics.median(ours) / statistics.median(peers)
    return [what, report.spread(ours), f"diskcache: {report.spread(peers)}", f"{ratio:.2f}x", ""]
