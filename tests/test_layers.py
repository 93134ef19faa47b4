"""Imports point down the architecture, and importing the package stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import askonce

SOURCE = Path(askonce.__file__).parent

# Top first. A part may import from any row below its own, and not from its neighbours.
LAYERS = [
    "__init__ __main__",
    "cli",
    "proxy",
    "mcp dashboard integrations wrapping evaluation",
    "gateway",
    "async_cache",
    "cache",
    "prefix engine memoize",
    "matching ledger",
    "store",
    "config wire files",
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


def test_the_library_loads_no_web_framework_and_no_model_runtime():
    program = "import sys; from askonce import AsyncCache, Cache; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "askonce.cache" in loaded
    assert loaded & HEAVY == set()
