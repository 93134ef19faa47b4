"""How many analyses stay valid from one release to the next, with symbols as sources and with their files.

Python's own parser, not askonce's, says whether a symbol's code changed, apart from docstrings. An analysis whose
symbols are unchanged is still withheld if something that they use has changed.
"""

import ast
import shutil
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from askonce import Cache
from bench import report
from bench.agent_memory.packages import Package

_HEADINGS = {
    "unchanged": "Symbols unchanged",
    "symbols": "Served, by symbol",
    "used": "Withheld for what they use",
    "files": "Served, by file",
    "wrong": "Served though changed",
}


def run(package: Package) -> None:
    rows, total = [], Counter[str]()
    columns = ("stored", *_HEADINGS)
    for old, new in pairwise((package.version, *package.later)):
        counts = _upgrade(package, package.release(old), package.release(new))
        rows.append([f"{old} to {new}", *(counts[name] for name in columns)])
        total += counts
    report.table(
        f"{package.name}: analyses stored at one release and served at the next",
        ["Releases", "Stored", *_HEADINGS.values()],
        [*rows, ["all", *(total[name] for name in columns)]],
    )
    met = total["symbols"] >= 2 * total["files"] and not total["wrong"]
    ratio = total["symbols"] / max(total["files"], 1)
    print(f"\n{ratio:.1f}x as many by symbol; at least 2x, and none that changed: {report.verdict(met)}")


def _upgrade(package: Package, old: Path, new: Path) -> Counter[str]:
    analyses = package.analyses()
    sources = {label: each["sources"] for label, each in analyses.items()}
    sources = {label: named for label, named in sources.items() if all(_definitions(old, each) for each in named)}
    counts = Counter(stored=len(sources))
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(old, Path(folder, "project"))
        with Cache(Path(folder, "store"), project=project, embedder=None) as cache:
            for label, named in sources.items():
                cache.set("symbols", label, analyses[label]["answer"], sources=named)
                cache.set("files", label, "an analysis", sources=[each.partition("::")[0] for each in named])
            shutil.rmtree(project)
            shutil.copytree(new, project)
            for label, named in sources.items():
                unchanged = all(_definitions(old, each) == _definitions(new, each) for each in named)
                by_symbol, by_file = (cache.get(kind, label) is not None for kind in ("symbols", "files"))
                counts.update(unchanged=unchanged, symbols=by_symbol, files=by_file, wrong=by_symbol and not unchanged)
                counts.update(used=unchanged and "(used by" in (cache.lookup("symbols", label).reason or ""))
    return counts


def _definitions(folder: Path, source: str) -> list[str]:
    file, _, symbol = source.partition("::")
    nodes: list[ast.AST] = [ast.parse((folder / file).read_bytes())]
    for name in symbol.split("."):
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node) if getattr(child, "name", "") == name]
    for node in (each for outer in nodes for each in ast.walk(outer)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return list(map(ast.dump, nodes))
