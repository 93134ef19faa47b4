"""Labelled pairs of prompts, from a user's file."""

import os
import re
import reprlib
from typing import NamedTuple

from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.files.records import Unread
from askonce.files.rows import Row, read_rows

_COLUMNS = {
    "a": ("prompt_a", "prompt1", "question_a", "question1", "text_a", "text1", "sentence1"),
    "b": ("prompt_b", "prompt2", "question_b", "question2", "text_b", "text2", "sentence2"),
    "same": "is_same is_duplicate duplicate label similar is_similar match is_match is_paraphrase".split(),
}
_SAME = "same similar duplicate equivalent match paraphrase".split()
_DIFFERENT = ["different", "dissimilar", "mismatch", *(f"{no} {word}" for no in ("not", "non", "no") for word in _SAME)]
_LABELS = {
    **dict.fromkeys([*"true t yes y 1 1.0 1.00 1,0 1,00".split(), *_SAME], True),
    **dict.fromkeys([*"false f no n 0 0.0 0.00 0,0 0,00".split(), *_DIFFERENT], False),
}


class LabelledPair(NamedTuple):
    """Two prompts, labelled by whether they can share an answer."""

    a: str
    b: str
    same: bool  # the answer to a is right for b


def read_pairs(path: str | os.PathLike[str], unread: Unread | None = None) -> list[LabelledPair]:
    rows = read_rows(path, _COLUMNS, unread=unread)
    pairs = [LabelledPair(_prompt(row, "a"), _prompt(row, "b"), _label(row)) for row in rows]
    if not pairs:
        raise InvalidInputError(f"{os.fspath(path)} holds no pairs; each needs a, b and same")
    return pairs


def _prompt(row: Row, column: str) -> str:
    text = row.text(column)
    try:
        return validation.text(column, text)
    except InvalidInputError as error:
        raise row.error(str(error)) from None


def _label(row: Row) -> bool:
    value = row.values.get("same")
    text = "" if value is None else re.sub(r"(?<=\w)[\s_-]+", " ", str(value).strip().casefold())
    if text not in _LABELS:
        found = reprlib.repr(value) if text else "empty"
        raise row.error(f"same is {found}; write true or false (or yes/no, 1/0, same/different, similar/dissimilar)")
    return _LABELS[text]
