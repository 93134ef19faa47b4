"""The manual's examples work as printed."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

from askonce.config.load import load_settings
from askonce.prefix.rules import Rules
from demo.provider import Provider
from tests.docs.manual import PAGES, ROOT, examples, quoted, rows, section

# What the examples expect to find in the reader's project.
PROJECT_FILES = ("src/auth.py", "src/session/store.py", "docs/login.md")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs_in_order_and_prints_what_its_comments_say(page, project):
    for name in PROJECT_FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("text")
    program = "\n".join(examples(page, "python"))
    with Provider() as provider:
        env = os.environ | {"OPENAI_API_KEY": "test", "ANTHROPIC_API_KEY": "test", "LANGSMITH_TRACING": "false"}
        env |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{provider.url}/v1")
        env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"), provider.url)
        ran = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stderr
    assert "Traceback" not in ran.stderr
    assert ran.stdout.splitlines() == re.findall(r"^ *print\(.*\)  # (.*)$", program, re.M)


@pytest.mark.parametrize(
    "example", [pytest.param(each, id=page.name) for page in PAGES for each in examples(page, "toml")]
)
def test_toml_loads(example, project):
    file = project / "example.toml"
    file.write_text(example, "utf-8")
    written = tomllib.loads(example)
    if "models" in written:
        (model,) = written["models"]
        assert Rules(file).of("messages", model["match"].lstrip("^")).minimum == model["minimum"]
    else:
        assert load_settings({"config": file}) != load_settings({})


def test_each_hosts_json_starts_the_mcp_server():
    lines = [quoted(set_up)[0] for _, set_up in rows(section(ROOT / "docs/memory.md", "Set it up by hand"))]
    configs = [json.loads(line) for line in lines if line.startswith("{")]
    assert len(configs) == 3
    for config in configs:
        (servers,) = config.values()
        assert servers["askonce"]["args"][:2] == ["mcp", "--project"]
