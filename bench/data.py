"""The public evaluation data, which is not part of this repository."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / ".bench"  # what is slow to make and the same each time

folder = ROOT.parent / "shared" / "data"
long = False  # whole data sets and the largest sizes


class MissingDataError(Exception):
    pass


def rows(name: str) -> list[dict[str, Any]]:
    path = folder / f"{name}.jsonl"
    if not path.is_file():
        raise MissingDataError(f"{path} is missing; docs/benchmarks.md says where the data comes from.")
    return [json.loads(line) for line in path.read_bytes().splitlines()]
