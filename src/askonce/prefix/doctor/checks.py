"""The ways in which one request loses its prefix."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from askonce.core.text import estimate_tokens, to_bytes
from askonce.prefix.doctor import causes
from askonce.prefix.doctor.causes import DESCRIPTIONS, Difference
from askonce.prefix.doctor.pairing import Visit
from askonce.prefix.doctor.provider import Held
from askonce.prefix.layout import Block, Layout

# Codes whose path moves with the conversation.
MOVING = frozenset({"lookback", "expired", "fan-out", "no-breakpoint", "volatile-breakpoint", "below-minimum"})

_MIN_LOSS_TOKENS, _MIN_LOSS_SHARE = 16, 0.1
# Where a log does not say when a reply began, none is taken to have begun sooner than this.
_FIRST_TOKEN_SECONDS = 1.0
# Tokens are estimated from length, so a prefix is called short only if it is clearly so.
_ESTIMATE_MARGIN = 1.15


class Problem(NamedTuple):
    code: str
    path: str
    message: str
    tokens: int
    offset: int | None = None
    before: str | None = None
    after: str | None = None
    fix: str | None = None
    unless_continued: bool = False


def of_markers(visit: Visit) -> Iterator[Problem]:
    layout = visit.layout
    marked = [at for at in layout.breakpoints if layout.blocks[at].marker is not None or layout.api == "messages"]
    if marked and layout.rules.takes_markers and _too_short(visit, layout.blocks[max(layout.breakpoints)].end):
        yield _below_minimum(layout, layout.blocks[max(marked)])


def alone(visit: Visit, only_request: bool) -> Iterator[Problem]:
    """With nothing to compare, what looks volatile is reported. Among other requests, this one is a one-off."""
    layout = visit.layout
    if not only_request or (visit.usage and visit.usage.read):
        return
    head = layout.blocks[: layout.head]
    for index, block in enumerate(head):
        if found := causes.suspect(block.text):
            marks = [at for at in layout.breakpoints if index <= at < len(head)] if layout.rules.takes_markers else []
            kept = _readable(layout, index, estimate_tokens(block.text[: found.at]))
            lost = (head[max(marks)].end if marks else head[-1].end) - kept
            if lost >= max(4 * _MIN_LOSS_TOKENS, _MIN_LOSS_SHARE * head[-1].end):
                message = f"{DESCRIPTIONS[found.code]} will probably differ on the next request, and lose what follows"
                yield Problem(
                    found.code,
                    block.where,
                    message,
                    lost,
                    _offset(block.text, found.at),
                    None,
                    causes.in_context(block.text, found.at),
                )
            break
    if (
        layout.rules.breakpoints == "explicit"
        and not layout.breakpoints
        and head
        and head[-1].end >= layout.rules.sure_minimum
    ):
        yield _no_breakpoint(head[-1])


def continues(visit: Visit, earlier: Visit) -> bool:
    """Whether the earlier request's messages open this one's."""
    theirs, ours = (
        [(block.role, block.text) for block in each.layout.blocks[each.layout.head :]] for each in (earlier, visit)
    )
    return bool(theirs) and ours[: len(theirs)] == theirs


def against(visit: Visit, earlier: Visit, held: Held | None) -> Iterator[Problem]:
    layout, shared = visit.layout, visit.shared_blocks(earlier)
    if switches := list(_switches(visit, earlier)):
        yield from switches if continues(visit, earlier) else ()
        return
    changed = _change(visit, earlier, shared)
    if changed:
        yield changed
    stable = layout.tokens_before(shared)
    if not stable:
        return
    last_stable = layout.blocks[shared - 1]
    if stable < (layout.rules.minimum or 0):
        nearly = layout.rules.breakpoints != "explicit" and stable * 2 >= (layout.rules.minimum or 0)
        if nearly and not changed and not continues(visit, earlier) and _too_short(visit, stable):
            yield _below_minimum(layout, last_stable)
    elif unread := _unread(visit, earlier, held, last_stable, shared):
        yield unread


def _switches(visit: Visit, earlier: Visit) -> Iterator[Problem]:
    now, then = visit.layout, earlier.layout
    lost = visit.shared_tokens(earlier)
    if now.model != then.model:
        yield Problem(
            "model-switch", "model", "the model changed within a conversation", lost, None, then.model, now.model
        )
        return
    for name in sorted(now.settings.keys() | then.settings.keys()) if continues(visit, earlier) else ():
        before, after = (json.dumps(each.settings.get(name), sort_keys=True)[:80] for each in (then, now))
        if now.settings.get(name) != then.settings.get(name):
            kept = now.tokens_before(now.head) if now.api == "messages" and name != "speed" else 0
            # Below the minimum there was no cache to lose.
            if lost >= (now.rules.minimum or 0):
                yield Problem(
                    "settings-change",
                    name,
                    f"{name} changed within a conversation",
                    max(0, lost - kept),
                    None,
                    before,
                    after,
                )


def _change(visit: Visit, earlier: Visit, shared: int) -> Problem | None:
    """The first difference, if text that the two have in common comes after it or is cached only with it."""
    now, then = visit.layout, earlier.layout
    if shared >= min(len(now.blocks), len(then.blocks)):
        return None
    block, other = now.blocks[shared], then.blocks[shared]
    found = _cause(now, then, shared)
    common = visit.shared_tokens(earlier)
    within = estimate_tokens(block.text[: found.at]) if not now.rules.takes_markers else 0
    lost = common - now.tokens_before(shared) - within
    is_question = block.section == "messages" and shared >= min(len(now.blocks), len(then.blocks)) - 1
    enough = max(
        _MIN_LOSS_TOKENS, _MIN_LOSS_SHARE * common, now.rules.sure_minimum / 4 if block.section == "messages" else 0
    )
    if lost < enough:
        return None
    code, message = found.code, f"{DESCRIPTIONS[found.code]} makes the prefix differ from here on"
    # Shared text and a question in one block: no marker can go between them.
    if code == "prefix-changed" and now.rules.takes_markers and estimate_tokens(block.text[: found.at]) * 2 > lost:
        code = "volatile-breakpoint" if shared in now.breakpoints else code
        message = "this block begins the same each time and ends differently, and is cached only as a whole"
        fix = "Split the block in two where it starts to vary, and put the breakpoint on the first part."
    elif is_question and code == "prefix-changed" and found.at < 2:
        message, fix = "what varies comes before what is shared", "Put the shared text first, and the question last."
    else:
        fix = None
    contexts = (causes.in_context(each.text, found.at) for each in (other, block))
    where = block.where if other.section != "tools" or block.section == "tools" else other.where
    return Problem(code, where, message, lost, _offset(block.text, found.at), next(contexts), next(contexts), fix)


def _cause(now: Layout, then: Layout, index: int) -> Difference:
    block, other = now.blocks[index], then.blocks[index]
    found = causes.classify(other.text, block.text, "system" in (block.section, other.section))
    if "tools" in (block.section, other.section):
        ours, theirs = ({each.text for each in layout.blocks if each.section == "tools"} for layout in (now, then))
        moved = block.section != other.section or block.text in theirs or other.text in ours
        return (
            found._replace(code="tool-list")
            if moved or found.code in ("prefix-changed", "conditional-section")
            else found
        )
    if "system" in (block.section, other.section) and now.head != then.head:
        return found._replace(code="conditional-section")
    return found


def _unread(visit: Visit, earlier: Visit, held: Held | None, last_stable: Block, shared: int) -> Problem | None:
    """Why a prefix that is the same, and long enough, is not read from the cache."""
    layout, rules, usage = visit.layout, visit.layout.rules, visit.usage
    kept = layout.blocks[held.block] if held else None
    if usage and kept and usage.read >= 0.8 * last_stable.end * usage.prompt / layout.tokens:
        return None
    if rules.takes_markers:
        unwritten = last_stable.end - (kept.end if kept else 0)
        if not layout.breakpoints:
            return _no_breakpoint(last_stable) if last_stable.end >= rules.sure_minimum else None
        if (
            shared - 1 not in layout.breakpoints
            and unwritten >= rules.sure_minimum
            and max(layout.breakpoints) >= shared
        ):
            if not any(block.marker is not None for block in layout.blocks) and rules.breakpoints == "implicit":
                return _no_breakpoint(last_stable)._replace(unless_continued=True)
            if not continues(visit, earlier):
                marked = layout.blocks[min(at for at in layout.breakpoints if at >= shared)]
                message = "the breakpoint is on a block that changes, so the stable text before it is never read"
                return Problem("volatile-breakpoint", marked.where, message, unwritten, unless_continued=True)
    if held is None or kept is None or kept.end < (rules.minimum or 0):
        return None
    return _missed_write(visit, held, kept)


def _missed_write(visit: Visit, held: Held, kept: Block) -> Problem | None:
    layout, rules, writer = visit.layout, visit.layout.rules, held.writer
    if held.expired and held.lifetime:
        return Problem(
            "expired",
            kept.where,
            f"{held.idle:.0f} s passed since this prefix was used, and it lasts {held.lifetime.name}",
            kept.end,
        )
    if rules.lookback and (later := [at for at in layout.breakpoints if at >= held.block]):
        marked = layout.blocks[min(later)]
        if (distance := marked.position - kept.position) >= rules.lookback:
            message = (
                f"the last write is {distance} blocks before this breakpoint, and only {rules.lookback} are searched"
            )
            return Problem("lookback", marked.where, message, kept.end - _readable(layout, held.block, 0))
    if visit.time is not None and writer.time is not None and not (visit.usage and visit.usage.read):
        began = writer.time + _FIRST_TOKEN_SECONDS if writer.began is None else writer.began
        # A next turn was sent after the reply it quotes, however soon.
        next_turn = continues(visit, writer) and len(layout.blocks) > len(writer.layout.blocks)
        if visit.time < began and not next_turn and kept.end >= rules.sure_minimum:
            message = f"it was sent {abs(visit.time - writer.time):.2f} s after request {writer.number}, before that could fill the cache"
            return Problem("fan-out", kept.where, message, kept.end)
    if (
        visit.usage
        and not visit.usage.read
        and rules.breakpoints != "unknown"
        and kept.end >= rules.sure_minimum * _ESTIMATE_MARGIN
    ):
        fix = "Look for what this log does not show: another key, workspace or region, a gateway that rewrites requests, or long gaps."
        return Problem(
            "prefix-changed",
            "usage",
            "the prefix is the same here, yet the provider reports no cache read",
            kept.end,
            fix=fix,
        )
    return None


def _readable(layout: Layout, index: int, within: int) -> int:
    """The tokens that stay cached when block `index` differs after its first `within`."""
    if not layout.rules.takes_markers:
        return layout.tokens_before(index) + within
    return max((layout.blocks[at].end for at in layout.breakpoints if at < index), default=0)


def _too_short(visit: Visit, tokens: int) -> bool:
    usage, minimum = visit.usage, visit.layout.rules.minimum or 0
    if usage:
        return (
            not (usage.read or usage.written or usage.written_long)
            and tokens * usage.prompt / max(1, visit.layout.tokens) < minimum
        )
    return tokens * _ESTIMATE_MARGIN < minimum


def _below_minimum(layout: Layout, block: Block) -> Problem:
    message = f"the prefix is about {block.end} tokens, and {layout.model} caches none under {layout.rules.minimum}"
    return Problem("below-minimum", block.where, message, block.end)


def _no_breakpoint(block: Block) -> Problem:
    return Problem("no-breakpoint", block.where, "the stable prefix ends here, and no breakpoint marks it", block.end)


def _offset(text: str, at: int) -> int:
    return len(to_bytes(text[:at]))
