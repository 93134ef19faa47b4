"""A reply's token counts, which each vendor reports in its own way."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Usage(NamedTuple):
    """`read`, `written` and `written_long` are parts of `prompt`, and do not overlap."""

    prompt: int
    output: int
    read: int = 0
    written: int = 0  # to the prefix cache, for its default lifetime
    written_long: int = 0  # for the longer one


def usage_of(reply: Mapping[str, Any]) -> Usage | None:
    """None if the reply counts no prompt tokens, as a chat stream does unless asked to."""
    usage = _table(reply, "usage")
    output = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
    if "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage:
        # Anthropic's input_tokens leaves out what was read or written.
        read, written = _count(usage, "cache_read_input_tokens"), _count(usage, "cache_creation_input_tokens")
        long = _count(_table(usage, "cache_creation"), "ephemeral_1h_input_tokens")
        prompt = _count(usage, "input_tokens") + read + written
    else:
        details = _table(usage, "prompt_tokens_details") or _table(usage, "input_tokens_details")
        timings = _table(reply, "timings")  # llama.cpp
        read = (
            _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens") or _count(timings, "cache_n")
        )
        written = _count(details, "cache_write_tokens")
        long = _count(
            _table(details, "cache_write_tokens_details") or _table(usage, "cache_write_tokens_details"),
            "ttl_12h_tokens",
        )
        prompt = _count(usage, "prompt_tokens") or _count(usage, "input_tokens") or read + _count(timings, "prompt_n")
    if not prompt:
        return None
    read = min(read, prompt)
    written = min(written, prompt - read)
    return Usage(prompt, output, read, written - min(long, written), min(long, written))


def _table(parent: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    found = parent.get(name)
    return found if isinstance(found, dict) else {}


def _count(parent: Mapping[str, Any], name: str) -> int:
    found = parent.get(name)
    return found if isinstance(found, int) and 0 <= found < 2**32 else 0
