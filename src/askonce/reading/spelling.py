"""Which words are English, and what an unknown one may be a slip for."""

import gzip
import json
import pkgutil
import re
from functools import cache, lru_cache

from askonce.core import budget
from askonce.reading.lexicon import FUNCTION_WORDS, words

# Everyday words that are newer than the dictionary.
_RECENT = words(
    """app apps api atm backend blog bluetooth chatbot config contactless crypto dataset emoji frontend inbox logout
    offline podcast repo selfie signup smartphone startup url webpage wifi workflow"""
)
# Terms of a trade that the dictionary lacks, and that lie one slip from a word it has.
_TERMS = words(
    """async bcrypt conda cron dict enum eval grep json linter linting malloc mutex numpy printf redis regex rsync
    scanf sharding sprintf stderr stdin stdout struct sudo trie tuple venv yaml statin"""
)
_PREFIX = re.compile(r"(?:un|re|de|non|pre|dis|mis|sub|anti|auto|over|multi)(?=\w{4})")
_BRITISH = (
    (r"our(s|ed|ing|ite|ites|able)?$", r"or\1"),
    (r"([iy])s(e[sdr]?|ing|ations?)$", r"\1z\2"),
    (r"tre(s?)$", r"ter\1"),
)
# Nobody mistypes into the word they meant unless they use that word.
_MIN_FREQUENCY = 100
_MAX_LENGTH = 24
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_KEYS = {
    key: (row, column + row / 2)
    for row, keys in enumerate(("qwertyuiop", "asdfghjkl", "zxcvbnm"))
    for column, key in enumerate(keys)
}
# From this length on, a word has so few neighbours that any one slip from it is a typo.
UNMISTAKABLE_LENGTH = 8


@cache
@budget.loading()
def _frequencies() -> dict[str, int]:
    # SpellChecker itself takes three times as long to load this file.
    packed = pkgutil.get_data("spellchecker", "resources/en.json.gz") or b""
    frequencies: dict[str, int] = json.loads(gzip.decompress(packed))
    return frequencies


@lru_cache(maxsize=20_000)
def american(word: str) -> str:
    """One spelling for colour and color."""
    known = _frequencies()
    if len(word) > 5 and known.get(word, 0) < _MIN_FREQUENCY:
        for pattern, replacement in _BRITISH:
            if (respelled := re.sub(pattern, replacement, word)) != word and respelled in known:
                return respelled
    return word


def is_word(word: str) -> bool:
    known = _frequencies()
    if word in known or word in _RECENT or word in _TERMS or word in FUNCTION_WORDS:
        return True
    return bool((prefix := _PREFIX.match(word)) and word[prefix.end() :] in known and not corrections(word))


@lru_cache(maxsize=20_000)
def corrections(word: str) -> tuple[str, ...]:
    """Words one slip away, likeliest first. Short words are mostly abbreviations, so get less leeway."""
    if not (3 <= len(word) <= _MAX_LENGTH and word.isascii()):
        return ()
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    swapped = [left + right[1] + right[0] + right[2:] for left, right in cuts if len(right) > 1]
    # A different first letter makes a different word (react, preact) far more often than a slip.
    dropped = [left + letter + right for left, right in cuts[1:] for letter in _LETTERS]
    added = [left + right[1:] for left, right in cuts[1:-1]]
    changed = [left + letter + right[1:] for left, right in cuts[1:-1] for letter in _LETTERS]
    if len(word) < UNMISTAKABLE_LENGTH:
        # So does a last letter that no finger slips to (latex, late; pasta, paste).
        added = [each for each in added if each != word[:-1] or _adjacent(word[-1], word[-2])]
        changed = [each for each in changed if each[:-1] != word[:-1] or _adjacent(word[-1], each[-1])]
    slips = [(swapped, 20), (dropped, 10), (added, 2), (changed if len(word) > 4 else [], 1)]
    known, scores = _frequencies(), dict[str, int]()
    for candidates, likelihood in slips:
        for candidate in candidates:
            plausible = len(word) > 3 or candidate in FUNCTION_WORDS
            if plausible and candidate != word and known.get(candidate, 0) >= _MIN_FREQUENCY:
                scores[candidate] = max(scores.get(candidate, 0), known[candidate] * likelihood)
    return tuple(sorted(scores, key=lambda candidate: (-scores[candidate], candidate)))


def _adjacent(key: str, other: str) -> bool:
    return {key, other} <= _KEYS.keys() and all(abs(a - b) <= 1 for a, b in zip(_KEYS[key], _KEYS[other], strict=True))
