"""The packages that were analysed, with the model-written analyses and questions beside this file."""

import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from bench import data

_HERE = Path(__file__).parent
COMMANDS = (_HERE / "commands.txt").read_text("utf-8").splitlines()


class Package(NamedTuple):
    name: str
    version: str  # the one that was analysed
    later: tuple[str, ...] = ()

    def analyses(self) -> dict[str, dict[str, Any]]:
        return tomllib.loads((_HERE / f"{self.name}.analyses.toml").read_text("utf-8"))

    def questions(self, part: str) -> list[list[str]]:
        """Each is the label of the analysis that answers it, or `-`, and its text."""
        return [line.split("\t") for line in (_HERE / f"{self.name}.{part}.tsv").read_text("utf-8").splitlines()]

    def release(self, version: str) -> Path:
        """The package's folder in one release. It is downloaded once, and never imported."""
        target = data.SCRATCH / "releases" / f"{self.name}-{version}"
        if not (target / self.name).is_dir():
            options = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--target", str(target)]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, f"{self.name}=={version}"], check=True)
        return target / self.name


JINJA2, H11 = Package("jinja2", "3.1.4"), Package("h11", "0.14.0")
FLASK, TOMLKIT = Package("flask", "3.0.3"), Package("tomlkit", "0.13.2")
REQUESTS = Package("requests", "2.31.0")
CLICK = Package("click", "8.1.7", ("8.1.8", "8.2.0", "8.2.1", "8.3.0", "8.3.1"))
