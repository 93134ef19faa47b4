"""One rule for which replies may be stored, under every API's own words for how a reply ended."""

from collections.abc import Sequence
from typing import Literal

from askonce.wire.api import Json, Verdict

Ending = Literal["finished", "cut", "refused", "unfinished"]

FAILED = Verdict("none", "the reply is an error", "", None)


def verdict_of(ending: Ending, text: str, calls: Sequence[str], tokens: int | None) -> Verdict:
    shown = "\n".join(filter(None, [text, *calls]))
    if ending == "refused":
        return Verdict("refusal", "the answer was refused or filtered", shown.strip() or "(a refusal)", tokens)
    if ending == "unfinished":
        return Verdict("none", "the answer did not finish", shown, tokens)
    if not shown.strip():
        return Verdict("none", "the answer is empty", shown, tokens)
    if ending == "cut":
        return Verdict("exact", "the answer was cut by the token limit", shown, tokens)
    if calls:
        return Verdict("exact", "the answer calls tools", shown, tokens)
    return Verdict("any", "the answer is complete", shown, tokens)


def tokens_of(reply: Json, name: str) -> int | None:
    """Zero counts stand for a usage that was never reported."""
    count = (reply.get("usage") or {}).get(name)
    return count if type(count) is int and 0 < count < 2**31 else None
