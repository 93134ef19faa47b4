"""A small trained classifier that tells what sort of text a sentence is. docs/model-card.md describes it."""

import re
import unicodedata
from collections.abc import Container
from enum import StrEnum
from functools import cache, lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zlib import crc32

from askonce.reading import words as wording

Kind = Literal["user", "system", "assistant"]
KINDS: tuple[Kind, ...] = ("user", "system", "assistant")
WEIGHTS = Path(__file__).with_suffix(".safetensors")
MAX_LENGTH = 400
MASKED = "ǂ"  # Any letter that no text uses will do, since it only has to come through `split` as a word.
_VARIABLE = re.compile(r"\{\{\w+\}\}")
_DIGITS = re.compile(r"\d+")


class Label(StrEnum):
    """What a text may be. training/data/labels/README.md defines each."""

    LIVE = "live"
    RANDOM = "random"
    TASK = "task"
    SMALL_TALK = "small-talk"
    FOLLOW_UP = "follow-up"
    PERSONAL = "personal"
    NO_ANSWER = "no-answer"


class Labels(NamedTuple):
    """The labels of one text, at two thresholds."""

    sure: frozenset[Label]
    possible: frozenset[Label]  # These pass a lower threshold, so they include the sure ones.


def classify(kind: Kind, text: str) -> Labels:
    """The labels of the start of a text. Only a text that was read to its end can be small talk."""
    return _classify(kind, text[:MAX_LENGTH], len(text) <= MAX_LENGTH)


@lru_cache(maxsize=8192)
def _classify(kind: Kind, text: str, whole: bool) -> Labels:
    return decide(load(WEIGHTS), kind, words_of(text), whole)


@cache
def load(path: Path) -> dict[str, Any]:
    from safetensors.numpy import load_file

    model: dict[str, Any] = load_file(path)
    # Sums of these small integers are exact, a window's even as singles, so every machine gets the same scores.
    model |= {
        name: model[name].astype("f4" if name == "window" else "f8") for name in ("window", "window_bias", "output")
    }
    model |= {kind: frozenset(model[f"small_talk.{kind}"].tolist()) for kind in KINDS}
    model["rows"] = dict(zip(model["keys"].tolist(), range(1, len(model["table"])), strict=True))
    return model


def decide(model: dict[str, Any], kind: Kind, words: list[str], whole: bool = True) -> Labels:
    if not words:
        return Labels(frozenset(), frozenset())
    passed = scores(model, kind, words) > model["thresholds"][KINDS.index(kind)]
    sure, possible = (frozenset(compress(Label, row)) for row in passed.tolist())
    if Label.SMALL_TALK in sure and not (whole and content(words) <= model[kind]):
        sure -= {Label.SMALL_TALK}
    return Labels(sure, possible)


def scores(model: dict[str, Any], kind: Kind, words: list[str]) -> Any:
    """Filters slide over the words three at a time, and each label weighs the strongest response of each filter."""
    import numpy as np

    rows = model["rows"]
    places = [rows.get(key, 0) for word in features(words, rows) for key in word]
    vectors = model["table"].take(places, 0).reshape(len(words) + 2, 4, -1).sum(1, np.float32)
    windows = np.concatenate((vectors[:-2], vectors[1:-1], vectors[2:]), 1)
    # A matrix product would wake the threads of BLAS, which cost more than they save on so little.
    strongest = np.maximum(np.einsum("wv,vf->wf", windows, model["window"]).max(0) + model["window_bias"], 0)
    return model["output"][KINDS.index(kind)] @ strongest


def words_of(text: str) -> list[str]:
    return wording.split(
        _VARIABLE.sub(f" {MASKED} ", unicodedata.normalize("NFKC", text[:MAX_LENGTH])).replace("’", "'")
    )


def content(words: list[str]) -> set[int]:
    return {key_of(word.lower()) for word in words if word != MASKED and unicodedata.category(word[0])[0] != "P"}


def features(words: list[str], known: Container[int]) -> list[tuple[int, int, int, int]]:
    """For each word and both ends: the word or its longest known start, its pair, its ending, and its shape."""
    found, last, length = [], "", len(words).bit_length()
    for word in ("<s>", *words, "</s>"):
        lower = _DIGITS.sub(lambda run: "0" * min(len(run[0]), 5), word.lower()) if not word.isalpha() else word.lower()
        if (own := key_of(lower)) not in known:
            starts = (key_of(lower[:end]) for end in range(min(len(lower) - 1, 16), 3, -1))
            own = next((start for start in starts if start in known), 0)
        shape = f"{word} {length}" if word[-2:] == "s>" else f"{word[0].isupper()} {word.isalpha()} {not own}"
        found.append((own, key_of(f"{last} {lower}"), key_of(f"  {lower[-3:]}"), key_of(shape)))
        last = lower
    return found


def key_of(feature: str) -> int:
    return crc32(feature.encode(errors="surrogatepass"))
