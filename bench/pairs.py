"""Valid pairs and traps served through `lookup`, beside plain cosine on the same embedder."""

import random
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from askonce import Cache
from askonce.matching.operator_key import operator_key
from askonce.matching.reading import read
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

PROFILES = {
    "default+template": {"template": TEMPLATE},
    "paraphrase+template": {"extends": "paraphrase", "template": TEMPLATE},
    "default+strict": {"strict": True},
    "paraphrase+strict": {"extends": "paraphrase", "strict": True},
}
BOTH = ("default", "paraphrase")
HEADER = ["Data", "Policy", "Valid pairs served", "Traps served", "Precision", "Held-out third: valid, traps"]


class Pair(NamedTuple):
    a: str
    b: str
    same: bool
    held_out: bool  # every third row was not looked at while the guards were written


def run() -> None:
    support = load("support")
    wrapped = [pair._replace(a=wrap(pair.a), b=wrap(pair.b)) for pair in support]
    quora = load("quora") if data.long else [pair for pair in load("quora") if pair.held_out][:3000]
    sets = [
        ("support", support, BOTH),
        ("support in a RAG template", wrapped, (*BOTH, "default+template", "paraphrase+template")),
        ("swaps", load("swaps"), BOTH),
        ("quora", quora, ("default",)),
        ("medical", load("medical"), BOTH),
        ("chinese", load("chinese"), BOTH),
        ("HumanEval", code_pairs(), ("code",)),
    ]
    rows = []
    for name, pairs, profiles in sets:
        outcomes = decide(pairs, profiles, baseline=True)
        rows += [[name, policy, *score(pairs, served)] for policy, served in outcomes.items()]
    report.table("Pairs, with 95% intervals", HEADER, rows)
    trade_offs(support + load("swaps") + quora[:1500])


def trade_offs(pairs: list[Pair]) -> None:
    outcomes = decide(pairs, (*BOTH, "default+strict", "paraphrase+strict"))
    outcomes |= {
        f"{policy}, no verifier": each
        for policy, each in decide(pairs, ("default", "default+strict"), verifier=None).items()
    }
    listed = [any(operator_key(read(text).tokens).actions for text in pair[:2]) for pair in pairs]
    parts = {
        "all": [True] * len(pairs),
        "a listed verb": listed,
        "other verbs": [not each for each in listed],
        "five words or fewer": [min(len(text.split()) for text in pair[:2]) <= 5 for pair in pairs],
    }

    def cell(served: list[bool], chosen: list[bool]) -> str:
        return ", ".join(
            f"{sum(each)}/{len(each)}"
            for same in (True, False)
            for each in [
                [hit for pair, hit, take in zip(pairs, served, chosen, strict=True) if take and pair.same == same]
            ]
        )

    rows = [[policy, *(cell(served, chosen) for chosen in parts.values())] for policy, served in outcomes.items()]
    report.table(
        "Strict keys and the verifier on support, swaps and quora: valid, traps served", ["Policy", *parts], rows
    )


def decide(
    pairs: Sequence[Pair], profiles: Sequence[str], baseline: bool = False, **settings: object
) -> dict[str, list[bool]]:
    """Store `a`, ask `b`. Each pair has a namespace of its own."""
    with tempfile.TemporaryDirectory() as folder, Cache(folder, profiles=PROFILES, **settings) as cache:
        embedder, _ = cache._engine.indexer.embedder(None)

        def one(number: int, pair: Pair) -> dict[str, bool]:
            cache.set("m", pair.a, "answer", namespace=str(number))
            served = {"cosine ≥ 0.92": embedder.cosine(pair.a, pair.b) >= 0.92} if baseline else {}
            return served | {
                name: cache.lookup("m", pair.b, profile=name, namespace=str(number)).hit for name in profiles
            }

        with ThreadPoolExecutor(2) as pool:
            decided = list(pool.map(one, range(len(pairs)), pairs))
    return {policy: [each[policy] for each in decided] for policy in decided[0]}


def score(pairs: Sequence[Pair], served: Sequence[bool]) -> list[str]:
    valid, traps = (
        [(pair, hit) for pair, hit in zip(pairs, served, strict=True) if pair.same == same] for same in (True, False)
    )
    right, wrong = (sum(hit for _, hit in each) for each in (valid, traps))
    unseen = ([hit for pair, hit in each if pair.held_out] for each in (valid, traps))
    return [
        report.share(right, len(valid)),
        report.share(wrong, len(traps)),
        f"{right / (right + wrong):.3f}" if right + wrong else "",
        ", ".join(f"{sum(hits)}/{len(hits)}" for hits in unseen),
    ]


def load(name: str) -> list[Pair]:
    return [Pair(row["a"], row["b"], row["same"], at % 3 == 2) for at, row in enumerate(data.rows(f"pairs/{name}"))]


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
            Pair(stored, layout.format(second, code), True, at >= 100),
            Pair(stored, layout.format(first, changed), False, at >= 100),
        ]
    return pairs
