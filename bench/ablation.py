"""What the guards are worth: the pairs that would be served without one of them, and without all of them."""

import tempfile
from collections.abc import Collection, Sequence

from askonce import Cache
from askonce.rules.case import Reason
from askonce.rules.serve import ALWAYS, DOUBTS, IN_OTHER_WORDS
from bench import data, report
from bench.pairs import QUICK_PAIRS, Pair, held_out, load

# These say what is compared, or read an answer, which a pair does not have.
_NOT_GUARDS = {Reason.LANGUAGE, Reason.SIMILARITY, Reason.MATERIAL, Reason.EXACT_ONLY, Reason.DATA, Reason.TOOLS}
GUARDS = [
    each for each in dict.fromkeys([*ALWAYS, *IN_OTHER_WORDS, Reason.SUBJECT, *DOUBTS]) if each not in _NOT_GUARDS
]
PROFILES = ("default", "paraphrase")


def run() -> None:
    pairs = load("support") + load("swaps") + held_out("tuning") + held_out("test")
    pairs += load("medical")[: None if data.long else QUICK_PAIRS]
    refusing = [refusals(pairs, profile) for profile in PROFILES]
    groups = {guard.value: [guard] for guard in GUARDS} | {"all of these": GUARDS}
    rows = [[name, *(served_without(group, pairs, each) for each in refusing)] for name, group in groups.items()]
    valid = sum(pair.same for pair in pairs)
    title = f"Of {valid} valid pairs and {len(pairs) - valid} traps, those that are served too without a guard"
    report.table(title, ["Without", *(f"{profile}: valid, traps" for profile in PROFILES)], rows)


def refusals(pairs: Sequence[Pair], profile: str) -> list[set[str]]:
    with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
        explained = (cache.explain(pair.a, pair.b, answer="", profile=profile) for pair in pairs)
        return [{check.name for check in each.checks if not check.passed} for each in explained]


def served_without(group: Collection[str], pairs: Sequence[Pair], refusing: Sequence[set[str]]) -> str:
    freed = [pair.same for pair, names in zip(pairs, refusing, strict=True) if names and names <= set(group)]
    return f"{sum(freed)}, {len(freed) - sum(freed)}"
