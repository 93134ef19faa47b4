"""Finding the project, its config file and its default store."""

import hashlib
import os
from pathlib import Path

from askonce.core.errors import ConfigError

CONFIG_NAMES = ("askonce.toml", ".askonce.json")


def find_project(start: Path) -> Path:
    """The nearest folder with a config file or `.git`; failing that, the folder itself."""
    return next(filter(is_project, (start, *start.parents)), start)


def is_project(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in (*CONFIG_NAMES, ".git"))


def find_config(project: Path) -> Path | None:
    found = [project / name for name in CONFIG_NAMES if (project / name).is_file()]
    if len(found) > 1:
        raise ConfigError(f"both {found[0]} and {found[1]} exist; keep one, or name one with --config")
    return found[0] if found else None


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("askonce")


def default_store(project: Path) -> Path:
    """A repository's worktrees share one store, but for a worktree that an earlier version gave its own."""
    own = _store_of(project)
    return own if own.exists() else _store_of(repository_of(project) / project.relative_to(_top(project)))


def checkout_of(project: Path, path: Path) -> Path | None:
    """The project's folder in the worktree that holds `path`, if that is one of the same repository."""
    path, top, repository = Path(os.path.realpath(path)), _top(project), repository_of(project)
    for folder in (path, *path.parents):
        if folder == top or _main_top(folder) == repository:
            return folder / project.relative_to(top)
    return None


def repository_of(project: Path) -> Path:
    return _main_top(_top(project))


def _top(project: Path) -> Path:
    return next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)


def _main_top(top: Path) -> Path:
    try:
        private = top / _line(top / ".git").removeprefix("gitdir: ")
        # The repository must point back, or an unpacked archive could claim another project's answers.
        if private.parent.name != "worktrees" or not (private / _line(private / "gitdir")).samefile(top / ".git"):
            return top
        common = private.resolve().parent.parent
    except (OSError, ValueError):  # not a linked worktree
        return top
    return common.parent if common.name == ".git" else common


def _line(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _store_of(project: Path) -> Path:
    # The name is for people; the hash keeps two projects of one name apart.
    suffix = hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
    return cache_folder() / "stores" / f"{project.name[:40] or 'root'}-{suffix}"
