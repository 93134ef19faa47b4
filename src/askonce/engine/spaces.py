"""The vector spaces an entry is filed in, and what each takes from it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from askonce.core.keys import Key
from askonce.matching.passages import passages
from askonce.store.records import Point

if TYPE_CHECKING:
    from askonce.matching.embedder import Embedder


class Space(NamedTuple):
    name: str
    points: Callable[[Key, str], list[Point]]  # from the key and the response


class Spaces(NamedTuple):
    prompts: Space
    responses: Space


def spaces_of(embedder: "Embedder") -> Spaces:
    """A change to what a space takes must change its name, so that its vectors are made again."""

    def prompt(key: Key, response: str) -> list[Point]:
        return [Point(key.scope, embedder.embed(key.prompt))]

    def response(key: Key, response: str) -> list[Point]:
        return [Point("", embedder.passage(piece)) for piece in passages(response) if piece.strip()]

    return Spaces(Space(f"prompts/1/{embedder.identity}", prompt), Space(f"responses/1/{embedder.identity}", response))
