"""Reading the README, the changelog and the pages under docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

# An example that cannot run has `<!-- not run: why -->` on the line above it.
_FENCE = re.compile(r"^(?P<excuse><!-- not run: [^\n]+ -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)


def read(page):
    return page.read_text("utf-8")


def examples(page, language):
    found = _FENCE.finditer(read(page))
    return [each["code"] for each in found if each["language"] == language and not each["excuse"]]


def prose(page):
    return _FENCE.sub("", read(page))


def section(page, heading):
    return read(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def rows(text):
    """The cells of each row of each table, without the header."""
    bodies = re.findall(r"^\|(?:---\|)+\n((?:\|.*\n?)+)", text, re.M)
    lines = "".join(body.rstrip("\n") + "\n" for body in bodies).splitlines()
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)
