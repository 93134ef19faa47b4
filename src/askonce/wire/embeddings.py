"""OpenAI's Embeddings, taken apart into one item for each input and put together again."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from askonce.wire import asking
from askonce.wire.api import Json, MalformedError
from askonce.wire.shapes import compact, expect, omit, reads
from askonce.wire.verdicts import tokens_of

PATH = "/embeddings"

_TOKENS, _TEXT = "tokens:", "text:"


class Batch(NamedTuple):
    model: str
    inputs: list[Any]  # as sent: each a text or an array of tokens
    texts: list[str]  # a key for each input
    fields: Json
    end_users: tuple[str, ...]


class Item(NamedTuple):
    """One input's answer, in JSON values only."""

    embedding: list[float] | str  # numbers or base64, as the provider sent it
    model: str
    tokens: int  # its share of the batch's usage, by length
    extras: Json  # whatever else the provider said of it


@reads("the request")
def split(request: Json) -> Batch:
    given = request.get("input")
    inputs = [given] if isinstance(given, str) or _is_tokens(given) else list(expect(given, list, "input"))
    if not inputs or len({type(each) for each in inputs}) > 1:
        raise MalformedError("input must hold texts or arrays of tokens, and not both")
    fields = omit(asking.fields_of(request), "input")
    return Batch(asking.model_of(request), inputs, list(map(_key_of, inputs)), fields, asking.end_users_of(request))


@reads("the reply")
def items_of(reply: Json, texts: Sequence[str]) -> list[Item]:
    """In the order of the inputs, whichever order they were answered in."""
    data = sorted(expect(reply["data"], list, "data"), key=lambda entry: entry["index"])
    if reply.get("error") or [entry["index"] for entry in data] != list(range(len(texts))):
        raise MalformedError("the reply does not hold one embedding for each input")
    if not all(_is_vector(entry["embedding"]) for entry in data):
        raise MalformedError("an embedding is neither numbers nor base64")
    total, ends = tokens_of(reply, "prompt_tokens") or 0, list(accumulate(len(text) or 1 for text in texts))
    # Rounding the running total makes the shares add up to the whole.
    shares = [after - before for before, after in pairwise([0, *(total * end // ends[-1] for end in ends)])]
    return [
        Item(entry["embedding"], asking.model_of(reply), share, omit(entry, "object", "index", "embedding"))
        for entry, share in zip(data, shares, strict=True)
    ]


def join(items: Sequence[Item], reply: Json | None) -> Json:
    """`reply` is the provider's answer for those of the items that had to be asked for."""
    data = [
        {"object": "embedding", "index": index, "embedding": item.embedding, **item.extras}
        for index, item in enumerate(items)
    ]
    if reply is not None:
        return {**reply, "data": data}
    tokens = sum(item.tokens for item in items)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "data": data, "model": items[0].model, "usage": usage}


def _key_of(given: object) -> str:
    if isinstance(given, str):  # a text that looks like a key is marked as text
        return _TEXT + given if given.startswith((_TOKENS, _TEXT)) else given
    if not _is_tokens(given):
        raise MalformedError("each input must be text or an array of tokens")
    return _TOKENS + compact(given)


def _is_tokens(given: object) -> bool:
    return isinstance(given, list) and set(map(type, given)) == {int}


def _is_vector(embedding: object) -> bool:
    if isinstance(embedding, list):
        return bool(embedding) and set(map(type, embedding)) <= {float, int}
    return isinstance(embedding, str) and bool(embedding)
