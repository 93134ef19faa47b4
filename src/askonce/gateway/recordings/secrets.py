"""Keeping a request's credentials out of a recording, where a prompt quotes them or a reply repeats them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from askonce.gateway import identity
from askonce.gateway.recordings.pieces import members, replace_across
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
        for name, indexes, holder, place in members(scrubbed):
            if isinstance(holder[place], str):
                texts[name, by_index and indexes].append((holder, place))
        for places in texts.values():
            replace_across(places, lambda text: [(*found.span(), REMOVED) for found in secrets.finditer(text)])
    if scrubbed != response:
        for name, _, holder, place in members(scrubbed):
            if _TOKEN_LISTS.search(name) and isinstance(holder[place], list | dict):
                holder[place] = type(holder[place])()
    return scrubbed
