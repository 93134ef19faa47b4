"""Keeping a request's credentials out of a recording, where a prompt quotes them or a reply repeats them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import accumulate
from typing import Any

from askonce.gateway import identity
from askonce.gateway.recordings import file_format
from askonce.gateway.replay import RawReply
from askonce.providers.base import Json

REMOVED = "<credential>"

# A shorter one is a stand-in such as "test", and may well be a word of the prompt.
_MIN_CHARS = 16
# These spell a text again, in numbers or among other tokens.
_TOKEN_LISTS = re.compile(r"logprobs|token_ids|^context$", re.IGNORECASE)


def in_headers(headers: Mapping[str, str]) -> set[str]:
    found = set(re.split(r"[\s;,]+", identity.credentials(headers)))
    return found | {each.partition("=")[2] for each in found}  # a cookie's value


def pattern_of(secrets: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted((each for each in secrets if len(each) >= _MIN_CHARS), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def scrubbed_response(response: Json, secrets: re.Pattern[str]) -> Json:
    """A stream may cut a credential anywhere, so the texts under each name are read as one.

    Several choices or tool calls may arrive in turns, and a text may go on in another block. So they are read once
    for each index, and once whatever their index.
    """
    scrubbed = deepcopy(response)
    for by_index in (True, False):
        texts: defaultdict[object, list[tuple[Any, Any]]] = defaultdict(list)
        for name, indexes, holder, place in _members(scrubbed):
            if isinstance(holder[place], str):
                texts[name, by_index and indexes].append((holder, place))
        for places in texts.values():
            _scrub_across(places, secrets)
    if scrubbed != response:
        for name, _, holder, place in _members(scrubbed):
            if _TOKEN_LISTS.search(name) and isinstance(holder[place], list | dict):
                holder[place] = type(holder[place])()
    return scrubbed


def scrubbed_reply(raw: RawReply, secrets: re.Pattern[str]) -> RawReply:
    """For a recording in a store. Its bytes stay as they came unless they hold a credential."""
    response = file_format.encoded_response(
        "application/json" if raw.framing == "json" else "text/event-stream", raw.body
    )
    scrubbed = scrubbed_response(response, secrets)
    return raw if scrubbed == response else raw._replace(body=file_format.decoded_response(scrubbed)[1])


def _members(node: Any, name: str = "", indexes: tuple[str, ...] = ()) -> Iterator[tuple[str, object, Any, Any]]:
    """Each value at any depth, by its name, the indexes around it, its holder and its place there."""
    if isinstance(node, dict):
        indexes += tuple(str(value) for key, value in node.items() if key.endswith("index"))
    for place in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        own = place if isinstance(place, str) else name
        yield own, indexes, node, place
        yield from _members(node[place], own, indexes)


def _scrub_across(places: list[tuple[Any, Any]], secrets: re.Pattern[str]) -> None:
    """The piece in which a credential begins gets the mark, and the later ones lose their part of it."""
    pieces = [holder[place] for holder, place in places]
    starts = list(accumulate(map(len, pieces), initial=0))
    for found in reversed(list(secrets.finditer("".join(pieces)))):
        for (holder, place), start, end in zip(places, starts, starts[1:], strict=False):
            if start < found.end() and found.start() < end:
                text, mark = holder[place], REMOVED if start <= found.start() else ""
                holder[place] = text[: max(0, found.start() - start)] + mark + text[found.end() - start :]
