"""What the store needs of this machine: a recent SQLite, a local disk for a write-ahead log, and scratch folders."""

import os
import re
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from askonce.core.errors import StoreError

MOUNTS = Path("/proc/self/mounts")
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_FEATURES = "CREATE VIRTUAL TABLE words USING fts5(text); SELECT value FROM json_each('[]');"
# Those that other machines, or a virtual machine's host, can write to. FUSE may stand for anything.
_SHARED = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|webdav|davfs|afs|ceph|glusterfs|lustre|gpfs|beegfs|panfs|wekafs|gfs2|ocfs2|"
    r"9p|drvfs|virtiofs|vboxsf|vmhgfs|prl_fs|fakeowner|(mac|osx)?fuse(\.(?!fuse-overlayfs).+)?"
)


def require_sqlite() -> None:
    lack = "is too old" if sqlite3.sqlite_version_info < _OLDEST_SQLITE else None
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(_FEATURES)
    except sqlite3.OperationalError as error:
        lack = lack or f"was built without a part ({error})"
    if lack:
        raise StoreError(
            f"this Python's SQLite {'.'.join(map(str, sqlite3.sqlite_version_info))} {lack}: askonce needs 3.35 or "
            "later, with FTS5 and JSON. Use a Python from python.org, uv or conda-forge, or a PostgreSQL store"
        )


def scratch_folder() -> tuple[Path, Callable[[], None]]:
    """A new folder, and the function that removes it. A forked child leaves that to its parent."""
    from shutil import rmtree
    from tempfile import mkdtemp

    folder, owner = Path(mkdtemp(prefix="askonce-")), os.getpid()
    return folder, lambda: rmtree(folder, ignore_errors=True) if os.getpid() == owner else None


def network_file_system(folder: Path) -> str | None:
    """Its type, if the folder, which is resolved, is on one."""
    if sys.platform == "win32":  # resolving has turned a mapped drive into its share
        return "smb" if re.match(r"\\\\(?!\?\\\w:)", folder.drive) else None
    mounts = dict(_mounts())
    kind = next((mounts[each] for each in map(str, (folder, *folder.parents)) if each in mounts), "")
    return kind if _SHARED.fullmatch(kind) else None


def _mounts() -> list[tuple[str, str]]:
    """Each one's folder and type. A later one hides an earlier one."""
    with suppress(OSError):
        listed = re.findall(r"(?m)^\S+ (\S+) (\S+)", MOUNTS.read_text("utf-8", "surrogateescape"))
        return [(re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point), kind) for point, kind in listed]
    import subprocess

    with suppress(OSError, subprocess.SubprocessError):  # macOS and the BSDs
        printed = subprocess.run(["/sbin/mount"], capture_output=True, timeout=5, check=True).stdout
        return re.findall(r" on (/.*) \((\w+)", printed.decode(errors="surrogateescape"))
    return []
