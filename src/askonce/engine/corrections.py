"""Correcting an answer in place, together with the reply that is replayed for it."""

import json
import re
from collections.abc import Sequence, Set
from contextlib import suppress
from functools import partial

from askonce.core import context, validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import OwnerFilter
from askonce.engine import groups, stored_replies
from askonce.engine.engine import Engine
from askonce.logs.call import LoggedCall
from askonce.providers.base import Json
from askonce.providers.parsing import compact, omit
from askonce.providers.tools import formats_of
from askonce.reading import variables, words
from askonce.rules.formats import has_broken_json, json_fault
from askonce.rules.request import Choice
from askonce.store.records import ENTRY_TAG, REQUEST_KIND, Answer

_FENCE = re.compile(r"\A\s*```(?:json)?|```\s*\Z", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{++ ?\w+ ?\}+")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
_SHARED = "this answer may go to several people, so its correction"


class ChangedError(InvalidInputError):
    """The entry is no longer as its editor saw it."""


def correct(engine: Engine, entry: Entry, text: str, only: Set[str] | None = None) -> list[str]:
    """Its lifetime starts anew. Returns the ids of the entries that were derived from the old answer, and deleted."""
    corrected, removed = correct_all(engine, [entry], text, only)
    if not corrected:
        raise ChangedError("the entry was changed or deleted meanwhile, and nothing was corrected")
    return removed


def correct_all(
    engine: Engine, entries: Sequence[Entry], text: str, only: Set[str] | None = None
) -> tuple[list[str], list[str]]:
    """The ids corrected and those deleted. The text must suit every entry, and one that has changed is left alone.

    So is one whose correction would delete a derived version that is not in `only`.
    """
    if not validation.text("response", text).strip():
        raise InvalidInputError("the corrected answer is empty; delete the entry instead")
    answers = [Answer(text, wire=_reply_with(entry, text)) for entry in entries]
    for entry in entries:
        _check_format(entry, text)
        _check_shared(entry, text)
    _check_values(engine, [each for each in entries if _marks(each)], text)
    derived = [engine.indexer.derive(entry.key, answer) for entry, answer in zip(entries, answers, strict=True)]
    if len(entries) == 1 and engine.store.groups_of([entries[0].version_id], engine.clock()):
        engine.store.set_strikes(entries[0].version_id, 1)  # the rest of its group may be as outdated
    removed = {
        entry.id: engine.store.replace_answer(entry, answer, index_data, engine.clock(), only)
        for entry, answer, index_data in zip(entries, answers, derived, strict=True)
    }
    if len(entries) > 1:  # each has left its group, and they now agree
        groups.wake(engine)
    deleted = [id for ids in removed.values() for id in ids or ()]
    return [id for id, ids in removed.items() if ids is not None and id not in deleted], deleted


def obstacle(entry: Entry) -> str | None:
    """Why the entry cannot be corrected, if that is so."""
    try:
        _reply_with(entry, entry.response)
    except InvalidInputError as error:
        return str(error)
    return None


def _reply_with(entry: Entry, text: str) -> bytes | None:
    """Always one JSON reply, from which the gateway makes a stream where one is asked for."""
    if entry.is_vouched or not (entry.wire or entry.principal):
        return None
    with suppress(*stored_replies.UNREADABLE):
        if entry.wire and (api := stored_replies.api_of(entry)):
            reply = stored_replies.parsed(api, entry.wire).reply
            choices = stored_replies.choices(api, reply)  # without a prompt, they may answer a list of prompts
            if (entry.prompt or len(choices) == 1) and not any(choice.tool_calls for choice in choices):
                return b"json\n" + json.dumps(stored_replies.saying(api, reply, text)).encode()
        elif entry.wire and not entry.principal:
            return compact([_generation_with(each, text) for each in json.loads(entry.wire)]).encode()
    raise InvalidInputError("only text for one prompt can be corrected, not tool calls or embeddings; delete it")


def _generation_with(generation: Json, text: str) -> Json:
    """LangChain's form. Raises ValueError unless it is an answer in text."""
    if (message := generation.get("message")) is None:
        return {"text": text, "generation_info": None}
    if message.get("tool_calls") or message["additional_kwargs"].get("function_call"):
        raise ValueError
    metadata, info = map(_states_in, (message["response_metadata"], generation["generation_info"] or {}))
    changed = {**message, "content": text, "additional_kwargs": {}, "response_metadata": metadata}
    return {"text": text, "generation_info": info, "message": changed}


def _states_in(members: Json) -> Json:
    return {name: value for name, value in omit(members, "logprobs").items() if not stored_replies.holds_text(value)}


def _check_format(entry: Entry, text: str) -> None:
    # A caller that takes a fence off can do without one, but not the other way round.
    if any(_is_json(bare(entry.response)) and not _is_json(bare(text)) for bare in (str, partial(_FENCE.sub, ""))):
        raise InvalidInputError("the answer is JSON, which its callers parse, and the correction is not")
    if (schema := _schema_of(entry)) is not None and (fault := json_fault(text, schema, in_detail=True)):
        raise InvalidInputError(f"the request demands JSON, and the correction {fault}")
    if [has_broken_json(Choice(each), lambda: entry.prompt) for each in (entry.response, text)] == [False, True]:
        raise InvalidInputError("the correction holds broken JSON, or none where the prompt asks for it")


def _marks(entry: Entry) -> list[str]:
    return [f"{{{{{name}}}}}" for name in entry.params.get("@variables", ())]


def _check_shared(entry: Entry, text: str) -> None:
    """An answer that several people get must keep its variables, and must address none of them by name."""
    marks, known = _marks(entry), f"{entry.prompt}\n{entry.response}"
    if marks and (odd := set(_PLACEHOLDER.findall(text)) - {*marks, *_PLACEHOLDER.findall(known)}):
        raise InvalidInputError(f"{min(odd)} would be served as it is; this entry's variables are {', '.join(marks)}")
    if dropped := ", ".join(each for each in marks if each in entry.response and each not in text):
        raise InvalidInputError(f"{_SHARED} must keep {dropped}, which is filled in for each of them")
    if marks or entry.is_vouched or entry.principal.endswith(":"):  # the gateway's, without an end user
        named = variables.greeted(text) - words.plain_words(known)
        if named := named | (variables.greeted_strangers(_PLACEHOLDER.sub("-", text), known) if marks else set()):
            instead = f"write {' or '.join(marks)}, or " if marks else ""
            raise InvalidInputError(f"{_SHARED} must not address {min(named).title()!r}; {instead}leave the name out")


def _check_values(engine: Engine, entries: Sequence[Entry], text: str) -> None:
    """An entry does not hold the values that it was made with, but the history may."""
    by_tag = {ENTRY_TAG + each.id: each for each in entries}
    for owner in {each.owner for each in entries}:
        for record in engine.store.read_journal(OwnerFilter(*owner), REQUEST_KIND, engine.clock()):
            entry = next(filter(None, map(by_tag.get, record.tags)), None)
            if entry and (seen := LoggedCall(*json.loads(record.body)).seen):
                values, known = variables.Variables(seen["hints"]["variables"]), f"{entry.prompt}\n{entry.response}"
                new, old = (set(values.shown_in(_PLACEHOLDER.sub("-", each), known)) for each in (text, entry.response))
                if name := min(new - old, default=None):
                    raise InvalidInputError(f"{_SHARED} must not hold one person's {name}; write {{{{{name}}}}} for it")


def _schema_of(entry: Entry) -> object:
    """None for free text."""
    if kept := context.unpack(entry.context).schema:
        return json.loads(kept)
    with suppress(*stored_replies.UNREADABLE, AttributeError):
        if not entry.wire:  # the library's params are kept as they were given
            return formats_of(entry.params, []).text
        # Only a hash was kept. A reply may repeat the schema, or else the answer is the only guide.
        api = stored_replies.api_of(entry)
        echoed = formats_of(stored_replies.parsed(api, entry.wire).reply, []).text if api else None
        if echoed is not None or isinstance(value := json.loads(entry.response), dict | list):
            return _shape_of(value) if echoed is None else echoed
    return None


def _shape_of(value: object) -> Json:
    if isinstance(value, dict):
        shapes = {name: _shape_of(each) for name, each in value.items()}
        return {"type": "object", "properties": shapes, "required": list(value), "additionalProperties": False}
    if isinstance(value, list):
        return {"type": "array", "items": {"anyOf": list(map(_shape_of, value)) or [{}]}}
    return {} if value is None else {"type": _TYPES[type(value)]}


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False
