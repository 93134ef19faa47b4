"""Placing cache breakpoints where reuse has been seen. The model reads the same with or without them."""

import math
import threading
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache

from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.prefix.layout import Block, Layout, lay_out, value_at, with_value
from askonce.prefix.rules import Lifetime, Rules, built_in
from askonce.providers.base import Json, MalformedError
from askonce.providers.parsing import MARKERS

_MAX_PREFIXES = 200_000
# After this many quick reuses in a row, earlier long gaps no longer count towards choosing the long lifetime.
_FORGET_GAPS_AFTER = 20
# A write can be read once its reply begins. One that is not streamed never shows when, so it is assumed by then.
_READABLE_WITHIN_SECONDS = 3


class _PrefixHistory(NamedTuple):
    """When and how often a prefix has been sent."""

    at: float
    times: int
    long_gaps: int  # gaps that only the long lifetime would have bridged
    quick_reuses: int
    was_end: bool  # the last request ended here, so one that goes further is its next turn
    cached_until: float  # by the provider, if it was marked
    writing_until: float = -math.inf  # a request under way is writing it, and another marker would only pay again


_Known = Sequence[_PrefixHistory | None]  # for each block of a request; None if its prefix is new


class BreakpointPlacer:
    """Adds cache breakpoints to requests. It remembers digests of the prefixes it has seen, and no text."""

    def __init__(self) -> None:
        self._seen: LRUCache[tuple[str, bytes], _PrefixHistory] = LRUCache(_MAX_PREFIXES)
        self._lock = threading.Lock()

    def place(self, request: Json, layout: Layout, now: float, scope: str = "", gated: bool = False) -> Json:
        """`scope` names the provider-side cache: requests under other credentials share nothing.

        A `gated` request will wait for the writes under way, so it can count on reading them.
        """
        if not (layout.rules.takes_markers and layout.blocks and _marker_name(layout)):
            return request
        with self._lock:
            known = [self._seen.get((scope, block.prefix)) for block in layout.blocks]
            being_written = set() if gated else _being_written(layout, known, now)
            chosen = {} if _has_hidden_markers(request, layout) else _choose(layout, known, being_written, now)
            self._remember(layout, known, chosen, now, scope)
        for index, lifetime in chosen.items():
            request = _marked(request, layout, layout.blocks[index], lifetime)
        return request

    def report(self, sent: Layout, scope: str) -> None:
        """The reply to a placed request has begun, or none will come: it is writing no longer."""
        with self._lock:
            for key in ((scope, sent.blocks[at].prefix) for at in sent.breakpoints):
                if history := self._seen.get(key):
                    self._seen[key] = history._replace(writing_until=-math.inf)

    def _remember(self, layout: Layout, known: _Known, chosen: dict[int, Lifetime], now: float, scope: str) -> None:
        inherited = unseen = _PrefixHistory(now, 0, 0, 0, False, 0)
        head, lifetimes = layout.head, layout.lifetimes | chosen
        for index, (block, before) in enumerate(zip(layout.blocks, known, strict=True)):
            # A new turn has no history of its own, so it inherits its conversation's reuse timing.
            if index == head:  # but not that of a system prompt, which many conversations share
                inherited = unseen
            if before:
                inherited = _after_reuse(before, now, layout)
            else:
                inherited = inherited._replace(times=1, was_end=False, cached_until=0, writing_until=-math.inf)
            lifetime = lifetimes.get(index)
            writes = lifetime is not None and inherited.cached_until <= now
            self._seen[scope, block.prefix] = inherited._replace(
                was_end=index == len(layout.blocks) - 1,
                cached_until=now + lifetime.seconds if lifetime else inherited.cached_until,
                writing_until=now + _READABLE_WITHIN_SECONDS if writes else inherited.writing_until,
            )


def place_breakpoints(
    request: Json, earlier: Iterable[Json | tuple[Json, float]] = (), *, rules: Rules | None = None
) -> Json:
    """The request with breakpoints on what it shares with `earlier` ones. Nothing passed in is changed.

    `earlier` is oldest first. An item may be `(request, seconds_ago)`, for the lifetime to be chosen from the gaps.
    """
    if isinstance(earlier, dict | str) or not isinstance(earlier, Iterable):
        raise InvalidInputError("earlier must be a list of requests, or of (request, seconds_ago)")
    placer, placed = BreakpointPlacer(), request
    try:
        for item in (*earlier, request):
            body, ago = item if isinstance(item, tuple) and len(item) == 2 else (item, 0)
            now = -validation.seconds("seconds_ago", ago)
            placed = placer.place(body, lay_out(body, rules or built_in()), now, gated=True)  # earlier ones are over
    except MalformedError as error:
        raise InvalidInputError(f"a request cannot be read: {error}") from None
    return placed


def _has_hidden_markers(request: Json, layout: Layout) -> bool:
    """The layout knows of one marker a block. With more in the request, neither slots nor order are certain."""
    present = _count_markers([request.get(name) for name in ("tools", "system", "messages", "input")])
    return present > sum(block.marker is not None for block in layout.blocks)


def _count_markers(node: Any) -> int:
    count, pending = 0, [node]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            count += any(isinstance(node.get(name), dict) for name in MARKERS)
            pending += (node.get(name) for name in ("content", "source", "output", "tool_calls", "function"))
    return count


def _being_written(layout: Layout, known: _Known, now: float) -> set[int]:
    """Up to the caller's last breakpoint the premium is paid anyway, so a marker there costs nothing."""
    paid = max(layout.breakpoints, default=-1)
    return {at for at, history in enumerate(known) if at > paid and history and history.writing_until > now}


def _choose(layout: Layout, known: _Known, being_written: set[int], now: float) -> dict[int, Lifetime]:
    blocks, rules = layout.blocks, layout.rules
    shared = next((at for at, history in enumerate(known) if history is None), len(blocks))
    opted_out = rules.breakpoints == "implicit" and not layout.breakpoints
    if not shared or opted_out:
        return {}
    held = [
        at for at in range(shared) if (history := known[at]) and history.cached_until > now and at not in being_written
    ]
    last = known[shared - 1]
    # By need: where the shared part ends, which also bridges the lookback from the last turn; the end of a
    # growing conversation; the last write; and what other conversations share.
    wanted = [(shared - 1, shared - 1)]
    if last and last.was_end:
        wanted.append((len(blocks) - 1, shared - 1))
    wanted += [(at, at) for at in (*held[-1:], min(layout.head, shared) - 1) if at >= 0]

    chosen: dict[int, Lifetime] = {}
    for end, evidence in wanted:
        index = next((at for at in range(end, -1, -1) if _may_mark(layout, blocks[at])), None)
        if index is None or index in layout.breakpoints or index in being_written:
            continue
        # An estimate may fall short, and a marker below the minimum costs nothing.
        long_enough = blocks[index].end * 2 >= (rules.minimum or 0)
        lifetime = _choose_lifetime(known[evidence], now, layout)
        if lifetime and long_enough and len(chosen) < layout.free_slots:
            chosen.setdefault(index, lifetime)
    return _order_lifetimes(chosen, layout)


def _may_mark(layout: Layout, block: Block) -> bool:
    # The content of a `function` message can only be a string, and gateways differ on marking Claude's tool results.
    return block.markable and block.role != "function" and (block.role, layout.vendor) != ("tool", "anthropic")


def _after_reuse(before: _PrefixHistory, now: float, layout: Layout) -> _PrefixHistory:
    gap, lifetimes = now - before.at, layout.rules.lifetimes
    if gap >= lifetimes[-1].seconds:
        return _PrefixHistory(now, 1, 0, 0, before.was_end, 0)
    quick = gap < lifetimes[0].seconds
    run = before.quick_reuses + 1 if quick else 0
    long_gaps = 0 if run >= _FORGET_GAPS_AFTER else before.long_gaps + (not quick)
    return before._replace(at=now, times=before.times + 1, long_gaps=long_gaps, quick_reuses=run)


def _choose_lifetime(before: _PrefixHistory | None, now: float, layout: Layout) -> Lifetime | None:
    """A lifetime is chosen once the requests seen would have paid for it: two at 1.25x, three at 2x."""
    if before is None:
        return None
    history, (short, *longer) = _after_reuse(before, now, layout), layout.rules.lifetimes
    if longer and history.long_gaps >= math.ceil(longer[-1].write):
        return longer[-1]
    came_quickly = history.quick_reuses or (history.times > 1 and before.quick_reuses)
    return short if came_quickly or before.cached_until > now else None


def _order_lifetimes(chosen: dict[int, Lifetime], layout: Layout) -> dict[int, Lifetime]:
    """No marker may outlive one before it. The caller's stay as they are."""
    theirs, seconds = layout.lifetimes, attrgetter("seconds")
    capped = {
        index: min([lifetime, *(each for at, each in theirs.items() if at < index)], key=seconds)
        for index, lifetime in chosen.items()
    }
    return {
        index: max((each for at, each in (theirs | capped).items() if at >= index), key=seconds) for index in capped
    }


def _marker_name(layout: Layout) -> str | None:
    """Gives None for Claude through Responses, where gateways agree on no marker."""
    if layout.api == "messages" or layout.vendor == "anthropic":
        return None if layout.api == "responses" else "cache_control"
    return "prompt_cache_breakpoint"


def _marked(request: Json, layout: Layout, block: Block, lifetime: Lifetime) -> Json:
    name = _marker_name(layout)
    marker = {"type": "ephemeral"} if name == "cache_control" else {"mode": "explicit"}
    # Without a ttl a marker takes the request's, or else the default.
    if {lifetime, layout.rules.lifetime(layout.retention)} != {layout.rules.lifetimes[0]}:
        marker["ttl"] = lifetime.name
    node: Any = value_at(request, block.path)
    if not isinstance(node, str):
        marked: Any = {**node, name: marker}
    else:  # only a block can carry a marker, and a string is short for one text block
        marked = [{"type": "input_text" if layout.api == "responses" else "text", "text": node, name: marker}]
        if block.path == ("input",):
            marked = [{"role": "user", "content": marked}]
    changed: Json = with_value(request, block.path, marked)
    return changed
