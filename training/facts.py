"""Reading answers with facts that can be changed, and drawing pairs of them for the judge."""

import random
import re
from pathlib import Path

from askonce.reading.answer import statements
from training import families
from training.sampling import Example, overlap

_FACT = re.compile(r"\{([a-z]):([^{}|]*)\|([^{}]*)\}")
_WHOLE_SHARE, _MOST_WHOLE_LENGTH = 0.4, 420

Answers = list[str]  # to one question


def read_file(path: Path) -> list[dict[str, Answers]]:
    """A blank line separates families, `? ` opens a question, and `- ` an answer, with facts as `{key:true|false}`."""
    found = []
    for block in path.read_text(encoding="utf-8").split("\n\n"):
        questions = (part.strip().split("\n- ") for part in f"\n{block}".split("\n? ")[1:])
        found.append({question: [each.replace("\\n", "\n") for each in answers] for question, *answers in questions})
    return list(filter(None, found))


def keys(answer: str) -> list[str]:
    return sorted({fact[1] for fact in _FACT.finditer(answer)})


def told(answer: str, changed: str = "") -> str:
    """The answer's text, with the fact of one key changed."""
    return _FACT.sub(lambda fact: fact[3 if fact[1] == changed else 2], answer)


class Sampler:
    """Draws whole answers, which are the same or not, and single statements, which conflict or not."""

    def __init__(self, folder: str) -> None:
        found = [each for path in sorted((families.DATA / folder).glob("*.txt")) for each in read_file(path)]
        self._questions = [(list(family.values()), answers) for family in found for answers in family.values()]
        self._short = [each for each in self._questions if max(len(told(x)) for x in each[1]) <= _MOST_WHOLE_LENGTH]
        self._weights = [sum(map(len, answers)) for _, answers in self._questions]

    def draw(self, chance: random.Random) -> Example:
        while not (found := self._whole(chance) if chance.random() < _WHOLE_SHARE else self._statements(chance)):
            pass
        return found

    def _whole(self, chance: random.Random) -> Example | None:
        family, answers = chance.choice(self._short)
        (one, other), kind = chance.sample(answers, 2), chance.random()
        if kind < 0.5:
            return Example(told(one), told(other), True, conflict=False, of_answers=True)
        if kind < 0.72 and (shared := sorted(set(keys(one)) & set(keys(other)))):
            return Example(told(one), told(other, chance.choice(shared)), False, conflict=True, of_answers=True)
        family = family if kind < 0.95 else chance.choice(self._short)[0]
        others = [answer for each in family if each is not answers for answer in each]
        return Example(told(one), told(chance.choice(others)), False, of_answers=True) if others else None

    def _statements(self, chance: random.Random) -> Example | None:
        _, answers = chance.choices(self._questions, self._weights)[0]
        (ours, theirs), kind = map(_statements, chance.sample(answers, 2)), chance.random()
        if kind < 0.4:  # The judge sets each statement against the nearest, which may be on another matter.
            one = chance.choice(ours)
            others = [each for each in (theirs if kind < 0.34 else ours) if each != one]
            weights = [(0.02 + overlap(told(one), told(each))) ** 3 for each in others]
            other, changed = chance.choices(others, weights)[0] if others else "", ""
        else:
            one = chance.choice([each for each in ours if keys(each)] or ours)
            key = chance.choice(keys(one) or ["?"])
            other = one if kind > 0.94 and keys(one) else chance.choice([x for x in theirs if key in keys(x)] or [""])
            changed = key if kind > 0.62 else ""
        return (
            Example(told(one), told(other, changed), None, conflict=bool(changed), of_answers=True) if other else None
        )


def _statements(answer: str) -> list[str]:
    """Each fact is kept in one piece."""
    facts = [fact[0] for fact in _FACT.finditer(answer)]
    for number, fact in enumerate(facts):
        answer = answer.replace(fact, f"Fact{number}x", 1)
    return [re.sub(r"Fact(\d+)x", lambda found: facts[int(found[1])], each) for each in statements(answer)] or [""]
