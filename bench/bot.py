"""A support bot with retrieval, replayed through the proxy."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import data, peers
from bench.report import share, table, verdict

_FRAMEWORKS = (
    "langchain-classic>=1,<2",
    "langchain-openai>=1,<2",
    "llama-index-core>=0.14,<1",
    "llama-index-llms-openai-like",
)
_TARGETS = {"settings": 0.5, "askonce object": 0.6}


def run() -> None:
    python = peers.environment("frameworks", *_FRAMEWORKS) / "python"
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "bench.in_peer.bot", sys.executable, folder, str(600 if data.long else 200)]
        subprocess.run(command, check=True, cwd=data.ROOT)
        runs = json.loads(Path(folder, "calls.json").read_bytes())
    exact, rows = runs.pop("exact"), []
    open_to_gain = [at for at, call in enumerate(exact) if call["servable"] and not call["hit"]]
    for name, calls in runs.items():
        hits, gained = sum(each["hit"] for each in calls), sum(calls[at]["right_hit"] for at in open_to_gain)
        wrong, crossed = (
            sum(each["hit"] and not each["right_hit"] for each in calls),
            sum(each["crossed"] for each in calls),
        )
        met = gained >= _TARGETS.get(name, 0) * len(open_to_gain) and wrong <= 0.01 * hits and not crossed
        rows.append(
            [name, share(gained, len(open_to_gain)), share(wrong, hits), crossed, verdict(met) * (name in _TARGETS)]
        )
    title = f"A support bot: {len(exact)} calls, {sum(each['hit'] for each in exact)} served by an exact cache"
    table(title, ["Set-up", "Served, of those that safely could be", "Wrong per hit", "Names crossed", "Target"], rows)
