"""Two questions side by side, with typos reconciled and their shared surroundings cut away."""

from collections.abc import Callable, Container, Iterable
from functools import cached_property

from askonce.reading import spelling
from askonce.reading.lexicon import ARTICLES, FUNCTION_WORDS, words
from askonce.reading.tokens import Token

Tokens = tuple[Token, ...]

_CONTEXT_TOKENS = 12
_SMALL_EDIT_WORDS = 2
_INTRODUCES_TERM = ({"what", "is"}, {"what", "are"}, {"what", "does"}, {"how", "does"})
_TAKES_TERM = words("define install import configure")
_OTHER_WORD_WITH_HYPHEN = words("recover recreation reform relay release resent resign resort")


class Side:
    """One question of a pair."""

    def __init__(self, text: str, tokens: Tokens) -> None:
        self.text, self.tokens = text, tokens
        self.words = [token.text for token in tokens]
        self.stems = {token.stem for token in tokens}

    def without(self, skipped: Container[str]) -> list[Token]:
        return [token for token in self.tokens if token.text not in skipped]

    def spelled(self, start: str) -> str:
        """The user's word for a stem, or for the start of one."""
        ranked = sorted(self.tokens, key=lambda token: token.stem != start)
        return next((token.text for token in ranked if token.stem.startswith(start)), start)


class Pair:
    """Two questions to compare."""

    def __init__(self, one_text: str, one: Tokens, other_text: str, other: Tokens) -> None:
        one, other = _rejoined(one, other), _rejoined(other, one)
        self.one, self.other = Side(one_text, _mended(one, other)), Side(other_text, _mended(other, one))
        self.sides = self.one, self.other
        self.both_ways = self.sides, (self.other, self.one)

    @cached_property
    def extras(self) -> list[list[Token]]:
        """Each side's content words that the other lacks."""
        return [[t for t in side.tokens if t.is_content and t.stem not in rest.stems] for side, rest in self.both_ways]

    @property
    def same_content(self) -> bool:
        return not any(self.extras)

    @property
    def is_small_edit(self) -> bool:
        """Whether the two differ in so few words that each difference is meant."""
        return sum(map(len, self.extras)) <= _SMALL_EDIT_WORDS

    def differ(self, pick: Callable[[Side], Iterable[str]]) -> str | None:
        """The difference, in words, between what `pick` finds on the two sides; repeats count."""
        one, other = sorted(pick(self.one)), sorted(pick(self.other))
        return None if one == other else contrast(set(one) - set(other) or one, set(other) - set(one) or other)

    def cores(self) -> tuple[Tokens, Tokens]:
        """The two without the clauses they share, or any long shared run: those would drown a difference."""
        one, other = self.one.tokens, self.other.tokens
        start = _shared_run(one, other)
        end = _shared_run(one[start:][::-1], other[start:][::-1])
        starts = (at for at in range(start + 1) if _breaks(one, at) and _breaks(other, at))
        ends = (at for at in range(end + 1) if _breaks(one, len(one) - at) and _breaks(other, len(other) - at))
        start, end = max(*starts, start - _CONTEXT_TOKENS), max(*ends, end - _CONTEXT_TOKENS)
        return one[start : len(one) - end], other[start : len(other) - end]


def contrast(one: Iterable[str], other: Iterable[str]) -> str:
    return " / ".join(", ".join(sorted(side)) or "none" for side in (one, other))


def _breaks(tokens: Tokens, at: int) -> bool:
    return at in (0, len(tokens)) or tokens[at].opens_sentence


def _shared_run(one: Tokens, other: Tokens) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a.text != b.text)
    return next(differing, min(len(one), len(other)))


def _mended(tokens: Tokens, other: Tokens) -> Tokens:
    """A non-word becomes the other side's word if it is one slip from it. Names get no such benefit."""
    theirs = {token.text for token in other}
    sound = {token.text for token in other if token.known and not token.capitalised}

    def mend(at: int, token: Token) -> Token:
        if token.known or token.capitalised or token.text in theirs or _is_term(tokens, at):
            return token
        return next((token.respelled(word) for word in spelling.corrections(token.text) if word in sound), token)

    return tuple(mend(at, token) for at, token in enumerate(tokens))


def _is_term(tokens: Tokens, at: int) -> bool:
    """What people ask to have defined or installed is just the kind of word that a dictionary lacks."""
    text = tokens[at].text
    if len(text) >= spelling.UNMISTAKABLE_LENGTH or FUNCTION_WORDS.intersection(spelling.corrections(text)[:1]):
        return False
    before = [token.text for token in tokens[max(0, at - 3) : at] if token.text not in ("a", "an")][-2:]
    return set(before) in _INTRODUCES_TERM or not _TAKES_TERM.isdisjoint(before[-1:])


def _changes_when_joined(first: str, second: str, whole: Token) -> bool:
    """ "A typical" is not "atypical", "in valid" not "invalid", and "re-sign" not "resign"."""
    prefix_like = first in ARTICLES or (first == "in" and second not in FUNCTION_WORDS)
    return whole.text in _OTHER_WORD_WITH_HYPHEN or (prefix_like and whole.known)


def _rejoined(tokens: Tokens, other: Tokens) -> Tokens:
    """Two words become one where the other side writes them so: "log in" and "login", "Mary's" and "marys"."""
    theirs = {token.text: token for token in other if token.kind == "word"}
    joined: list[Token] = []
    for token in tokens:
        whole = joined[-1].text + token.text.strip("'") if joined and not token.after_break else ""
        if (
            whole in theirs
            and (token.text not in theirs or joined[-1].text not in theirs)
            and not _changes_when_joined(joined[-1].text, token.text, theirs[whole])
        ):
            joined[-1] = joined[-1].respelled(whole, theirs[whole].known)
        else:
            joined.append(token)
    return tuple(joined)
