"""The commands, JSON output, MCP tools and metrics as lines of text, to compare with surface.txt.

A line is a path of names, and after a colon what holds of the last one. At a release,
`python -m tests.released.surface > tests/released/surface.txt` pins those whose names the manual shows.
"""

import json
import re
import tempfile
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families

from demo.provider import Provider
from demo.serving import serving
from tests.released.support import (
    CHAT,
    HERE,
    QUESTION,
    RETYPED,
    announced,
    call_tool,
    http_client,
    isolated,
    post,
    program,
    run,
    user,
    with_mcp,
)

# The members of these are the user's data or the names of checks, and not fields.
_MAPPINGS = ("params", "refusals", "splits", "tightened", "exactOnly", "missReasons", "bypassReasons", "unearned")
_NOT_PINNED_LABELS = ("le", "guard", "reason")
_REQUIRED = ": is required"
_NOT_FOR_USERS = ("architecture.md", "benchmarks.md", "model-card.md")


def released(area):
    return {line for line in (HERE / "surface.txt").read_text("utf-8").splitlines() if line.startswith(f"{area} > ")}


def _path(line):
    return tuple(line.partition(": ")[0].split(" > "))


def _with_parents(lines):
    return {path[:end] for path in map(_path, lines) for end in range(1, len(path) + 1)}


def broken(pinned, present, excused):
    """What no longer holds, and arguments that have become required. A name that is gone takes its members with it."""
    was, remains = _with_parents(pinned), _with_parents(present)
    lost = {line for line in pinned - present if not line.endswith(_REQUIRED)}
    demanded = {line for line in present - pinned if line.endswith(_REQUIRED) and _path(line)[:-1] in was}

    def changed_name(path):
        return next((name for end, name in enumerate(path, 1) if path[:end] not in remains), path[-1])

    return sorted(line for line in lost | demanded if changed_name(_path(line)) not in excused)


def unannounced(area, present):
    pinned = released(area)
    assert pinned
    return broken(pinned, set(present), announced())


def documented(lines):
    """Those whose last name the manual shows as code, in either of the spellings of a field."""
    root = HERE.parents[1]
    pages = [root / "README.md", *(page for page in (root / "docs").rglob("*.md") if page.name not in _NOT_FOR_USERS)]
    code = " ".join(found for page in pages for found in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text("utf-8")))
    shown = {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}

    def is_shown(name):
        metric = re.sub(r"^askonce_|_(bucket|count|sum)$", "", name)
        snake_case = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        return name.startswith("argument ") or not shown.isdisjoint((name, metric, snake_case))

    return {line for line in lines if line.endswith(_REQUIRED) or is_shown(_path(line)[-1])}


def commands(command=None, path="command > askonce"):
    command = command or program()
    yield path
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        names = [f"argument {arguments.index(each) + 1}"] if each in arguments else [*each.opts, *each.secondary_opts]
        for name in names:
            yield f"{path} > {name}"
            if each.required:
                yield f"{path} > {name}{_REQUIRED}"
            if getattr(each, "is_flag", False):
                yield f"{path} > {name}: takes no value"
            if each.multiple or each.nargs == -1:
                yield f"{path} > {name}: repeats"
            yield from (f"{path} > {name} > {choice}" for choice in getattr(each.type, "choices", ()))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} > {name}")


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, path)
    elif isinstance(value, dict):
        for name, member in value.items():
            yield f"{path} > {name}"
            if name not in _MAPPINGS:
                yield from _paths(member, f"{path} > {name}")


def json_output(folder):
    """Runs every command that takes --json, in `folder`, which is the working directory."""
    lines = set()

    def note(name, *arguments, status=0):
        store = ["--store", folder / "store"] if name.startswith("cache") else []
        output = json.loads(run(*name.split(), *arguments, *store, "--json", status=status))
        lines.update(_paths(output, " > ".join(["json", *name.split()])))
        return output

    trap = "How do I reset my 2 passwords?"
    timed = [{"role": "system", "content": f"It is 2026-01-01T10:0{n}:00Z. " + "Be kind. " * 2000} for n in (1, 2)]
    files = {
        "requests.jsonl": [{"model": "gpt-4o", "messages": [each, user("Hi")]} for each in timed],
        "pairs.jsonl": [{"a": QUESTION, "b": RETYPED, "same": True}, {"a": QUESTION, "b": trap, "same": False}],
        "log.jsonl": [{"prompt": QUESTION, "response": f"It costs {n} euros.", "model": "gpt-4o"} for n in (1, 2)],
    }
    for name, records in files.items():
        (folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))

    id = note("cache set", "m", QUESTION, "Open Settings.")["id"]
    note("cache set", "m", "What then?", "Choose Security.", "--derived-from", id)
    note("cache get", "m", QUESTION)
    note("cache get", "m", "absent", status=1)
    note("cache lookup", "m", RETYPED)
    note("cache lookup", "m", trap, "--threshold", 0, status=1)
    note("cache query", QUESTION)
    for name in ("related", "show"):
        note(f"cache {name}", id)
    for name in ("list", "stats", "check"):
        note(f"cache {name}")
    note("cache mark", note("cache review", "--outcome", "hit")["reviews"][0]["id"], "right")
    (folder / "auth.py").write_text("text")
    note("cache confirm", note("cache set", "m", "What is in auth.py?", "Some text.", "--source", "auth.py")["id"])
    note("cache correct", note("cache set", "m", "Who wrote it?", "Nobody knows.")["id"], "Everybody knows.")
    note("cache reject", id, RETYPED)
    run("cache", "export", "export.jsonl", "--store", folder / "store")
    note("cache invalidate", id)
    note("cache import", "export.jsonl")
    note("cache clear", "--yes")
    note("explain", QUESTION, RETYPED)
    note("calibrate", "pairs.jsonl", status=1)
    note("replay", "log.jsonl", "--profile", "exact")
    note("doctor", "requests.jsonl", status=1)
    return lines


def _schema(schema, root, path):
    """Every field, and its types and choices."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    for option in schema.get("anyOf", ()):
        yield from _schema(option, root, path)
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    yield from (f"{path} > {choice}" for choice in schema.get("enum", ()))
    if "items" in schema:
        yield from _schema(schema["items"], root, path)
    for name, member in schema.get("properties", {}).items():
        yield from _schema(member, root, f"{path} > {name}")


async def mcp_tools(client):
    lines = set()
    for tool in (await client.list_tools()).tools:
        path, given = f"mcp > {tool.name}", tool.input_schema
        lines.update([path], _schema(given, given, f"{path} > takes"))
        lines.update(_schema(tool.output_schema, tool.output_schema, f"{path} > returns"))
        lines.update(f"{path} > takes > {name}{_REQUIRED}" for name in given.get("required", ()))
        for name, argument in given["properties"].items():
            if argument.get("default") is not None:
                lines.add(f"{path} > takes > {name}: by default {json.dumps(argument['default'])}")
    return lines


def metrics(http):
    for question in ("Can I take 2 tablets a day?", "Can I take 3 tablets a day?"):  # so that a check has refused
        with_mcp(str(http.base_url).rstrip("/"), lambda client, question=question: _look_and_set(client, question))
    post(http, CHAT, {"model": "metrics", "messages": [user(QUESTION)]}).raise_for_status()
    lines = set()
    for family in text_string_to_metric_families(http.get("/metrics").raise_for_status().text):
        for sample in family.samples:
            path = f"metric > {sample.name}"
            lines.add(f"{path}: {family.type}")
            for name, value in sample.labels.items():
                lines.add(f"{path} > {name}" if name in _NOT_PINNED_LABELS else f"{path} > {name} > {value}")
    return lines


async def _look_and_set(client, question):
    await call_tool(client, "cache_lookup", model="metrics", prompt=question, threshold=0)
    await call_tool(client, "cache_set", model="metrics", prompt=question, response="Ask a pharmacist.")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as temporary,
        isolated(Path(temporary)) as project,
        Provider() as provider,
        serving(project, provider.url) as url,
        http_client(base_url=url) as client,
    ):
        (project / "cli").mkdir()
        with isolated(project / "cli") as folder:
            present = {*commands(), *json_output(folder), *with_mcp(url, mcp_tools), *metrics(client)}
    print(*sorted(documented(present)), sep="\n")
