"""The ids of tool calls and the order of their results, in any API. Neither changes an answer."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import groupby
from typing import Any

from askonce.providers.base import Json, MalformedError
from askonce.providers.openai.responses_state import OWN_MARK
from askonce.providers.parsing import objects_at, parse_object

_HAS_CALL = re.compile(rb'"tool_calls"\s*:\s*\[\s*\{|"(?:tool_use|call_id|functionCall)"')
_ID = re.compile(rb'("(?:call_)?id"\s*:\s*")([\w-]+)(?=")')  # ids such as Kimi's "functions.f:0" say something
_IN_EVENTS = ("delta", "content_block", "item", "response")


def _slots(node: Json) -> Iterator[tuple[Json, str, bool]]:
    """Each id in a turn, a part or a reply: its holder, its name, and whether it is a result's."""
    kind = str(node.get("type"))
    slots = [(node, "tool_call_id", True), (node, "call_id", kind.endswith("_output"))]
    slots += [(node, "id", False)] * (kind == "tool_use") + [(node, "tool_use_id", True)] * (kind == "tool_result")
    slots += [(call, "id", False) for call in objects_at(node, "tool_calls")]
    for name in ("functionCall", "functionResponse"):
        slots += [(node[name], "id", name == "functionResponse")] if isinstance(node.get(name), dict) else []
    yield from (slot for slot in slots if isinstance(slot[0].get(slot[1]), str | int))
    for name in ("choices", "candidates", "message", "output", "content", "parts", *_IN_EVENTS):
        for inner in [node[name]] if isinstance(node.get(name), dict) else objects_at(node, name):
            yield from _slots(inner)


def numbered(turns: Any) -> Any:
    """The turns with a number for each call's id, and parallel results in the order of their calls."""
    if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
        return turns
    if not any(any(_slots(turn)) for turn in turns):
        return turns
    turns, numbers, places, count = deepcopy(turns), dict[str, int](), dict[int, int](), 0
    for holder, name, is_result in [slot for turn in turns for slot in _slots(turn)]:
        given = str(holder[name]).partition(OWN_MARK)[0]
        if not is_result:  # some servers use the same ids in each turn
            numbers[given] = count = count + 1
        holder[name] = numbers.get(given, holder[name])
        if is_result and given in numbers:
            places[id(holder)] = numbers[given]
        if name == "call_id":
            holder.pop("id", None)

    def place(node: Json) -> int:
        return places.get(id(node.get("functionResponse", node)), 0)

    def in_order(nodes: list[Json]) -> list[Json]:
        return [each for _, run in groupby(nodes, lambda node: place(node) > 0) for each in sorted(run, key=place)]

    for turn in turns:
        turn |= {name: in_order(parts) for name in ("content", "parts") if (parts := objects_at(turn, name))}
    return in_order(turns)


def may_be_in(body: bytes) -> bool:
    return bool(_HAS_CALL.search(body))


def renewed(fresh: dict[bytes, bytes], lines: bytes) -> bytes:
    """Renews the ids in a whole reply, or in the next lines of a stream. `fresh` keeps those given so far."""
    for payload in filter(may_be_in, re.findall(rb"(?m)^(?:data: ?)?(\{.*\})", lines) or [lines]):
        with suppress(MalformedError):
            lines = with_fresh_ids(lines, parse_object(payload), fresh)
    return lines


def with_fresh_ids(body: bytes, reply: Json, fresh: dict[bytes, bytes]) -> bytes:
    """`body` is the reply, whole or as a stream. Applications use a call's id as an idempotency key."""
    for holder, name, _ in _slots(reply):
        fresh.setdefault(str(holder[name]).encode(), _fresh(str(holder[name]), name))
    return _ID.sub(lambda found: found[1] + fresh.get(found[2], found[2]), body)


def _fresh(old: str, name: str) -> bytes:
    if name == "call_id":  # the provider keeps this call, and must get its own id back
        return f"{old}{OWN_MARK}{secrets.token_hex(6)}".encode()
    prefix, mark, rest = old.rpartition("_")
    return (prefix + mark + secrets.token_hex(32)[: max(9, len(rest))]).encode()  # Mistral takes nine characters only
