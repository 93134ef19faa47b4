"""Where a file's imported names come from, and where each language keeps its modules."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from askonce.store.sources.symbols import Module, spelling

# A module as the import spells it, or "" for this one, and the names that lead on from there.
Origin = tuple[str, tuple[str, ...]]
_Binding = tuple[str, str, tuple[str, ...]]
_SCRIPTS = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")
_TOP = "/"  # wherever absolute imports start


def bindings(module: Module) -> dict[str, list[Origin]]:
    """By the name that is bound; `*` for the modules whose every name is."""
    found, language = defaultdict(list), module.grammar.loader
    for node in module.imports:
        if "rust" in language:
            bound = _rust(node.child_by_field_name("argument"), ())
        else:
            read = _python if "python" in language else _script if "script" in language else _go_or_java
            bound = read(node)
        for name, start, names in bound:
            found[name].append((start, names))
    return dict(found)


def starts(project: Path, file: Path, module: str) -> list[Path]:
    """The files and folders that an origin's module may be, likeliest first."""
    above = [each for each in file.parents if each.is_relative_to(project)]
    if not module:
        return [file]
    if file.suffix == ".go":
        for folder in above:
            declared = (folder / "go.mod").is_file() and re.search(rb"module\s+(\S+)", (folder / "go.mod").read_bytes())
            if declared and Path(module).is_relative_to(own := os.fsdecode(declared[1])):
                return [folder / Path(module).relative_to(own)]
        return []
    roots = [each for folder in above for each in (folder, folder / "src")]
    if file.suffix in _SCRIPTS:
        name = re.sub(r"^[@~#]/|\.[mc]?[jt]sx?$", "", module)  # TypeScript imports `a.ts` as `a.js`
        stems = [os.path.normpath(each / name) for each in ([file.parent] if module[0] == "." else roots)]
        tried = (stem + index + suffix for stem in stems for index in ("", "/index") for suffix in _SCRIPTS)
        return [Path(each) for each in filter(os.path.isfile, tried)][:1]
    if module == _TOP:  # the project may itself be a package
        return [each for each in (*roots, project.parent) if not (each / "__init__.py").exists()]
    return list(file.parents[len(module) - 1 : len(module)])


def _python(node: Node) -> Iterator[_Binding]:
    module = spelling(node.child_by_field_name("module_name"))
    start, path = module.removesuffix(module.lstrip(".")) or _TOP, tuple(re.findall(r"\w+", module))
    if node.children[-1].type == "wildcard_import":
        yield "*", start, path
    for each in node.children_by_field_name("name"):
        names = spelling(each.child_by_field_name("name") or each).split(".")
        alias = spelling(each.child_by_field_name("alias"))
        yield alias or names[0], start, (*path, *(names if alias else names[:1]))


def _script(node: Node) -> Iterator[_Binding]:
    text = re.sub(r"(?s)//[^\n'\"]*\n|/\*.*?\*/|\btype\s+(?=[\w{])", "", spelling(node)[:20_000])
    if default := re.match(r"export\s+default\s+(?:(?:async|abstract|function|class)\b[\s*]*)*([\w$]+)", text):
        yield "default", "", (default[1],)
    elif found := re.match(
        r"(?:(?:import|export)\b)?([\w$*,\s]*?)(?:\{([^}]*)\}\s*)?(?:(from|=\s*require\()\s*['\"](.+?)['\"]|;?$)", text
    ):
        whole, listed, keyword, module = found.groups("")
        if whole.strip() and not module:  # `export enum E { A }`
            return
        for name, alias in re.findall(r"([\w$]+)(?:(?:\s+as\s|\s*:)\s*([\w$]+))?", listed):
            yield alias or name, module, (name,)
        for star, name in re.findall(r"(\*(?:\s*as\s+)?)?([\w$]*)", whole if module else ""):
            if star or name:
                yield name or "*", module, () if star or keyword != "from" else ("default",)


def _go_or_java(node: Node) -> Iterator[_Binding]:
    if path := spelling(node.child_by_field_name("path")).strip('"`'):
        name = spelling(node.child_by_field_name("name")) or re.sub(r"/v\d+$", "", path).rpartition("/")[2]
        yield name.replace(".", "*"), path, ()
    elif found := re.match(r"import\s+(?:static\s+)?([\w.]+?)(\.\*)?\s*;", spelling(node)):
        names = tuple(found[1].split("."))
        yield "*" if found[2] else names[-1], _TOP, names


def _rust(node: Node | None, before: tuple[str, ...]) -> Iterator[_Binding]:
    if node is None or node.is_extra:
        return
    path = (*before, *re.findall(r"\w+", spelling(node).partition("{")[0]))
    if node.type.endswith("use_list"):
        for each in (node.child_by_field_name("list") or node).named_children:
            yield from _rust(each, path)
    elif node.type == "use_as_clause":
        yield path[-1], "", path[:-2]
    elif path := path[:-1] if path[-1:] == ("self",) else path:
        yield "*" if node.type == "use_wildcard" else path[-1], "", path
