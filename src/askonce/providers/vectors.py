"""What the replies of every embedding API have in common."""

import math
from array import array
from base64 import b64decode
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from askonce.providers.base import Embedding, Json, MalformedError


def items_of(found: Sequence[tuple[Any, Json]], texts: Sequence[str], model: str, tokens: int) -> list[Embedding]:
    """`found` has each input's vector, with whatever else was said of it. `tokens` is the count for them all."""
    if len(found) != len(texts):
        raise MalformedError("the reply does not hold one embedding for each input")
    if not all(_is_vector(vector) for vector, _ in found):
        raise MalformedError("an embedding is neither numbers nor base64")
    ends = list(accumulate(len(text) or 1 for text in texts))
    # Rounding the running total makes the shares add up to the whole.
    shares = [after - before for before, after in pairwise([0, *(tokens * end // ends[-1] for end in ends)])]
    return [Embedding(vector, model, share, extras) for (vector, extras), share in zip(found, shares, strict=True)]


def numbers_in(item: Embedding, fields: Json) -> Sequence[float]:
    """JSON has no NaN, so most servers write null. Base64 of another type than 32-bit floats is read as bytes."""
    try:
        if isinstance(item.embedding, list):
            return array("d", item.embedding)
        types = {value for name, value in fields.items() if name.endswith("dtype") and isinstance(value, str)}
        packed = b64decode(item.embedding)
        return array("f" if types <= {"float", "float32"} and len(packed) % 4 == 0 else "B", packed)
    except (TypeError, ValueError, OverflowError):
        return [math.nan]


def _is_vector(embedding: object) -> bool:
    if isinstance(embedding, list):
        return bool(embedding) and set(map(type, embedding)) <= {float, int, type(None)}
    return isinstance(embedding, str) and bool(embedding)
