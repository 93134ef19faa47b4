"""Other caches, each installed in an environment of its own."""

import subprocess
import sys
import venv
from pathlib import Path

from bench import data


def environment(name: str, *requirements: str) -> Path:
    """The environment's bin folder. It is made once; pip compiles the bytecode as it installs."""
    folder = data.SCRATCH / name
    done = folder / "installed.txt"
    if not done.exists() or done.read_text().split("\n") != list(requirements):
        print(f"installing {name} (once)", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        done.write_text("\n".join(requirements))
    return folder / "bin"
