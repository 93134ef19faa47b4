"""The words of a text, as the keyword index and its queries both see them.

Deleting from SQLite's index takes the very text that was added, so a change here needs a migration that rebuilds it.
"""

import re

WORD = re.compile(r"\w+")
# Thai, Lao, Japanese, Chinese and Korean set no space between words, or before their particles.
UNSPACED, HANGUL = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff", "\uac00-\ud7af"
UNSPACED_RUN = re.compile(f"[{UNSPACED}{HANGUL}]+")
_COMPOUND = re.compile(r"\b\w*?(?:_|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2})\w*")
_PIECE = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+")


def spaced(text: str) -> str:
    """Each character of an unspaced script as a word, so that any run of them can be looked up as a phrase."""
    return text if text.isascii() else UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def paired(text: str) -> str:
    """Each two neighbours in an unspaced script as a word: most of its words are that long."""
    return text if text.isascii() else UNSPACED_RUN.sub(lambda run: f" {' '.join(_pairs(run[0]))} ", text)


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(max(1, len(run) - 1))]


def pieces(text: str) -> list[str]:
    """The words within the text's identifiers: `parse`, `HTTP` and `Header` for `parse_HTTPHeader`."""
    # The pattern is slow, and only what has an underscore or an inner capital can match it.
    likely = [each for each in dict.fromkeys(text.split()) if "_" in each or not (each.islower() or each[1:].islower())]
    return _PIECE.findall(" ".join(dict.fromkeys(_COMPOUND.findall(" ".join(likely)))))


def spelled_out(text: str) -> str:
    """The text with each identifier as its words, as a model that was trained on prose reads it best."""
    return _COMPOUND.sub(lambda found: " ".join(pieces(found[0])) or found[0], text.replace("`", ""))
