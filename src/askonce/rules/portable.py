"""Whether an answer holds for other words than those that produced it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from askonce.reading import answer as answers
from askonce.reading import lexicon, words
from askonce.reading.courtesy import TIMES_OF_DAY
from askonce.reading.labels import MAX_LENGTH, Label, classify
from askonce.reading.lexicon import AUXILIARIES, DETERMINERS, FRAMING, NEGATORS, QUESTION_WORDS, SUBJECTS
from askonce.reading.material import asks
from askonce.reading.pair import Pair, Side
from askonce.reading.request import is_introduction
from askonce.reading.tokens import Token
from askonce.reading.words import roots_of
from askonce.rules.admit import CHANGING, TEXT_TASK
from askonce.rules.case import Asking, Case, Cosine

_READ_LENGTH = 100_000
# From these similarities on, two names are one, two words are synonyms, and one stands for another in a free rewording.
_SAME_NAME, _SYNONYM, _COUNTERPART = 0.9, 0.83, 0.4
_BEFORE_NOUN = DETERMINERS | AUXILIARIES | lexicon.PREPOSITIONS | lexicon.CONJUNCTIONS | {"what", "which", "no"}
_MAX_COMPARED = 6
_ENCODED = re.compile(r"\S*[a-z][A-Z]\S*")
_REPEATS = "the answer repeats something that only the stored question said"
_EXCLUDING = CHANGING | {Label.TASK: TEXT_TASK}


def exact_only(case: Case) -> str | None:
    """What `set` or an earlier version stored was not judged then, so its question and its answer are read here."""
    if not (case.asked.tokens or case.asked.parts.code or case.asked.parts.prose):
        return "it has no words"
    labels = case.stored.labels.sure | case.asked.labels.sure
    if found := next((why for label, why in _EXCLUDING.items() if label in labels), None):
        return found
    # The classifier's sign is never a sure one.
    signs = answers.signs(
        case.answer, case.answered_at, lambda: f"{case.stored.text}\n{case.reading.all_text}", classified=False
    )
    sign = next(signs, None)
    return f"the answer holds {sign.what}" if sign and sign.sure else None


def data(case: Case) -> str | None:
    """The output of a function of the input holds for that input alone. Code about the same code is no such thing."""
    if answers.is_structured(case.answer) or (not case.asked.parts.code and answers.is_data(case.answer)):
        return "the answer is data, which holds for its own input only"
    if case.answer and answers.is_terse(case.answer) and case.reading.instructions:
        said, offered = (set(words.split(text.lower())) for text in (case.answer, case.reading.instructions))
        if {word for word in said if word.isalnum()} <= offered:
            return "the answer is a label that the instructions offer"
    return None


def wording(case: Case) -> str | None:
    """Signs that the answer is about the very words, so that their case, spelling or grammar counts."""
    stored, asked, answer = case.stored, case.asked, case.answer[:_READ_LENGTH]
    own, new = (words.split(each.parts.question.rstrip(".?! ")) for each in (stored, asked))
    if own == new or asked.is_instruction or asked.is_document:
        return None
    states = not any(map(asks, words.sentences(stored.text)[-1:]))
    labels = [stored.labels, asked.labels, *(case.reading.instruction_labels if states else ())]
    # Other words are the verifier's to judge, and "How do I" asks for a way, not for work on a text.
    is_near = case.pair.same_content and case.pair.one.words[:3:2] != ["how", "i"]
    if (is_near and any(Label.TASK in each.possible for each in labels)) or (states and _is_inflected(case.pair)):
        return "it may set a task on the very text"
    if case.reading.instructions and not (asked.language or stored.form_only) and answers.is_foreign(answer):
        return "the answer is in another language, so it may be a translation"
    if _ENCODED.fullmatch(answer.strip()[:MAX_LENGTH]):
        return "the answer may be an encoding of the very text"
    gone = {word.lower() for word in own} - {word.lower() for word in new}
    telling = gone & (TIMES_OF_DAY - set(case.pair.one.words) | _misspelt(case))
    if stored.form_only and not asked.text.islower():  # a capital may make another word, as in German
        telling |= {word.lower() for word in own[1:] if word not in new and word.swapcase()[0] + word[1:] in new}
    if telling and not telling.isdisjoint(words.split(answer.lower())):
        return "the answer repeats a spelling or a greeting that only the stored question has"
    return None


def output(case: Case) -> str | None:
    """Weaker signs that the answer is about the very words. They leave a change of form alone."""
    if not (case.answer and answers.is_terse(case.answer)) or case.asked.is_instruction or case.asked.is_document:
        return None
    is_asked = any(map(asks, words.sentences(case.stored.text))) or "want" in case.pair.one.words
    is_score = case.reading.instructions and not any(map(str.isalpha, case.answer))
    return "the answer is a word or two about this very text, such as a label" if is_score or not is_asked else None


def repeats(case: Case) -> Asking[str | None]:
    """The answer must not rest on what only the first asker said. No reason quotes that: it is another person's."""
    if case.group:  # the group's most portable answer is served, which need not be this one
        return None
    pair, said = case.pair, roots_of(case.answer[:_READ_LENGTH])
    if case.asked.language:
        own, theirs = (words.plain_words(each.text) for each in (case.stored, case.asked))
        repeated = [word for word in own - theirs if words.roots([word]) & said - words.roots(theirs)]
        stand_ins = sorted(theirs - own)
    elif _has_aside(case):
        return "only the stored question tells of its asker's circumstances"
    else:
        shared = roots_of(case.asked.text)
        tokens = [x for x in pair.extras[0] if roots_of(x.raw) & said - shared and not _is_reworded(case, x)]
        if any(each.is_name for each in tokens) or (tokens and not case.is_declared):
            return _REPEATS
        repeated, stand_ins = [each.text for each in tokens], [each.text for each in pair.extras[1]]
    for word in repeated:
        if len(repeated) > _MAX_COMPARED or not (yield from _is_near(word, stand_ins, _COUNTERPART)):
            return _REPEATS
    return None


def subject(case: Case) -> Asking[str | None]:
    """Neither question may name a thing that the other lacks, unless the answer shows that it covers the new one.

    The verifier takes near kin, such as a child and a baby, for one thing. Verbs and asides are left to it.
    """
    if case.is_declared or case.asked.is_instruction or case.asked.language:
        return None
    if case.group:
        return (yield from _beyond_group(case))
    pair, said = case.pair, roots_of(case.answer[:_READ_LENGTH])
    own = yield from _named(pair.one, pair.other, *pair.extras)
    new = yield from _named(pair.other, pair.one, *pair.extras[::-1])
    if lacking := [each.raw for each in new if not roots_of(each.raw) <= said]:
        return f"neither the stored question nor its answer names {', '.join(lacking)}"
    return "the stored question names something that this one does not" if own else None


def _beyond_group(case: Case) -> Asking[str | None]:
    """A group vouches for what its members name. A free rewording may bring new words, but no new name."""
    pair, new = case.pair, case.unseen
    if replaces := pair.is_small_edit and all(pair.extras):
        new = yield from _named(pair.other, pair.one, new, pair.extras[0])
    # Whether an introduction tells a name or a circumstance is the verifier's to judge.
    introduced = words.names(opening) if is_introduction(opening := words.sentences(case.asked.text)[0]) else set()
    lacking = [x.raw for x in new if (x.is_name or replaces) and x.text not in introduced]
    return f"no question or answer of the group names {', '.join(lacking)}" if lacking else None


def _is_inflected(pair: Pair) -> bool:
    """Whether the two differ in agreement or tense alone, as a sentence and its correction do."""
    changed = [(x, y) for x, y in zip(pair.one.tokens, pair.other.tokens, strict=False) if x.text != y.text]
    inflected = (x.stem == y.stem or {x.text, y.text} <= AUXILIARIES for x, y in changed)
    return len(pair.one.tokens) == len(pair.other.tokens) and bool(changed) and all(inflected)


def _misspelt(case: Case) -> set[str]:
    return {each.text for each in case.stored.tokens if not each.known and each.text not in case.pair.one.words}


def _has_aside(case: Case) -> bool:
    """Whether a whole clause of the stored question is missing from the new one. An answer may act on it unquoted."""
    for clause in _clauses(case.pair.one) if not case.asked.is_instruction else ():
        content = [token for token in clause if token.is_content]
        if content and all(token in case.pair.extras[0] for token in content):
            personal = Label.PERSONAL in classify("user", " ".join(token.raw for token in clause)).sure
            if len(clause) < len(case.pair.one.tokens) and (personal or not case.is_declared):
                return True
    return False


def _clauses(side: Side) -> Iterator[tuple[Token, ...]]:
    starts = [at for at, token in enumerate(side.tokens) if token.after_break or not at]
    return (side.tokens[start:end] for start, end in pairwise([*starts, len(side.tokens)]))


def _is_reworded(case: Case, token: Token) -> bool:
    """Another verb for the same action is the verifier's to judge. So are the plain words of a short instruction."""
    pair = case.pair
    if case.asked.is_instruction:
        return not token.is_name and len(list(_clauses(pair.one))) == 1
    after = _next_stem(pair.one, token)
    others = (each for each in pair.extras[1] if _is_verb(pair.other, each))
    return _is_verb(pair.one, token) and any(_next_stem(pair.other, each) == after for each in others)


def _next_stem(side: Side, token: Token) -> str:
    return next((each.stem for each in side.tokens[side.tokens.index(token) + 1 :] if each.is_content), "")


def _is_verb(side: Side, token: Token) -> bool:
    """By its place: after a subject, after the "to" of a wish or a way, or opening an order."""
    at = side.tokens.index(token)
    before = [word for word in side.words[:at] if word not in NEGATORS and word not in ("do", "did", "also", "just")]
    if token.is_name or token.kind != "word":
        return False
    if token.after_break or not before:
        return not DETERMINERS.isdisjoint(side.words[at + 1 : at + 2])
    if before[-1] == "to":
        return not (FRAMING | QUESTION_WORDS | AUXILIARIES).isdisjoint(before[-2:-1])
    return before[-1] in SUBJECTS


def _named(side: Side, rest: Side, extras: list[Token], others: list[Token]) -> Asking[list[Token]]:
    """Those of a side's own words that name a thing, and for which the other side has no synonym."""
    found: list[Token] = []
    for token in extras:
        # "How long" is "how much time", and "which city" is "what": such words name what is asked for, and no thing.
        measures = [each for each in others if _follows(rest, each, "how")]
        is_measure = _follows(side, token, "how") or (measures and _follows(side, token, "how much", "how many"))
        is_measure = is_measure or (not others and _follows(side, token, "which"))
        if not is_measure and _is_in_noun_phrase(side, token, extras, alone=not others):
            least = _SAME_NAME if token.is_name else _SYNONYM
            if len(found) >= _MAX_COMPARED or not (yield from _is_near(token.text, [x.text for x in others], least)):
                found.append(token)
    return found


def _follows(side: Side, token: Token, *openings: str) -> bool:
    return " ".join(side.words[: side.tokens.index(token)]).endswith(openings)


def _is_in_noun_phrase(side: Side, token: Token, extras: list[Token], alone: bool) -> bool:
    """A plain word that is only added to the end of one, as in "capital city", is the verifier's to judge."""
    if token.kind != "word" or (token.is_name and len(token.text) > 1) or token.capitalised:
        return True
    if _is_verb(side, token):
        return False
    at = start = side.tokens.index(token)
    while start and side.tokens[start - 1].is_content and not side.tokens[start].after_break:
        start -= 1
    goes_on = any(each.is_content and not each.after_break for each in side.tokens[at + 1 : at + 2])
    if alone and start < at and not goes_on and side.tokens[at - 1] not in extras:
        return False
    is_opened = not start or side.tokens[start].after_break or side.words[start - 1] in _BEFORE_NOUN
    return goes_on or is_opened or start < at


def _is_near(word: str, others: list[str], least: float) -> Asking[bool]:
    for other in others[:_MAX_COMPARED]:
        if (yield Cosine(word, other)) >= least:
            return True
    return False
