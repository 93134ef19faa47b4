"""What a symbol refers to directly within its project.

Names are resolved once, when an answer is stored. Whatever decided the outcome is returned too, such as an import or a
method that a class does not override, so that a check need only compare digests.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from askonce.store.sources import imports, parts, uses
from askonce.store.sources.symbols import Module, is_function, is_within
from askonce.store.sources.uses import Chain

MAX_REFERENCES = 64
_MAX_FILES, _MAX_PACKAGE_FILES, _MAX_LOOKUPS, _MAX_NESTING, _MAX_NAMESAKES = 64, 500, 20_000, 24, 3
_SELF = ("self", "cls", "this", "Self")
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "constructor")
_INDEXES = ("__init__.py", "mod.rs", "lib.rs", "main.rs")

Reference = tuple[Path, str]


class _Place(NamedTuple):
    """What a name was found to mean."""

    path: Path  # a file, or a package's folder
    name: str = ""  # empty for the module itself
    trail: tuple[Reference, ...] = ()  # what led here


def references(project: Path, file: Path, name: str) -> list[Reference]:
    """Past `MAX_REFERENCES`, not counting imports, the files that hold the most of them count as wholes."""
    resolver, found = _Resolver(project, file, name), set[Reference]()
    for use in dict.fromkeys(uses.within(parts.parse(file), name, set(resolver.bindings(file)))):
        with suppress(OSError):
            found.update(resolver.resolve(use))
    found = {(path, each) for path, each in found if path != file or not is_within(each.partition(" (")[0], name)}
    counts = Counter(path for path, each in sorted(found) if not each.endswith("(import)"))
    for crowded, count in counts.most_common():
        if counts.total() > MAX_REFERENCES and count > 1:
            found, counts[crowded] = {(path, "*" if path == crowded else each) for path, each in found}, 1
    return sorted(found)


class _Resolver:
    """Looks up the names of one symbol, with a bounded amount of work."""

    def __init__(self, project: Path, file: Path, cited: str) -> None:
        self._project, self._file, self._own, self._nesting = project, file, parts.parse(file), 0
        self._cited, self._modules = [node for _, node in self._own.covered(cited)], {file: self._own}
        self._members: dict[tuple[Path, str, str], _Place | None] = {}
        self.bindings, self._go_files = cache(self._bindings), cache(_go_files)

    def resolve(self, use: uses.Use) -> Iterator[Reference]:
        file, (first, *rest) = self._file, use.chain
        if use.types is not None:
            owner = self._owner(use.scope)
            starts = [
                self._walk(owner, each[1:]) if each[0] in _SELF else self._find(file, use.scope, each)
                for each in use.types
            ]
        elif first == "super" and file.suffix != ".rs":
            starts = [*self._bases(self._owner(use.scope))]
        else:
            starts = [self._owner(use.scope) if first in _SELF else None, self._find(file, use.scope, (first,))]
        is_named = use.types is None and first not in (*_SELF, "super")
        for start in filter(None, starts):
            place, left = start, list(rest)
            while left and (member := self._member(place, left[0])):
                place, left = member, left[1:]
            # A variable's class is not used by that alone. `super()` and `cls()` call its constructor.
            if place.name and (is_named or place is not start or (use.called and not rest and use.types is None)):
                yield from self._as_references(place, use.called and not left and first + file.suffix != "super.py")
            if not left and (place is not start or place.name):
                return
        if first in self.bindings(file):  # from outside the project, so only the import can change
            yield file, f"{first} (import)"
        elif use.called and len(rest) > (first in (*_SELF, "super")):
            # The receiver's type is unknown, so any of a few methods of that name may be meant.
            known = self._own.definitions
            namesakes = [each for each in known if each.endswith(f".{rest[-1]}") and is_function(known[each][0])]
            yield from ((file, each) for each in namesakes if len(namesakes) <= _MAX_NAMESAKES)

    def _as_references(self, place: _Place, called: bool) -> Iterator[Reference]:
        yield from place.trail
        module = self._module(place.path)
        if not (module and module.is_type(place.name)):
            yield place.path, place.name
            return
        yield place.path, f"{place.name} (outline)"
        for name in (*_CONSTRUCTORS, place.name.rpartition(".")[2]) if called else ():
            if constructor := self._member(place, name):
                yield from (*constructor.trail, (constructor.path, constructor.name))

    def _owner(self, scope: str) -> _Place:
        """The class, or JavaScript object, whose method this is."""
        while scope and (nodes := self._own.definitions.get(scope)) and not self._own.is_type(scope):
            if "." not in scope and not is_function(nodes[0]):
                break
            scope = scope.rpartition(".")[0]
        return _Place(self._file, scope)

    def _find(self, file: Path, scope: str, chain: Chain) -> _Place | None:
        """What a chain means where it stands. Only in Java do a method's bare names reach its class."""
        module, inner = self._module(file), scope
        while module:
            nodes = module.definitions.get(scope, ())
            sees_class = file.suffix == ".java" or not any(map(is_function, module.definitions.get(inner, ())))
            reached = sees_class or any(is_function(each) or "mod" in each.type for each in nodes)
            visible = not scope or (reached and (module.is_type(scope) or f"{scope}.{chain[0]}" in module.definitions))
            if visible and (found := self._member(_Place(file, scope), chain[0])):
                return self._walk(found, chain[1:])
            if not scope:
                break
            scope = scope.rpartition(".")[0]
        qualified = file.suffix == ".java" and len(chain) > 1
        return self._first(map(_Place, imports.starts(self._project, file, "/")), chain) if qualified else None

    def _walk(self, place: _Place | None, names: Iterable[str]) -> _Place | None:
        for name in names:
            place = place and self._member(place, name)
        return place

    def _first(self, places: Iterable[_Place | None], names: Chain) -> _Place | None:
        return next(filter(None, (self._walk(each, names) for each in places)), None)

    def _member(self, owner: _Place, name: str) -> _Place | None:
        key = (owner.path, owner.name, name)
        if key not in self._members and len(self._members) < _MAX_LOOKUPS and self._nesting < _MAX_NESTING:
            self._members[key] = None  # imports and bases may form a cycle
            self._nesting += 1
            try:
                self._members[key] = next(filter(None, self._candidates(owner._replace(trail=()), name)), None)
            finally:
                self._nesting -= 1
        return _after(self._members.get(key), *owner.trail)

    def _candidates(self, owner: _Place, name: str) -> Iterator[_Place | None]:
        path, full, suffix = owner.path, f"{owner.name}.{name}".lstrip("."), self._file.suffix
        if not (module := self._module(path)):
            yield from self._in_folder(path, full)
            return
        if suffix == ".rs" and not owner.name and name in ("self", "super", "crate"):
            own = path.parent if path.name in _INDEXES else path.with_suffix("")
            crates = (each for each in path.parents if any((each / root).is_file() for root in ("lib.rs", "main.rs")))
            folder = next(crates, own) if name == "crate" else own.parent if name == "super" else own
            yield self._as_module(folder)
        for each in (full, f"exports.{full}", f"module.exports.{full}"):
            nodes = module.definitions.get(each, ())
            # `mod a;` and `const a = require("a")` only point elsewhere.
            if any(not (n in module.imports or (n.type == "mod_item" and n.children[-1].type == ";")) for n in nodes):
                yield _Place(path, each)
        if suffix == ".go":
            yield from self._in_folder(path.parent, full)
        if owner.name and module.is_type(owner.name):
            yield _after(self._first(self._bases(owner), (name,)), (path, full))
        elif owner.name:
            nodes, scope = module.definitions.get(owner.name, ()), owner.name.rpartition(".")[0]
            types = (self._find(path, scope, chain) for node in nodes for chain in uses.types_of(node))
            yield _after(self._first(types, (name,)), (path, owner.name))
            if suffix == ".rs" and not nodes:  # an `impl` block of an imported type
                yield self._walk(self._member(_Place(path), owner.name), (name,))
        else:
            for bound, rest in ((name, ()), ("*", (name,))):
                for start, names in self.bindings(path).get(bound, ()):
                    places = map(_Place, imports.starts(self._project, path, start))
                    trail = ((path, f"{each} (import)") for each in (bound, name))  # the name may come to hide a `*`
                    yield _after(self._first(places, (*names, *rest)), *trail)
            if suffix in (".java", ".rs") or path.name in _INDEXES:
                beside = suffix == ".java" or path.name in _INDEXES
                yield from self._in_folder(path.parent if beside else path.with_suffix(""), name, indexes=())

    def _in_folder(self, folder: Path, name: str, indexes: Iterable[str] = _INDEXES) -> Iterator[_Place | None]:
        suffix = self._file.suffix
        if suffix == ".go":
            word = name.rpartition(".")[2].encode()
            for file, code in self._go_files(folder) if folder.is_relative_to(self._project) else ():
                if word in code and (module := self._module(file)) and name in module.definitions:
                    yield _Place(file, name)
        elif suffix == ".java" and self._module(file := folder / f"{name}.java"):
            yield _Place(file, name)
        elif name.isidentifier():
            yield self._first((_Place(folder / each) for each in indexes if self._module(folder / each)), (name,))
            yield self._as_module(folder / name)

    def _as_module(self, stem: Path) -> _Place | None:
        file = Path(f"{stem}{self._file.suffix.replace('.pyi', '.py')}")
        if self._module(file):
            return _Place(file)
        return _Place(stem) if stem.is_relative_to(self._project) and stem.is_dir() else None

    def _bases(self, owner: _Place) -> Iterator[_Place | None]:
        module, scope = self._module(owner.path), owner.name.rpartition(".")[0]
        for node in module.definitions.get(owner.name, ()) if module else ():
            for chain in uses.bases_of(node):
                yield _after(self._find(owner.path, scope, chain), (owner.path, f"{owner.name} (outline)"))

    def _bindings(self, path: Path) -> dict[str, list[imports.Origin]]:
        def reaches(node: Node | None) -> bool:
            """An import within another function does not."""
            while node and not is_function(node):
                node = node.parent
            cited = self._cited if path == self._file else ()
            return not node or any(
                node.start_byte < each.end_byte and each.start_byte < node.end_byte for each in cited
            )

        module = self._module(path)
        return imports.bindings(module._replace(imports=list(filter(reaches, module.imports)))) if module else {}

    def _module(self, path: Path) -> Module | None:
        if path not in self._modules and len(self._modules) < _MAX_FILES and path.is_relative_to(self._project):
            with suppress(OSError, ValueError):
                self._modules[path] = parts.parse(path)
        return self._modules.get(path)


def _after(place: _Place | None, *trail: Reference) -> _Place | None:
    return place and place._replace(trail=(*trail, *place.trail))


def _go_files(folder: Path) -> list[tuple[Path, bytes]]:
    files = sorted(folder.glob("*.go"), key=lambda file: (file.stem.endswith("_test"), file))[:_MAX_PACKAGE_FILES]
    return [(file, file.read_bytes()) for file in files if file.stat().st_size <= parts.MAX_FILE_BYTES]
