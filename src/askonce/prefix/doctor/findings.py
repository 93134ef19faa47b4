"""What the doctor reports."""

from dataclasses import dataclass, field
from typing import NamedTuple

FIXES = {
    "timestamp": "Move the time below the cached prefix, into the last user message, or round it to the day.",
    "unique-id": "Move the id into the last user message, or into request metadata, which the model does not read.",
    "key-order": "Serialise with sorted keys (json.dumps(..., sort_keys=True)), and sort sets before joining them.",
    "per-user": "Keep the system prompt the same for everyone, and put what is personal after it, in a message.",
    "conditional-section": "Send the same system prompt every time, or put optional sections after the breakpoint.",
    "tool-list": "Send the same tools in the same order on every request; sort the list once, and reuse it.",
    "model-switch": "Keep one model for a conversation: each model has its own cache. Run side tasks apart from it.",
    "settings-change": "Keep this setting the same for the whole conversation.",
    "lookback": "Add a breakpoint where the previous request ended, or set breakpoints = true.",
    "fan-out": "Send one request, wait for its first token, then send the rest; or set fan_out = true.",
    "below-minimum": "Put the breakpoint after more stable text, or accept that this prompt is too short to cache.",
    "no-breakpoint": "Mark the last stable block with a cache breakpoint, or set breakpoints = true.",
    "volatile-breakpoint": "Put a breakpoint on the last block that does not change, or set breakpoints = true.",
    "expired": "Use a longer cache lifetime, or send requests more often than it lasts.",
    "attribution-header": "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0 for Claude Code, unless the upstream strips the line, "
    "as Anthropic's own API does.",
    "uncached-instructions": "Send stable instructions as a developer message at the start of input.",
    "prefix-changed": "Only append: leave earlier text exactly as it was sent, and put what varies last.",
}


class Problem(NamedTuple):
    """A cache problem in one request. Those with the same cause are merged into a Finding."""

    code: str
    path: str
    message: str
    tokens: int
    offset: int | None = None
    before: str | None = None
    after: str | None = None
    fix: str | None = None
    unless_continued: bool = False


@dataclass(slots=True)
class Finding:
    """One cause at one place, in one application's requests. Tokens are estimated, within the reported usage."""

    code: str
    path: str
    message: str
    fix: str
    request: int  # the first to have it, counted from 1
    earlier: int | None = None  # the request it was compared with
    offset: int | None = None  # of the first differing byte, within the text at `path`
    before: str | None = None  # that byte in its context, as it was and as it is in the last to have it
    after: str | None = None
    count: int = 1
    tokens_lost: int = 0
    dollars_lost: float | None = None  # None: the model's price is not known
    last_request: int = 0  # the last to have it
    last_seen: float | None = None  # its time, if the log has times
    resolved: bool = False  # later requests of the same program are free of it
    models: list[str] = field(default_factory=list)
    namespace: str = ""  # if the gateway saw the requests, as is the next
    caller: str = ""
    opening: str = ""  # how the system text begins
