"""The headers that say what the cache did (RFC 9211)."""

import math
from urllib.parse import quote

from askonce.core.entry import Entry
from askonce.gateway.messages import Headers

_MAX_REASON = 400
_PRINTABLE = bytes(range(0x20, 0x7F)).decode().replace("%", "")


def hit(entry: Entry, reason: str, similarity: float | None = None, forwarded: str | None = None) -> Headers:
    """`similarity` is given for a hit by meaning; `forwarded` where the provider was tried first."""
    status = f"askonce; {forwarded or 'hit'}"
    if entry.ttl is not None:
        status += f"; ttl={math.floor(entry.ttl - int(entry.age))}"
    headers = [("age", str(int(entry.age))), ("x-askonce-entry", entry.id), _reason(reason)]
    if similarity is not None:
        status += "; detail=semantic"
        headers.append(("x-askonce-similarity", f"{similarity:.4f}"))
    return [("cache-status", status), *headers]


def forwarded(why: str, reason: str, status: int | None = None, *marks: str) -> Headers:
    parts = ["askonce", f"fwd={why}", *([f"fwd-status={status}"] if status else []), *marks]
    return [("cache-status", "; ".join(parts)), _reason(reason)]


def _reason(text: str) -> tuple[str, str]:
    """A reason may quote a prompt, so all that is not printable ASCII is percent-encoded."""
    text = text[:_MAX_REASON].strip()
    return "x-askonce-reason", text if text.isascii() and text.isprintable() else quote(
        text, _PRINTABLE, errors="replace"
    )
