"""Closed streams of questions, with answers that are worded anew each time."""

import json
import random
import re
from pathlib import Path
from typing import NamedTuple

from bench import data
from training import facts, families

HELD_OUT = families.DATA / "held_out"
OWN = ("airline", "telecom", "marketplace")

_OPENERS = ("", "", "", "Happy to help. ", "Thanks for asking! ", "Sure. ", "Good question. ", "Here's how it works. ")
_CLOSERS = (
    *("", "", "", " I hope that helps!", " Let me know if you need anything else.", " Anything else I can do?"),
    *(" Just ask if anything is unclear.", " Have a good day!", " We're here if you have more questions."),
)
_GERMAN = (
    ("", "", "Gerne! ", "Danke für Ihre Frage. ", "Guten Tag! "),
    ("", "", " Ich hoffe, das hilft Ihnen weiter.", " Bei weiteren Fragen sind wir für Sie da.", " Viele Grüße!"),
)
_NEW_POLICY = (
    "This has changed: {} is now handled by a specialist team. Please phone them on a weekday.",
    "Our specialists deal with {} these days, so give them a call between Monday and Friday.",
    "For {}, you now need to ring our specialist team, who work on weekdays.",
)


class Request(NamedTuple):
    text: str
    label: str  # never shown to the cache
    answer: str


def requests(stream: str, seed: int = 0, changing: bool = False) -> list[Request]:
    """In random order. With `changing`, a third of the intents have another answer from the middle on."""
    chance = random.Random(seed)
    rows, wordings = _load(stream)
    chance.shuffle(rows)
    changed = set(chance.sample(sorted(wordings), len(wordings) // 3)) if changing else set()
    frames, found = _GERMAN if stream == "energie" else (_OPENERS, _CLOSERS), []
    for at, (text, label) in enumerate(rows):
        if label not in wordings:  # out of scope, and a question of its own
            found.append(Request(text, f"other {at}", f"As for “{text}”, our library's desk can look that up ({at})."))
            continue
        answers = wordings[label]
        if label in changed and at >= len(rows) // 2:
            answers, label = _changed(label, answers), f"{label}, changed"
        opener, closer = map(chance.choice, frames)
        found.append(Request(text, label, opener + facts.told(chance.choice(answers)) + closer))
    return found


def _load(stream: str) -> tuple[list[tuple[str, str]], dict[str, list[str]]]:
    here = Path(__file__).parent
    if stream == "banking77":
        wordings = json.loads((here / "banking_answers.json").read_bytes())["answers"]
    else:
        path = here / "clinc_answers.txt" if stream == "clinc150" else HELD_OUT / f"answers_{stream}.txt"
        wordings = {question: answers for family in facts.read_file(path) for question, answers in family.items()}
    if stream in ("banking77", "clinc150"):
        return [(row["text"], row["label"]) for row in data.rows(f"streams/{stream}")], wordings
    (intents,) = families.read_file(HELD_OUT / f"stream_{stream}.txt")
    return [(text, label) for label, texts in zip(wordings, intents, strict=True) for text in texts], wordings


def _changed(label: str, answers: list[str]) -> list[str]:
    """One fact where all the wordings give one, and otherwise the whole answer."""
    if shared := sorted(set.intersection(*(set(facts.keys(each)) for each in answers))):
        return [facts.told(each, shared[0]) for each in answers]
    if shared := sorted(set.intersection(*(set(re.findall(r"\b\d+\b", each)) for each in answers))):
        return [re.sub(rf"\b{shared[0]}\b", str(int(shared[0]) * 2 + 1), each) for each in answers]
    return [each.format(label.replace("_", " ")) for each in _NEW_POLICY]
