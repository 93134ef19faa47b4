"""An action does what the page last showed, or nothing.

A page gets a digest of what it shows as `seen`, and sends it back with the action.
"""

from collections.abc import Iterable
from typing import Any

from starlette.exceptions import HTTPException

from askonce.core.entry import Entry
from askonce.core.text import digest


def seen(*lists: Iterable[Entry]) -> str:
    """It changes with any entry's answer, and when an entry joins or leaves a list."""
    return digest(repr([sorted(each.version_id + digest(each.response) for each in listed) for listed in lists]))


def require(arguments: dict[str, Any], now: str) -> None:
    if arguments.get("seen") != now:
        raise HTTPException(409, "this has changed since it was shown, and nothing was done")
