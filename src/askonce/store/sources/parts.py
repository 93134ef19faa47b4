"""Sources finer than a file: `path::Symbol` and `path:10-40`. The part is what follows the path.

What a symbol rests on is a part too, which askonce names itself: `::Name (outline)` is a class without its methods,
`::name (import)` is where a name comes from, `::Name (comment 1)` is a quoted comment, and `::*` is the whole file.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from askonce.core.errors import InvalidInputError
from askonce.store.sources import content, lines

if TYPE_CHECKING:
    from askonce.store.sources.symbols import Module

MAX_FILE_BYTES = 8 * 2**20
_RANGE = re.compile(r":(\d{1,9})(?:-(\d{1,9}))?$")


class Excerpt(NamedTuple):
    """A part of a file as it is now."""

    part: str  # with a range's present line numbers
    text: bytes
    digest: str


def split(source: str) -> tuple[str, str]:
    path, separator, symbol = source.partition("::")
    if separator:
        return path, separator + symbol
    found = _RANGE.search(source)
    return (source[: found.start()], found[0]) if found else (source, "")


def select(path: Path, part: str) -> Excerpt:
    """The part that a caller names. InvalidInputError says why the file has none such."""
    if part.startswith("::"):
        name, known = dotted(part), sorted(parse(path).definitions)
        if name != "*" and " (" not in name and (found := _symbol(path, part, "")):
            return found
        close = [each for each in known if each.endswith(f".{name}")][:5] or get_close_matches(name, known)
        raise InvalidInputError("the file defines no such symbol" + (f"; it has {', '.join(close)}" if close else ""))
    listed, asked = _lines(_read(path)), _range(part)
    if not 0 <= asked.start < min(asked.stop, len(listed)):
        raise InvalidInputError(f"a range is first-last, counted from 1, and the file has {len(listed)} lines")
    return _excerpt(listed, range(asked.start, min(asked.stop, len(listed))))


def follow(path: Path, part: str, digest: str) -> Excerpt | None:
    """A recorded part, wherever it is now. None for a symbol that is gone, or lines that have changed."""
    if part.startswith("::"):
        return _symbol(path, part, digest)
    listed, former = _lines(_read(path)), _range(part)
    start = lines.find(listed, former.start, len(former), digest)
    return None if start is None else _excerpt(listed, range(start, start + len(former)))


def follow_edited(path: Path, former: bytes) -> Excerpt | None:
    """The lines that a range with the text `former` has become."""
    with suppress(OSError, ValueError):
        if found := lines.find_edited(listed := _lines(_read(path)), _lines(former)):
            return _excerpt(listed, found)
    return None


def quotes(path: Path, part: str, answer: str) -> Iterator[Excerpt]:
    """The comments in and above a symbol that the answer quotes."""
    from askonce.store.sources import syntax

    module = parse(path)
    nodes = [each for _, node in module.covered(dotted(part)) for each in module.whole(node)]
    for number, comment in enumerate(syntax.quoted(syntax.read(nodes, module.code).comments, answer), 1):
        yield Excerpt(f"{part} (comment {number})", comment, syntax.comment_digest(comment))


def parse(path: Path) -> "Module":
    from askonce.store.sources import symbols

    if path.suffix not in symbols.GRAMMARS:
        raise InvalidInputError(
            f"symbols are found only in {', '.join(symbols.GRAMMARS)} files; name the lines, as in {path.name}:10-40"
        )
    return symbols.parse(path.suffix, _read(path))


def dotted(part: str) -> str:
    return part.removeprefix("::").replace("::", ".")


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InvalidInputError("a file over 8 MiB can only be a source as a whole")
    return content.read(path).removeprefix(b"\xef\xbb\xbf")


def _lines(code: bytes) -> list[bytes]:
    return [line.rstrip() + b"\n" for line in code.splitlines()]


def _range(part: str) -> range:
    if (found := _RANGE.fullmatch(part)) is None:
        raise InvalidInputError(f"{part!r} names neither a symbol nor lines")
    return range(int(found[1]) - 1, int(found[2] or found[1]))


def _excerpt(listed: list[bytes], chosen: range) -> Excerpt:
    part = f":{chosen.stop}" if len(chosen) == 1 else f":{chosen.start + 1}-{chosen.stop}"
    return Excerpt(part, b"".join(listed[chosen.start : chosen.stop]), lines.digest(listed, chosen.start, len(chosen)))


def _symbol(path: Path, part: str, recorded: str) -> Excerpt | None:
    from askonce.store.sources import imports, syntax

    module, (name, _, view) = parse(path), dotted(part).partition(" (")
    if view == "import)":
        origins = [" ".join([start, *names]) for start, names in imports.bindings(module).get(name, ())]
        text = "".join(f"{each}\n" for each in sorted({*origins, *({name} & module.definitions.keys())})).encode()
        return Excerpt(part, text, content.digest(text)) if text else None
    outline = view == "outline)"
    found = module.definitions.get(name, [])[::-1] if outline else [node for _, node in module.covered(name)]
    definitions = [[module.root]] if name == "*" else list(map(module.whole, found))
    if not definitions:
        return None
    without = module.methods(name) if outline else []
    text = module.text(definitions, without)
    if content.digest(text) == recorded:  # formats 1 and 2 compare the text
        return Excerpt(part, text, recorded)
    digest, comments = syntax.read([node for nodes in definitions for node in nodes], module.code, without)
    if view.startswith("comment"):
        kept = [each for each in comments if syntax.comment_digest(each) == recorded]
        return Excerpt(part, b"\n".join(kept[:1] or comments), recorded if kept else digest)
    return Excerpt(part, text, digest)
