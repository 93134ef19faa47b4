"""The public evaluation data, which is not part of this repository. `python -m bench.data` says what is missing."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / ".bench"  # what is slow to make and the same each time

folder = ROOT.parent / "shared" / "data"
long = False  # whole data sets and the largest sizes

RECORDED = "wire"  # a folder of recorded exchanges with the providers, one JSON file each
_CORPUS = ("pairs/quora", "pairs/medical", "streams/banking77", "streams/clinc150", "code/nl2bash")
_PAIRS = ("pairs/support", "pairs/quora", "pairs/swaps", "pairs/medical", "pairs/chinese", "code/humaneval")
BENCHMARKS = {
    "defaults": ("streams/webquestions", "code/spider", "code/nl2bash"),
    "store": _CORPUS,
    "eviction": ("streams/banking77",),
    "pairs": _PAIRS,
    "ablation": ("pairs/support", "pairs/swaps", "pairs/medical"),
    "streams": ("streams/banking77",),
    "learning": ("streams/banking77", "streams/clinc150", "pairs/support", "answers/alpaca_eval"),
    "conversations": ("pairs/conversations",),
    "load.overload": ("streams/webquestions", "pairs/quora", "answers/alpaca_eval"),
    "scale": _CORPUS,
    "meaning": _CORPUS,
    "rivals": _CORPUS,
    "proxy": _CORPUS,
}


class MissingDataError(Exception):
    pass


def rows(name: str) -> list[dict[str, Any]]:
    path = folder / f"{name}.jsonl"
    if not path.is_file():
        raise MissingDataError(f"{path} is missing; docs/benchmarks.md says where the data comes from.")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def report() -> str:
    """Which benchmarks and tests lack their data."""
    lines = []
    for benchmark, names in BENCHMARKS.items():
        if missing := [f"{name}.jsonl" for name in names if not (folder / f"{name}.jsonl").is_file()]:
            lines.append(f"  the benchmark {benchmark} lacks {', '.join(missing)}")
    if not (folder / RECORDED).is_dir():
        lines.append(f"  the tests on recorded exchanges (formats, doctor, simulated provider) lack {RECORDED}/*.json")
    if not lines:
        return f"Every benchmark and test has its data, in {folder}."
    return "\n".join([f"Skipped for want of data in {folder} (see docs/benchmarks.md):", *lines])


if __name__ == "__main__":
    print(report())
