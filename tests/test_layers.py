"""Imports point down the architecture, and importing the package stays light."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import askonce

SOURCE = Path(askonce.__file__).parent

# Top first. A part may import from any row below its own, and not from its neighbours.
LAYERS = [
    "__init__ __main__",
    "cli pytest_plugin",
    "proxy",
    "mcp hosts dashboard integrations wrapping",
    "evaluation",
    "gateway",
    "async_cache",
    "cache",
    "client memoize",
    "search",
    "prefix engine",
    "review",
    "models ledger logs",
    "store",
    "providers",
    "rules",
    "reading",
    "config files",
    "core",
]
HEIGHT = {part: -row for row, parts in enumerate(LAYERS) for part in parts.split()}
HEAVY = {"starlette", "uvicorn", "httpx2", "mcp", "onnxruntime", "onnx", "tokenizers", "numpy", "psycopg"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this check cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upwards = []
    for path in SOURCE.rglob("*.py"):
        part = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for name in imports_of(path):
            package, target = [*name.split("."), "__init__"][:2]
            if package == "askonce" and target != part and HEIGHT.get(target, 0) >= HEIGHT[part]:
                upwards.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert upwards == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    needs = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports_of(path)} & paths.keys()
        for module, path in paths.items()
    }
    assert len(list(TopologicalSorter(needs).static_order())) == len(paths)  # a circle raises, naming its modules


def test_private_members_stay_in_their_module():
    uses = []
    for path in SOURCE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
        own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        own |= {"_replace", "_asdict", "_fields", "_field_defaults"}  # a named tuple's public methods
        own.add("_exit")  # public in `os`
        # A front end may well have an `_engine` of its own, so a cache's members never count as its own.
        used = [node.attr for node in attributes if node.attr not in own or ast.unparse(node.value).endswith("cache")]
        used += [name.rpartition(".")[2] for name in imports_of(path)]
        private = {name for name in used if name.startswith("_") and not name.startswith("__")}
        uses += [f"{path.relative_to(SOURCE)} uses {name}" for name in private]
    assert uses == []


def test_the_mode_is_read_only_by_the_rules():
    comparing = re.compile(r"\.mode\s*(==|!=|in\b|not in\b)")
    assert [path.name for path in SOURCE.rglob("*.py") if comparing.search(path.read_text("utf-8"))] == []


def test_every_class_says_what_it_is():
    silent = [
        f"{path.relative_to(SOURCE)}: {node.name}"
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert silent == []


def test_the_library_loads_no_web_framework_and_no_model_runtime():
    program = "import sys; from askonce import AsyncCache, Cache; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "askonce.cache" in loaded
    assert loaded & HEAVY == set()
