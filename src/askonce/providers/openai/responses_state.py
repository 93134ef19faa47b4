"""What refers to a response that the provider keeps: the id of the previous one, and the ids of its items."""

from collections.abc import Mapping, Sequence
from typing import Any

from askonce.providers.base import Json, reads
from askonce.providers.parsing import expect, omit

PREVIOUS = "previous_response_id"
OWN_MARK = "_askonce_"  # follows the prefix of each id that askonce made, and that the provider does not know


def is_own(id: object) -> bool:
    return isinstance(id, str) and OWN_MARK in id


def is_kept(request: Json) -> bool:
    return request.get("store") is not False


def items_of(request: Json) -> list[Any]:
    given = request.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else expect(given or [], list, "input")


def referred_id(item: Json) -> str | None:
    is_reference = "role" not in item and item.get("type") in (None, "item_reference")
    return str(item.get("id")) if is_reference else None


@reads("the request")
def referred_ids(request: Json) -> list[str]:
    return [id for item in items_of(request) if (id := referred_id(item))]


@reads("the request")
def with_items(request: Json, known: Mapping[str, Json]) -> Json:
    """The request with these items in place of the references to them."""
    return {**request, "input": [known.get(referred_id(item) or "", item) for item in items_of(request)]}


def continued(request: Json, earlier: Sequence[Json]) -> Json:
    """The request with these items, if there are any, in place of the previous response's id."""
    return omit(request, PREVIOUS) | {"input": [*earlier, *items_of(request)]} if earlier else request


def as_input(output: Sequence[Json]) -> list[Json]:
    """A response's items in a form that needs nothing from the provider's store.

    Reasoning has one only if it is encrypted, and is then refused unless the items that followed it keep their ids.
    """
    items = [item for item in output if item.get("type") != "reasoning" or item.get("encrypted_content")]
    has_reasoning = any(item.get("type") == "reasoning" for item in items)
    return items if has_reasoning else [omit(item, "id") for item in items]


def without_own_id(item: Json) -> Json:
    """A served call's id begins with the provider's own."""
    item = item | {"call_id": item["call_id"].partition(OWN_MARK)[0]} if is_own(item.get("call_id")) else item
    return omit(item, "id") if is_own(item.get("id")) else item


def as_listed(item: Json) -> Json:
    """An input item as the provider lists it: a message has a type, and its text is a part."""
    if "role" not in item:
        return item
    content, kind = item.get("content"), "output_text" if item["role"] == "assistant" else "input_text"
    parts = [{"type": kind, "text": content}] if isinstance(content, str) else content
    return {"type": "message", "status": "completed", **item, "content": parts}
