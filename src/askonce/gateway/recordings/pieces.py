"""The texts in a request or a reply, also where a stream has cut them into pieces."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate
from typing import Any

Span = tuple[int, int, str]  # a start, an end and what goes in between


def map_texts(value: Any, change: Callable[[str], str], spared: Collection[str] = ()) -> Any:
    """The texts are visited in an order that does not depend on that of an object's members."""
    if isinstance(value, dict):
        return value | {name: map_texts(value[name], change, spared) for name in sorted(value) if name not in spared}
    if isinstance(value, list):
        return [map_texts(inner, change, spared) for inner in value]
    return change(value) if isinstance(value, str) else value


def members(node: Any, name: str = "", indexes: tuple[str, ...] = ()) -> Iterator[tuple[str, object, Any, Any]]:
    """Each value at any depth, by its name, the indexes around it, its holder and its place there."""
    if isinstance(node, dict):
        indexes += tuple(str(value) for key, value in node.items() if key.endswith("index"))
    for place in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        own = place if isinstance(place, str) else name
        yield own, indexes, node, place
        yield from members(node[place], own, indexes)


def replace_across(places: list[tuple[Any, Any]], find: Callable[[str], Iterable[Span]]) -> None:
    """The piece in which a span begins gets the new text, and the later ones lose their part of the old."""
    pieces = [holder[place] for holder, place in places]
    starts = list(accumulate(map(len, pieces), initial=0))
    for first, last, new in reversed(list(find("".join(pieces)))):
        for (holder, place), start, end in zip(places, starts, starts[1:], strict=False):
            if start < last and first < end:
                text = holder[place]
                holder[place] = text[: max(0, first - start)] + new * (start <= first) + text[last - start :]
