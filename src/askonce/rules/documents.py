"""Whether a text has barely changed, in time linear in its length."""

from collections.abc import Iterator, Sequence

from askonce.reading import language
from askonce.reading.lexicon import FUNCTION_WORDS
from askonce.reading.material import prose_form, prose_words, without_form
from askonce.reading.pair import Pair
from askonce.reading.question import Question
from askonce.reading.tokens import tokenize
from askonce.rules import guards, order
from askonce.rules.case import Asking, Score
from askonce.rules.operator_key import operator_key

# Texts are back in step where this many words agree.
_ANCHOR = 4
_MAX_EDIT_WORDS = 200
_CONTEXT = 2
_SAMPLE_LENGTH = 400
_EDGE_WORDS = 20
_MAX_EDITS = 64
# A changed word need not be a synonym of the old one, but the verifier must not be sure that it says otherwise.
_LEAST_SCORE = 0.1
# One word may turn a document's meaning round; these look for such words.
_GUARDS = (
    *(guards.added_number, guards.units, guards.added_date, guards.added_identifier),
    *(guards.negation, guards.lookalikes, guards.particles, guards.small_words),
    *(order.roles, order.moved),
)

_Span = tuple[int, int]


def change(stored: Question, asked: Question, max_share: float, verbs: tuple[str, ...]) -> Asking[str | None]:
    """What keeps the two from being one document with small edits; None if nothing does."""
    one, other = stored.parts.prose, asked.parts.prose
    if not asked.tokens and _edges(one) != _edges(other):
        return "the text differs at its start or end, where its instruction may be"
    spelled = [prose_words(text) for text in (one, other)]
    words = [[without_form(word) for word in each] for each in spelled]
    allowed, changed = max_share * max(map(len, words)), 0
    common = {word for each in spelled for word in each if word.islower()} | FUNCTION_WORDS
    for count, spans in enumerate(_edits(words[0], words[1])):
        if count == _MAX_EDITS:
            return f"it changed in more than {_MAX_EDITS} places"
        if not changed and (reason := language.unreadable(tokenize(" ".join(one[:_SAMPLE_LENGTH].split())))):
            return f"only a change of form can match, since {reason}"
        size = max(end - start for start, end in spans)
        changed += size
        if changed > allowed or size > _MAX_EDIT_WORDS:
            return f"more than {max_share:.1%} of the words changed" if changed > allowed else "a long passage changed"
        for each, (start, end) in zip(spelled, spans, strict=True):
            if word := next((word for word in each[start:end] if _is_name_or_foreign(word, common)), None):
                return f"the text changed in a name, a symbol or a word that is not English ({word[:40]})"
        texts = [
            " ".join(word[:_SAMPLE_LENGTH] for word in each[max(0, start - _CONTEXT) : end + _CONTEXT])
            for each, (start, end) in zip(spelled, spans, strict=True)
        ]
        if objection := (yield from _telling_change(texts[0], texts[1], verbs)):
            return objection
    return None


def _edges(text: str) -> list[str]:
    return prose_form(text[:_SAMPLE_LENGTH])[:_EDGE_WORDS] + prose_form(text[-_SAMPLE_LENGTH:])[-_EDGE_WORDS:]


def _is_name_or_foreign(word: str, common: set[str]) -> bool:
    """A capital marks a name unless the text also has the word without one."""
    named = word[0].isupper() and word.lower().partition("'")[0] not in common and not word.endswith("ally")
    return named or not word.isascii() or not word[0].isalnum() or len(word) > _SAMPLE_LENGTH


def _telling_change(one: str, other: str, verbs: tuple[str, ...]) -> Asking[str | None]:
    # The leading word keeps a capital at the start from being taken for a sentence's.
    pair = Pair(one, tokenize(f"and {one}"), other, tokenize(f"and {other}"))
    for guard in _GUARDS:
        if difference := guard(pair):
            return f"the text changed where it matters ({difference})"
    if pair.differ(lambda side: operator_key(side.tokens, verbs).actions):
        return "the text changed in an action"
    if not pair.same_content and (yield Score(one, other)) < _LEAST_SCORE:
        return f"the text changed where it may matter ({one} / {other})"
    return "a question within the text changed" if "?" in one + other else None


def _edits(one: Sequence[str], other: Sequence[str]) -> Iterator[tuple[_Span, _Span]]:
    at = other_at = 0
    while at < len(one) or other_at < len(other):
        if at < len(one) and other_at < len(other) and one[at] == other[other_at]:
            at, other_at = at + 1, other_at + 1
            continue
        end, other_end = _back_in_step(one, at, other, other_at)
        yield (at, end), (other_at, other_end)
        at, other_at = end, other_end


def _back_in_step(one: Sequence[str], at: int, other: Sequence[str], other_at: int) -> tuple[int, int]:
    """The nearest places from which the two agree again. The search is as long as the edit."""
    seen: dict[tuple[str, ...], int] = {}
    other_seen: dict[tuple[str, ...], int] = {}
    for step in range(_MAX_EDIT_WORDS + 1):
        here, there = min(at + step, len(one)), min(other_at + step, len(other))
        run, other_run = tuple(one[here : here + _ANCHOR]), tuple(other[there : there + _ANCHOR])
        seen.setdefault(run, here)
        other_seen.setdefault(other_run, there)
        if run in other_seen:
            return here, other_seen[run]
        if other_run in seen:
            return seen[other_run], there
    return len(one), len(other)
