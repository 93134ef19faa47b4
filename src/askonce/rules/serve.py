"""Whether an answer to one prompt may serve another: one ordered table of checks, cheapest first, then the verifier."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

from askonce.core.results import Check
from askonce.reading.labels import Label
from askonce.reading.material import plain_instructions
from askonce.reading.pair import Pair, contrast
from askonce.reading.question import sentence_of
from askonce.rules import documents, guards, order, portable
from askonce.rules.case import Asking, Case, Cosine, Embeds, Reason, Score
from askonce.rules.operator_key import KeyComparison, compare_keys, is_operator

# What is added to the log-odds that the verifier must give: for each unit of similarity that is lacking, and in doubt.
_FOR_DISTANCE, _FOR_DOUBT = 1.0, 0.5
# Look-alikes have a word or two replaced. Where that keeps the meaning, the verifier is as a rule very sure of it.
_FOR_SMALL_EDIT = 1.0
# Where a group vouches for a free rewording, the verifier need only not be sure of a difference.
_LEAST_IF_EARNED, _LEAST_IF_CLOSED, _LEAST_IF_NARROWER = 0.2, 0.1, 0.6
# It takes any swap for a change. Between "A and B" and "B and A", it need only not be sure of one.
_LEAST_IF_REORDERED = 0.2
_LONG_SHARED_TOKENS = 8

# A rule returns the difference that it found, or None. One that needs a model asks for its figures first.
Rule = Callable[[Case], str | Asking[str | None] | None]
Guard = Callable[[Pair], str | None]


class Outcome(NamedTuple):
    """The checks that a stored answer went through."""

    checks: list[Check]
    score: float | None = None  # the verifier's, or 0 without one; None if a rule settled the matter

    @property
    def decisive(self) -> Check:
        """The first refusal, or else the last check."""
        return next((check for check in self.checks if not check.passed), self.checks[-1])


def _language(case: Case) -> str | None:
    return None if case.stored.language == case.asked.language else "the two are not in the same language"


def _similarity(case: Case) -> Asking[str | None]:
    similarity = case.asked.similarity(case.cosine)
    if case.stored.material != case.asked.material and _may_be_edited(case):
        similarity = min(similarity, (yield Cosine(case.stored.parts.prose, case.asked.parts.prose)))
    return None if similarity >= case.threshold else f"{similarity:.3f} against a threshold of {case.threshold:g}"


def _material(case: Case) -> Asking[str | None]:
    stored, asked = case.stored, case.asked
    if stored.parts.code and all(fenced := (stored.parts.languages, asked.parts.languages)) and fenced[0] != fenced[1]:
        return "the code is said to be in different languages"
    if stored.material == asked.material:
        return None
    if not _may_be_edited(case):
        return "the code or text that is asked about differs"
    return (yield from documents.change(stored, asked, case.profile.max_edit, case.settings.operator_verbs))


def _readable(case: Case) -> Asking[str | None]:
    why = case.asked.form_only or case.stored.form_only
    if not (why or ((yield Embeds(case.stored.form)) and (yield Embeds(case.asked.form)))):
        why = "the embedder has no tokens for some of the text"
    return why and f"only a change of form can match, since {why}"


def _tools(case: Case) -> str | None:
    """An order and a question on how to do it look alike, and only one of them runs a tool."""
    return "tools are offered, so only a change of form can match" if case.offers_tools else None


def _operator_key(case: Case) -> str | None:
    return keys.detail if not case.asked.language and (keys := _keys(case)).conflict else None


def _shared_text(case: Case) -> Asking[str | None]:
    if (cores := _without_shared_text(case)) is None:
        return None
    apart = case.asked.similarity(min(case.cosine, (yield Cosine(*cores))))
    return None if apart >= case.threshold else f"without what the two share, similarity is {apart:.3f}"


def _guard(english: Guard, foreign: Callable[[Pair, str], str | None] = lambda pair, language: None) -> Rule:
    return lambda case: foreign(case.pair, case.asked.language) if case.asked.language else english(case.pair)


# These hold for any hit by meaning. The guards among them see what tokens leave out.
ALWAYS: dict[Reason, Rule] = {
    Reason.LANGUAGE: _language,
    Reason.SIMILARITY: _similarity,
    Reason.MATERIAL: _material,
    Reason.EXACT_ONLY: portable.exact_only,
    Reason.DATA: portable.data,
    Reason.UNITS: lambda case: guards.units(case.pair),
    Reason.IDENTIFIERS: _guard(guards.identifiers, lambda pair, _: guards.foreign_identifiers(pair)),
    Reason.CODE: lambda case: guards.code(case.pair),
    Reason.CAPITALS: _guard(guards.capitals),
    Reason.PUNCTUATION: _guard(guards.punctuation),
    Reason.VERY_WORDS: portable.wording,
}
# These hold too where the words differ, whatever the verifier says.
IN_OTHER_WORDS: dict[Reason, Rule] = {
    Reason.LANGUAGE: _readable,
    Reason.TOOLS: _tools,
    Reason.DATA: portable.output,
    Reason.OPERATOR_KEY: _operator_key,
    Reason.NUMBERS: _guard(guards.numbers, guards.foreign_numbers),
    Reason.DATES: _guard(guards.dates),
    Reason.LOOKALIKES: _guard(guards.lookalikes),
    Reason.PARTICLES: _guard(guards.particles),
    Reason.ROLES: _guard(order.roles),
    Reason.ORDER: _guard(order.order, lambda pair, _: order.traded(pair) or order.reversed_order(pair)),
    Reason.SHARED_TEXT: _shared_text,
    Reason.REPEATS: portable.repeats,
}
# Sure only where little else differs. In a freer rewording they raise the score that the verifier must give.
DOUBTS: dict[Reason, Guard] = {
    Reason.NUMBERS: guards.added_number,
    Reason.DATES: guards.added_date,
    Reason.IDENTIFIERS: guards.added_identifier,
    Reason.NEGATION: guards.negation,
    Reason.ORDER: order.moved,
    Reason.SMALL_WORDS: guards.small_words,
}


def serve(case: Case, thorough: bool = False) -> Asking[Outcome]:
    """Unless `thorough`, the first refusal ends it."""
    checks = yield from _through(ALWAYS, case, thorough)
    if (thorough or checks[-1].passed) and (yield from _is_same_form(case)):
        return Outcome([*checks, Reason.FORM.check(True, "the two differ in form alone")])
    if thorough or checks[-1].passed:
        checks += yield from _through(IN_OTHER_WORDS, case, thorough)
    ruled_out = not all(check.passed for check in checks)
    if ruled_out and not thorough:
        return Outcome(checks)
    checks.append(Reason.SUBJECT.unless((yield from portable.subject(case))))
    later, score = (yield from _verify(case)) if thorough or checks[-1].passed else ([], 0.0)
    return Outcome(checks + later, None if ruled_out else score)


def other_action(case: Case) -> str | None:
    """A high-stakes action that conflicts with one member's, and that its group never names. It rules the group out."""
    acting = (each for each in case.pair.extras[1] if is_operator(each, case.settings.operator_verbs))
    return _operator_key(case) if any(each in case.unseen for each in acting) else None


def _through(rules: dict[Reason, Rule], case: Case, thorough: bool) -> Asking[list[Check]]:
    checks = []
    for reason, rule in rules.items():
        found = rule(case)
        checks.append(reason.unless((yield from found) if isinstance(found, Generator) else found))
        if not (thorough or checks[-1].passed):
            break
    return checks


def _is_same_form(case: Case) -> Asking[bool]:
    """Typos count as form only in a text that can be read."""
    if case.stored.form == case.asked.form:
        return True
    return case.pair.one.words == case.pair.other.words and not (case.asked.language or (yield from _readable(case)))


def _verify(case: Case) -> Asking[tuple[list[Check], float]]:
    pair, asked = case.pair, case.asked
    doubts = {} if asked.language else {reason: guard(pair) for reason, guard in DOUBTS.items()}
    if not (asked.language or (keys := _keys(case)).same):
        doubts[Reason.OPERATOR_KEY] = keys.detail
    if case.settings.verifier is None:
        other_words = None if pair.same_content else contrast(*({x.text for x in each} for each in pair.extras))
        return [reason.unless(found) for reason, found in (doubts | {Reason.WORDING: other_words}).items()], 0.0

    similarity = asked.similarity(case.cosine)
    needed = _raised(case.profile.confidence, _FOR_DISTANCE * (1 - similarity))
    texts = (pair.one.text, pair.other.text)
    score = yield Score(*(plain_instructions(*texts) if asked.is_instruction else texts))
    if cores := _without_shared_text(case):
        score = min(score, (yield Score(*cores)))

    # Instructions are so short that any two differ in a word or two.
    is_small_edit = pair.is_small_edit and not (asked.language or asked.is_instruction)
    only_adds = any(pair.extras) and not (all(pair.extras) or doubts.get(Reason.ORDER) or asked.language)
    in_doubt = _raised(needed, _FOR_SMALL_EDIT if is_small_edit and not only_adds else _FOR_DOUBT)
    if not asked.language and order.is_coordination_swap(pair):
        needed = min(needed, _LEAST_IF_REORDERED)
    elif (is_small_edit and all(pair.extras)) or only_adds:
        needed = in_doubt
    # A group does not vouch for a replaced word, and vouches less for an added or unseen one, or a personal case.
    if case.group and not (is_small_edit and all(pair.extras)):
        least = _LEAST_IF_CLOSED if case.profile.is_closed else _LEAST_IF_EARNED
        may_narrow = is_small_edit or Label.PERSONAL in asked.labels.sure or case.unseen
        needed = min(needed, _LEAST_IF_NARROWER if may_narrow else least)
        in_doubt = _raised(needed, _FOR_DOUBT)
    checks = [
        reason.check(True, f"{found}; settled by the verifier") if found and score >= in_doubt else reason.unless(found)
        for reason, found in doubts.items()
    ]
    return [*checks, Reason.VERIFIER.check(score >= needed, f"score {score:.3f} (needs {needed:.3f})")], score


def _keys(case: Case) -> KeyComparison:
    return compare_keys(case.pair, case.settings.operator_verbs, case.profile.strict)


def _may_be_edited(case: Case) -> bool:
    return bool(case.profile.max_edit) and case.stored.is_document and case.asked.is_document


def _raised(score: float, log_odds: float) -> float:
    return score / (score + (1 - score) * math.exp(-log_odds))


def _without_shared_text(case: Case) -> tuple[str, str] | None:
    """What is left of the two, if they share so much that it could hide a difference."""
    one, other = case.pair.cores()
    if case.asked.language or len(case.pair.one.tokens) - len(one) < _LONG_SHARED_TOKENS:
        return None
    return sentence_of(one, cased=True), sentence_of(other, cased=True)
