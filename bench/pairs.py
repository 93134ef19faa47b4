"""Valid pairs and traps served through `lookup`, beside plain cosine on the same embedder."""

import json
import random
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from askonce import Cache
from bench import data, report

TEMPLATE = "Answer from the context alone.\nContext: {context}\nQuestion: {question}\nAnswer:"
CONTEXT = (
    "Our help centre covers accounts, billing, deliveries, travel and health services. Staff answer within one "
    "working day, and urgent cases are passed to a specialist team. Customers can manage most settings themselves "
    "from the account page, where past statements and messages are kept for seven years. Prices and opening times "
    "vary by branch, and each branch lists its own. Where these notes and a signed contract differ, the contract "
    "applies. Complaints that cannot be settled go to an independent ombudsman, free of charge."
)
# Model-written.
INSTRUCTIONS = [
    ("Complete the following Python function.", "Please finish this Python function."),
    ("Implement this function:", "Write the body of the function below:"),
    ("Fill in the missing implementation.", "Can you complete the code so that it does what the docstring says?"),
    ("Explain what this function does.", "What does the following function do?"),
    ("Write unit tests for this function.", "Could you come up with some unit tests for the code below?"),
    ("What is the time complexity of this function?", "What's this function's time complexity?"),
]
_CHANGES = {"==": "!=", "<": ">", "+": "-", "True": "False", "int": "float", "str": "bytes", "0": "1", "2": "3"}

PROFILES = {"default+template": {"template": TEMPLATE}, "default+strict keys": {"strict": True}}
HELD_OUT = data.ROOT / "training" / "data" / "held_out"
HEADER = ["Data", "Policy", "Valid pairs served", "Traps served"]
QUICK_PAIRS = 600


class Pair(NamedTuple):
    a: str
    b: str
    same: bool
    language: str = ""


def run() -> None:
    support, unseen, languages = load("support"), held_out("test"), held_out("languages")
    wrapped = [pair._replace(a=wrap(pair.a), b=wrap(pair.b)) for pair in support]
    most = None if data.long else QUICK_PAIRS
    sets = [
        ("support", support, ("default", "paraphrase", "strict", "default+strict keys")),
        ("support in a RAG template", wrapped, ("default", "default+template")),
        ("held out", unseen, ("default", "paraphrase", "strict")),
        ("swaps", load("swaps"), ("default",)),
        ("medical", load("medical"), ("default", "paraphrase")),
        ("quora", load("quora")[:most], ("default",)),
        ("HumanEval", code_pairs(), ("code",)),
        ("held out, six languages", languages, ("multilingual",)),
        ("chinese", load("chinese")[:most], ("multilingual",)),
    ]
    rows = []
    for name, pairs, profiles in sets:
        outcomes = decide(pairs, profiles, baseline=True)
        if pairs is support:
            outcomes["default, no verifier"] = decide(pairs, ["default"], verifier=None)["default"]
        rows += [[name, policy, *score(pairs, served)] for policy, served in outcomes.items()]
        for language in sorted({pair.language for pair in pairs} - {""}):
            chosen = [each for each in zip(pairs, outcomes[profiles[0]], strict=True) if each[0].language == language]
            rows.append([f"  {language}", profiles[0], *score(*zip(*chosen, strict=True))])
    report.table("Pairs, with 95% intervals", HEADER, rows)


def decide(
    pairs: Sequence[Pair], profiles: Sequence[str], baseline: bool = False, **settings: object
) -> dict[str, list[bool]]:
    """Store `a`, ask `b`. Each pair has a namespace of its own."""
    with tempfile.TemporaryDirectory() as folder, Cache(folder, profiles=PROFILES, **settings) as cache:
        embedder, _ = cache._engine.indexer.embedder(None)

        def one(number: int, pair: Pair) -> dict[str, bool]:
            cache.set("m", pair.a, "reply", namespace=str(number))
            served = {"cosine ≥ 0.92": embedder.cosine(pair.a, pair.b) >= 0.92} if baseline else {}
            return served | {
                name: cache.lookup("m", pair.b, profile=name, namespace=str(number)).hit for name in profiles
            }

        with ThreadPoolExecutor(2) as pool:
            decided = list(pool.map(one, range(len(pairs)), pairs))
    return {policy: [each[policy] for each in decided] for policy in decided[0]}


def score(pairs: Sequence[Pair], served: Sequence[bool]) -> list[str]:
    valid, traps = (
        [hit for pair, hit in zip(pairs, served, strict=True) if pair.same == same] for same in (True, False)
    )
    return [report.share(sum(hits), len(hits)) for hits in (valid, traps)]


def load(name: str) -> list[Pair]:
    return [Pair(row["a"], row["b"], row["same"]) for row in data.rows(f"pairs/{name}")]


def held_out(name: str) -> list[Pair]:
    """Model-written pairs by a writer who had no part in the training data. Nothing is tuned on them."""
    rows = map(json.loads, (HELD_OUT / f"{name}.jsonl").read_bytes().splitlines())
    return [Pair(row["a"], row["b"], row["same"], row.get("language", "")) for row in rows]


def wrap(question: str) -> str:
    return TEMPLATE.format(context=CONTEXT, question=question)


def code_pairs() -> list[Pair]:
    """For each function: a reworded instruction, and the same instruction with one token changed."""
    chance, pairs = random.Random(0), []
    for at, row in enumerate(data.rows("code/humaneval")):
        code, (first, second) = row["text"], INSTRUCTIONS[at % len(INSTRUCTIONS)]
        layout = chance.choice(["{0}\n\n```python\n{1}```", "{0}\n\n{1}", "{0}\n{1}"])
        token = chance.choice(
            [m for m in re.finditer(r"==|[<+]|\w+", code) if m[0] in _CHANGES or "_" in m[0]]
            or [re.search(r"(?<=def )\w+", code)]
        )
        changed = code[: token.start()] + _CHANGES.get(token[0], token[0] + "s") + code[token.end() :]
        stored = layout.format(first, code)
        pairs += [
            Pair(stored, layout.format(second, code), True),
            Pair(stored, layout.format(first, changed), False),
        ]
    return pairs
