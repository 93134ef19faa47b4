"""The classifier's examples: reading them, and varying them as people's typing does."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from askonce.reading.labels import Kind, Label
from training import families

OF_KIND: dict[Kind, frozenset[Label]] = {
    "user": frozenset(Label) - {Label.NO_ANSWER},
    "system": frozenset({Label.TASK, Label.PERSONAL}),
    "assistant": frozenset({Label.LIVE, Label.SMALL_TALK, Label.NO_ANSWER}),
}
_PER_TEMPLATE = 70
_OF_THE_CHAT = frozenset({Label.PERSONAL, Label.FOLLOW_UP})
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|mine|we|our|us)\b", re.IGNORECASE)
_READERS_CASE = re.compile(r"\byour?\b|currently", re.IGNORECASE)
_UNABLE = re.compile(r"\bI(?: do not| don't| can't| cannot|'m unable|'m not| have no)|try again|afraid")
_NAME_OR_ID = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z]{2,}|[A-Z#-]*\d{3,})\b")


class Example(NamedTuple):
    kind: Kind
    text: str
    labels: frozenset[Label]
    judged: frozenset[Label]  # Nothing is known of the other labels.
    source: str


def read(path: Path) -> list[Example]:
    examples = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith(("## user ", "## system ", "## assistant ")):
            kind, *names = line.split()[1:]
            labels = frozenset(Label(name) for name in names if name != "plain")
        elif line.strip():
            examples.append(Example(kind, line.replace("\\n", "\n"), labels, OF_KIND[kind], path.stem))
    return examples


def is_contrast(labels: frozenset[Label], label: Label) -> bool:
    """Whether `label` is surely wrong for a text. Writers often left out a second label, but small talk has none."""
    return not labels or (label == Label.SMALL_TALK and label not in labels)


def written() -> list[Example]:
    return [example for path in sorted((families.DATA / "labels").glob("*.txt")) for example in read(path)]


def borrowed() -> list[Example]:
    """The verifiers' questions and answers, which are nearly all plain."""
    examples = []
    for folder in ("questions", "rewordings", "instructions", "languages", "answers"):
        for number, family in enumerate(families.read_folder(folder)):
            for place, text in (each for intent in family for each in enumerate(intent)):
                kinds, judged = ["user"], OF_KIND["user"] - _OF_THE_CHAT
                if folder == "answers":
                    kinds, judged = ["system", "assistant"], frozenset(Label)
                    # An answer about the reader's own case may well be live or personal.
                    judged -= {Label.LIVE, Label.PERSONAL} if _READERS_CASE.search(text) else set()
                    judged -= {Label.NO_ANSWER} if _UNABLE.search(text) else set()
                elif folder != "instructions":
                    # An intent's first wording is written to stand alone.
                    judged |= {Label.FOLLOW_UP} if place == 0 else set()
                    judged |= {Label.PERSONAL} if folder != "languages" and not _FIRST_PERSON.search(text) else set()
                source = f"borrowed {folder} {number}"
                examples += [Example(kind, text, frozenset(), judged & OF_KIND[kind], source) for kind in kinds]
    return examples


def templated(words: list[str], chance: random.Random) -> list[Example]:
    """The writers gave mostly hard cases, so templates supply the commonplace ones, about many subjects."""
    lines = (families.DATA / "labels" / "templates.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines]
    slots = {head: body for head, body in rows if head.startswith("<")}

    def fill(slot: re.Match[str]) -> str:
        if slot[0] in slots:
            return expand(slots[slot[0]])
        return chance.choice(words).title() if slot[0] == "<name>" else chance.choice(words)

    def expand(template: str) -> str:
        template = f"{{{template}}}"
        while "{" in template:
            template = re.sub(r"\{([^{}]*)\}", lambda group: chance.choice(group[1].split("|")), template)
        return re.sub(r"<\w+>", fill, template)

    examples = []
    for head, body in (row for row in rows if row[0] not in slots):
        kind, name = head.split()
        labels = frozenset({Label(name)} if name != "plain" else ())
        judged = OF_KIND[kind] - ({Label.PERSONAL} if " my " in body else set())
        examples += [Example(kind, expand(body), labels, judged, "templates") for _ in range(_PER_TEMPLATE)]
    return examples


class Varier:
    """Makes variants of examples, with greetings and questions drawn from the examples themselves."""

    def __init__(self, examples: list[Example], words: list[str], chance: random.Random) -> None:
        self._chance, self._words = chance, words
        said = [each for each in examples if each.kind == "user" and len(each.text) < 70]
        self._courtesies = [each.text for each in said if Label.SMALL_TALK in each.labels and len(each.text) < 25]
        self._questions = [each.text for each in said if not each.labels and each.text.endswith("?")]

    def vary(self, example: Example) -> Example:
        return self._retyped(self._recast(example))

    def scrap(self) -> Example:
        """A few words at random, since tests and search boxes send such texts, and they ask for nothing special."""
        words = self._chance.choices(self._words, k=self._chance.randint(1, 4))
        if self._chance.random() < 0.5:  # Nor does a text that cannot be read, for its typos or its language.
            words = list(map(self._garbled, self._chance.choice(self._questions).split())) or words
        words += [str(self._chance.randrange(200))] * (self._chance.random() < 0.3)
        return self._retyped(Example("user", " ".join(words), frozenset(), OF_KIND["user"] - _OF_THE_CHAT, ""))

    def _garbled(self, word: str) -> str:
        if len(word) < 3 or self._chance.random() < 0.4:
            return word
        at = self._chance.randrange(1, len(word) - 1)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    def _recast(self, example: Example) -> Example:
        kind, text, labels, judged, _ = example
        draw, choice = self._chance.random(), self._chance.choice
        if draw < 0.12 and kind == "user":
            before = choice(self._courtesies).rstrip(".!,") + choice((", ", ". ", "! ", " "))
            return example._replace(text=before + text)
        if draw < 0.16 and kind == "user":
            return example._replace(text=f"{text} {choice(self._courtesies)}")
        if draw < 0.3 and Label.SMALL_TALK in labels:
            return example._replace(text=re.sub(r"(?=[,.!?]|$)", choice((" ", ", ")) + "{{name}}", text, count=1))
        if draw < 0.3 and kind == "user" and labels == {Label.PERSONAL}:
            return example._replace(text=f"{text.rstrip('.')}{choice('.,')} {choice(self._questions)}")
        if draw < 0.25 and Label.TASK in labels:
            return example._replace(kind="system" if kind == "user" else "user", judged=frozenset({Label.TASK}))
        if draw < 0.2 and kind == "user" and not labels and text.endswith("?"):
            # Passages often quote questions.
            return example._replace(kind="system", judged=judged & OF_KIND["system"])
        if draw < 0.3 and kind == "system":
            return example._replace(text=choice(("- ", "* ", "1. ", "[2] ", "## ")) + text)
        if draw > 0.95:
            masked = _NAME_OR_ID.sub("{{name}}", text, count=1)
            return example._replace(text=masked, judged=judged - (labels & {Label.PERSONAL}))
        if draw > 0.85:
            return example._replace(text=_NAME_OR_ID.sub(self._another, text))
        return example

    def _another(self, found: re.Match[str]) -> str:
        if found[0].isalpha():
            return self._chance.choice(self._words).title()
        return self._chance.choice(("", "#", "AB-", "X")) + str(self._chance.randrange(100, 10**6))

    def _retyped(self, example: Example) -> Example:
        text, draw = example.text, self._chance.random
        if draw() < 0.3:
            text = text.lower()
        elif draw() < 0.3:
            text = text[:1].upper() + text[1:]
        if draw() < 0.3:
            text = text.rstrip(".?!。？！") or text
        elif draw() < 0.3 and text[-1:].isalnum():
            text += "."
        if draw() < 0.08:
            text = re.sub("[,'’¿]", "", text)
        if draw() < 0.08 and len(text) > 15:
            place = self._chance.randrange(len(text))
            text = text[:place] + text[place + 1 :]
        return example._replace(text=text)
