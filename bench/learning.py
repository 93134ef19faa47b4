"""What a cache with no settings earns on closed streams, how often it is wrong, and how well its judge does."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from askonce import Cache
from askonce.engine import groups
from bench import closed, corpus, data, other_rules, report
from bench.defaults.play import front_ends
from bench.defaults.streams import Row
from training import facts

QUICK_REQUESTS, LAST, WINDOW = 3000, 3000, 500
PICTURE = data.ROOT / "docs" / "saved_against_wrong.png"

Played = list[bool | None]  # For each request, None is a miss, and True a wrong hit.


class Case(NamedTuple):
    stream: str
    profile: str = "default"
    changing: bool = False

    def requests(self) -> list[closed.Request]:
        rows = closed.requests(self.stream, changing=self.changing)
        return rows if data.long or self.stream == "banking77" else rows[:QUICK_REQUESTS]


def run() -> None:
    banking, changing = Case("banking77"), Case("banking77", changing=True)
    cases = [banking, Case("clinc150"), Case("energie", "multilingual")]
    cases += [changing, *map(Case, closed.OWN)] if data.long else []
    with ProcessPoolExecutor(2) as pool:
        played = dict(zip(cases, pool.map(replay, cases), strict=True))
    results = {f"{case.stream}, {len(each):,}": each for case, each in played.items() if not case.changing}
    results[f"banking77, its first {QUICK_REQUESTS:,}"] = played[banking][:QUICK_REQUESTS]
    results[f"banking77, its last {LAST:,}"] = played[banking][-LAST:]
    if data.long:
        results[f"banking77, its first {QUICK_REQUESTS:,} through the proxy"] = through_proxy(banking)
        middle = len(played[changing]) // 2
        for start in range(middle - WINDOW, middle + 6 * WINDOW, WINDOW):
            name = f"banking77, {WINDOW} from {start - middle:+,} after a third of the answers change"
            results[name] = played[changing][start : start + WINDOW]
    report.table(
        "No settings", ["Stream", "Calls saved", "Wrong per hit"], [[k, *_shares(v)] for k, v in results.items()]
    )
    against_other_rules(banking, played[banking])
    traps_when_warm()
    judge_errors()


def replay(case: Case) -> Played:
    labels, played = {}, []
    with tempfile.TemporaryDirectory() as folder, Cache(folder, default_profile=case.profile, seed=0) as cache:
        for request in case.requests():
            found = cache.fetch("m", request.text, lambda answer=request.answer: answer)
            played.append(labels[found.entry.id] != request.label if found.hit else None)
            if found.entry and not found.hit:
                labels[found.entry.id] = request.label
    return played


def through_proxy(case: Case) -> Played:
    rows = [Row(text, answer, *[frozenset({label})] * 2) for text, label, answer in case.requests()[:QUICK_REQUESTS]]
    with front_ends() as ends:
        outcomes = ends.through_proxy(rows, "closed")
    return [each.source and each.source.gives != row.takes for row, each in zip(rows, outcomes, strict=True)]


def against_other_rules(case: Case, ours: Played) -> None:
    """The others are told whether two answers are the same, where askonce has only its judge."""
    requests = case.requests()
    with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
        vectors = corpus.vectors(cache, [each.text for each in requests])
    labels = [each.label for each in requests]
    curves = {
        "a plain threshold": {x: other_rules.by_threshold(vectors, labels, x) for x in other_rules.THRESHOLDS},
        "vCache's rule": {x: other_rules.by_vcache(vectors, labels, x) for x in other_rules.ERROR_BOUNDS},
        "askonce, with no settings": {"": ours},
    }
    rows = [[rule, setting, *_shares(played)] for rule, curve in curves.items() for setting, played in curve.items()]
    report.table(f"Other rules on {case.stream}", ["Rule", "Its setting", "Calls saved", "Wrong per hit"], rows)
    data.SCRATCH.mkdir(exist_ok=True)
    other_rules.draw(curves, len(labels), path := PICTURE if data.long else data.SCRATCH / PICTURE.name)
    print(f"\nThe picture is {path.relative_to(data.ROOT)}.")


def traps_when_warm() -> None:
    """Each stored question of the support pairs gets a group: itself and three other forms, with answers that agree."""
    rows, forms = data.rows("pairs/support"), ("{}", "{} Thanks!", "Hello. {}", "Quick question: {}")
    hits = {True: 0, False: 0}
    with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
        for number, row in enumerate(rows):
            for form in forms:
                answer = "The guide in our help centre explains each of the steps, with pictures."
                cache.set(f"model {number}", form.format(row["a"]), answer)
                groups.catch_up(cache.internal.engine)
            hits[row["same"]] += cache.lookup(f"model {number}", row["b"]).hit
    shares = [report.share(hits[same], sum(row["same"] == same for row in rows)) for same in (True, False)]
    report.table("The support pairs, each asked of a settled group", ["Valid pairs served", "Traps served"], [shares])


def judge_errors() -> None:
    real = data.rows("answers/alpaca_eval")
    chosen = [json.loads(line) for line in Path(__file__).with_name("changed_facts.jsonl").read_bytes().splitlines()]
    edits = [(real[x["row"]], x["start"], x["end"], x["with"]) for x in chosen if "with" in x]
    changed = [(row, row["other"][:start] + text + row["other"][end:]) for row, start, end, text in edits]
    desk = [each for family in facts.read_file(closed.HELD_OUT / "answers_marketplace.txt") for each in family.values()]
    pairs: dict[str, Iterable[tuple[str, str]]] = {
        "two real models' answers": ((real[x["row"]]["one"], real[x["row"]]["other"]) for x in chosen),
        "those of them that a reader found to agree": (
            (real[x["row"]]["one"], real[x["row"]]["other"]) for x in chosen if x["agree"]
        ),
        "a real answer, and itself with one fact changed": ((row["other"], text) for row, text in changed),
        "a real answer, and the other model's with one fact changed": ((row["one"], text) for row, text in changed),
        "two wordings of a help desk's answer": (
            (facts.told(one), facts.told(other)) for each in desk for one, other in combinations(each[:3], 2)
        ),
        "the same with one fact changed": (
            (facts.told(one), facts.told(other, key))
            for one, other, *_ in desk
            for key in sorted({*facts.keys(one)} & {*facts.keys(other)})
        ),
        "its answers to neighbouring questions": (
            (facts.told(one[0]), facts.told(other[1])) for at, one in enumerate(desk) for other in desk[at + 1 : at + 4]
        ),
    }
    with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
        verdicts = {name: [bool(cache.internal.engine.judge.agree(*x)) for x in each] for name, each in pairs.items()}
    report.table("The judge", ["Pairs", "It agrees"], [[k, report.share(sum(v), len(v))] for k, v in verdicts.items()])


def _shares(played: Sequence[bool | None]) -> tuple[str, str]:
    hits = [each for each in played if each is not None]
    return f"{len(hits) / len(played):.1%}", report.share(sum(hits), len(hits))
