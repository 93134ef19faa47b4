"""The vector spaces an entry is filed in, and what each takes from it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from askonce.config.settings import Settings
from askonce.core.keys import Key
from askonce.core.text import digest
from askonce.models.passages import passages
from askonce.reading.question import VERSION, Question, read, sentence_of
from askonce.store.records import Point

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder


class Space(NamedTuple):
    """Vectors that may be compared with each other."""

    name: str
    points: Callable[[Key, str], list[Point]]  # from the key and the response


class Spaces(NamedTuple):
    """Every space that an entry is filed in."""

    prompts: Space  # an entry's last point here stands for its whole prompt
    responses: Space
    by_template: Mapping[str, Space]

    @property
    def all(self) -> list[Space]:
        return [self.prompts, self.responses, *self.by_template.values()]

    def for_lookup(self, reading: Question) -> Space:
        return self.by_template[reading.template] if reading.template else self.prompts


def spaces_of(embedder: "Embedder", settings: Settings) -> Spaces:
    """A change to what a space takes must change its name, so that its vectors are made again."""

    def prompt(key: Key, response: str) -> list[Point]:
        reading = read(key.prompt)
        points = [question_point(embedder, each, read(each.prompt)) for each in (*key.aliases, key)]
        if reading.material or reading.embedded != sentence_of(reading.tokens):
            points.append(whole_point(embedder, key))
        return points

    def templated(template: str, key: Key, response: str) -> list[Point]:
        found = ((each, read(each.prompt, template)) for each in (*key.aliases, key))
        return [question_point(embedder, each, reading) for each, reading in found if reading.template]

    def response(key: Key, response: str) -> list[Point]:
        return [Point("", embedder.passage(piece)) for piece in passages(response) if piece.strip()]

    made_by = f"{VERSION}/{embedder.identity}"
    templates = {profile.template for profile in settings.profiles.values() if profile.template}
    return Spaces(
        Space(f"prompts/{made_by}", prompt),
        Space(f"responses/1/{embedder.identity}", response),
        {each: Space(f"template/{digest(each)}/{made_by}", partial(templated, each)) for each in templates},
    )


def foreign_space(embedder: "Embedder", template: str | None) -> Space:
    """Prompts that are not in English, by the multilingual embedder. It is filled by the lookups that need it."""

    def points(key: Key, response: str) -> list[Point]:
        found = [(each, read(each.prompt, template, multilingual=True)) for each in (*key.aliases, key)]
        return [question_point(embedder, *each) for each in found if each[1].language and each[1].template == template]

    return Space(f"languages/{digest(template or '')}/{VERSION}/{embedder.identity}", points)


def question_point(embedder: "Embedder", key: Key, reading: Question) -> Point:
    return Point(group_of(key, reading), embedder.embed(reading.embedded))


def group_of(key: Key, reading: Question) -> str:
    """What must be equal anyway names the group, so that entries which differ in it cannot fill the shortlist."""
    fixed = reading.material + (reading.form if reading.form_only else reading.language or "")
    return digest(key.scope + fixed) if fixed else key.scope


def whole_point(embedder: "Embedder", key: Key) -> Point:
    return Point(f"whole {key.scope}", embedder.embed(key.prompt))
