"""Guards on who does what to whom. The same words in another order are, as a rule, another question."""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from askonce.reading.lexicon import ARTICLES, BE, DETERMINERS, FRAMING, FUNCTION_WORDS, PREPOSITIONS, synonyms, words
from askonce.reading.pair import Pair, Side, contrast
from askonce.reading.tokens import Token

_SYMMETRIC = words("and or versus")
_PARTIES = synonyms("i me, you, he him, she her, we us, they them")
_ROLES = synonyms("from, to into onto toward towards, via, by, for")
_OPPOSED_ROLES = ({"from", "to"}, {"by", "to"}, {"by", "for"}, {"from", "for"}, {"via", "to"})
_MAX_SHARED_WORDS = 3
_FEW_CHANGED_WORDS = 3
_ROOT_LENGTH = 7

# A word, and which of its occurrences this is.
_Anchor = tuple[str, int]


def roles(pair: Pair) -> str | None:
    """The same word must play the same part: from A is not to A, and A's B is not the A of B."""
    one, other = _roles(pair.one), _roles(pair.other)
    for word in sorted(one.keys() & other.keys()):
        parts = {one[word], other[word]}
        if parts in _OPPOSED_ROLES or (len(parts) == 2 and "agent" in parts):
            ours, theirs = f"{one[word]} {pair.one.spelled(word)}", f"{other[word]} {pair.other.spelled(word)}"
            return contrast([ours.strip()], [theirs.strip()])
    for side, rest in pair.both_ways:
        # "What is A a cause of?" asks for the other end from "What is a cause of A?".
        if len(side.words) > 2 and (stranded := side.words[-1]) in ("of", "for", "to", "from", "by"):
            for head, word in _linked(rest, stranded):
                if head == side.tokens[-2].stem and word in side.stems:
                    phrase = f"{rest.spelled(head)} {stranded}"
                    return contrast([f"{phrase} what"], [f"{phrase} {rest.spelled(word)}"])
        for verb, party in pairwise(side.tokens):
            # "Who owes me?" is not "Who do I owe?".
            doer = (_PARTIES.get(party.text, party.text), verb.stem)
            if verb.is_content and doer[0] != party.text and _has_doer(rest, doer) and not _has_doer(side, doer):
                return contrast([f"{verb.text} {party.text}"], [f"{doer[0]} {rest.spelled(verb.stem)}"])
        for owner, owned in _linked(side, "'s") & _linked(rest, "of"):
            owner, owned = side.spelled(owner), side.spelled(owned)
            return contrast([f"{owner}'s {owned}"], [f"{owner} of {owned}"])
    return None


def order(pair: Pair) -> str | None:
    """A freer rewording may also move words, as a passive does. That is a doubt, unless two of them trade places."""
    changed = (pair.one.stems ^ pair.other.stems) - ARTICLES
    return moved(pair) if len(changed) <= _FEW_CHANGED_WORDS or traded(pair) else None


def moved(pair: Pair) -> str | None:
    """A phrase may move as a whole, and the two sides of "and" may trade places. Nothing else may."""
    if is_coordination_swap(pair):
        return None
    if swap := traded(pair):
        return swap
    one, other = _anchors(pair.one, pair.other), _anchors(pair.other, pair.one)
    ranks = {anchor: rank for rank, anchor in enumerate(other)}
    listed = list(one)
    for start, end in _disordered([ranks[anchor] for anchor in listed]):
        window = listed[start:end]
        jumps = [at for at in range(1, len(window)) if ranks[window[at]] != ranks[window[at - 1]] + 1]
        if len(jumps) == 1:
            gap = _gap(pair.one, one[window[jumps[0] - 1]], one[window[jumps[0]]])
            other_gap = _gap(pair.other, other[window[-1]], other[window[0]])
            linked = (gap | other_gap) & (PREPOSITIONS | {","} | words("if when because while"))
            # A comma sets off a phrase; one word that crosses it has joined another.
            if linked == {","} and 1 in (jumps[0], len(window) - jumps[0]) and start:
                linked = set()
            if (gap != other_gap and linked) or (gap and gap == other_gap and gap <= _SYMMETRIC):
                continue
        reordered = sorted(window, key=ranks.__getitem__)
        return contrast(*([" … ".join(pair.one.spelled(word) for word, _ in each[:6])] for each in (window, reordered)))
    return None


def traded(pair: Pair) -> str | None:
    """Two words each stand where the other stood, be they as light as "have" and "need"."""
    one, other = ([_root(token) for token in side.without(ARTICLES)] for side in pair.sides)
    changes = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    replaced = {(tuple(one[a:b]), tuple(other[c:d])) for kind, a, b, c, d in changes if kind == "replace"}
    for old, new in sorted(replaced):
        if (new, old) in replaced and not {*old, *new} <= FUNCTION_WORDS:
            return " and ".join(" ".join(map(pair.one.spelled, each)) for each in (old, new)) + " trade places"
    return None


def reversed_order(pair: Pair) -> str | None:
    """For other languages: three words stand in the opposite order, as a swap leaves them and a move does not."""
    one, other = ([word for word in side.words if side.words.count(word) == 1] for side in pair.sides)
    shared = [word for word in one if word in other]
    ranks = [other.index(word) for word in shared]
    for at in range(1, len(ranks) - 1):
        if (first := max(ranks[:at])) > ranks[at] > (last := min(ranks[at + 1 :])):
            return f"{other[first]} and {other[last]} trade places"
    return None


def _has_doer(side: Side, doer: tuple[str, str]) -> bool:
    return any((word.text, verb.stem) == doer for word, verb in pairwise(side.tokens))


def _root(token: Token) -> str:
    """Long words count by their start, so that a country is still itself as an adjective."""
    return token.stem[:_ROOT_LENGTH] if token.kind == "word" else token.stem


def _anchors(side: Side, rest: Side) -> dict[_Anchor, int]:
    """Where each word stands that says something and is in both, in the order of the text."""
    reshuffled = sorted(side.words) == sorted(rest.words)
    ours, theirs = _labels(side, reshuffled), Counter(_labels(rest, reshuffled))
    if len(free := {_predicated(side), _predicated(rest)}) > 1:
        ours = ["" if label in free else label for label in ours]
    counts, seen, anchors = Counter(ours), Counter[str](), {}
    for at, label in enumerate(ours):
        # With unequal counts there is no telling which occurrence is which.
        if label and counts[label] == theirs[label]:
            anchors[label, seen[label]] = at
            seen[label] += 1
    return anchors


def _predicated(side: Side) -> str:
    """The superlative of "which A is best", which is free to move, as in "which is the best A"."""
    kept = side.without(ARTICLES)
    verb = next((at for at, token in enumerate(kept) if token.text in BE), 0)
    asks = verb > 1 and kept[0].text in ("which", "what") and all(token.is_content for token in kept[1:verb])
    after = kept[verb + 1 : verb + 3] if asks else []
    # Before a noun it belongs to that noun.
    alone = after and after[0].text.endswith("st") and not any(token.is_content for token in after[1:])
    return _root(after[0]) if alone else ""


def _labels(side: Side, reshuffled: bool) -> list[str]:
    """Where the two have the very same words, even the light ones count."""
    light = FRAMING if reshuffled else frozenset()
    if any(len(token.text) == 1 and token.is_content and token.kind == "word" for token in side.tokens):
        light |= {"a"}  # beside "b", it is a name
    parties = _PARTIES if len({_PARTIES[word] for word in side.words if word in _PARTIES}) > 1 else {}
    return [_root(t) if t.is_content or t.text in light else parties.get(t.text, "") for t in side.tokens]


def _disordered(ranks: list[int]) -> Iterator[tuple[int, int]]:
    """The shortest spans whose words stay within them but change order."""
    start = highest = 0
    for at, rank in enumerate(ranks):
        highest = max(highest, rank)
        if highest == at:
            if at > start:
                yield start, at + 1
            start = at + 1


def _gap(side: Side, left: int, right: int) -> set[str]:
    between = {word for word in side.words[left + 1 : right] if word in FUNCTION_WORDS} - DETERMINERS
    is_broken = any(token.after_break for token in side.tokens[left + 1 : right + 1])
    return between | {","} if is_broken and not between & _SYMMETRIC else between


def is_coordination_swap(pair: Pair) -> bool:
    """Whether the two differ only as "X and Y" from "Y and X"."""
    one, other = ([token.stem for token in side.without(ARTICLES)] for side in pair.sides)
    if len(one) != len(other) or one == other or "respectively" in pair.one.words:
        return False
    differing = [at for at, (a, b) in enumerate(zip(one, other, strict=True)) if a != b]
    first, last = differing[0], differing[-1] + 1
    return any(
        other[start:end] == [*one[joint + 1 : end], one[joint], *one[start:joint]]
        for joint in range(first, last)
        if one[joint] in _SYMMETRIC
        for start in range(max(0, first - _MAX_SHARED_WORDS), first + 1)
        for end in range(last, min(len(one), last + _MAX_SHARED_WORDS) + 1)
    )


def _roles(side: Side) -> dict[str, str]:
    found: dict[str, str] = {}
    role, passive = "", False
    for at, token in enumerate(side.tokens):
        passive = passive or token.text in BE
        if token.text in _ROLES:
            participle = at and side.tokens[at - 1].is_content and side.tokens[at - 1].stem != side.words[at - 1]
            role = "agent" if token.text == "by" and passive and participle else _ROLES[token.text]
            if role == "agent" and side.words[at - 1] == "meant":  # what is meant by A is what A means
                role = ""
        elif token.is_content or token.text in _PARTIES:
            word = _PARTIES.get(token.text, token.stem)
            found.setdefault(word, "" if token.after_break else role)
        elif token.text not in DETERMINERS:
            role = ""
    return found


def _linked(side: Side, link: str) -> set[tuple[str, str]]:
    return {(a.stem, c.stem) for (a, b), (_, c) in pairwise(pairwise(side.without(DETERMINERS))) if b.text == link}
