"""Correcting an answer in place, together with the reply that is replayed for it."""

import json
import secrets
from collections.abc import Sequence, Set
from contextlib import suppress

from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.engine import groups
from askonce.engine.engine import Engine
from askonce.providers import sse
from askonce.providers.base import AnswerApi, Json, MalformedError, ParsedRequest
from askonce.providers.parsing import compact, omit, parse_object
from askonce.providers.registry import ANSWER_APIS
from askonce.rules.request import ParsedReply
from askonce.store.records import Answer

_NO_REQUEST = ParsedRequest("", "", {}, "", (), "json", {})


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
    if any(_is_json(entry.response) for entry in entries) and not _is_json(text):
        raise InvalidInputError("the answer is JSON, which its callers parse, and the correction is not")
    answers = [Answer(text, wire=_reply_with(entry, text)) for entry in entries]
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
    api = ANSWER_APIS.get(entry.params.get("@route", "")) if entry.principal else None
    if entry.is_vouched or not (entry.wire or entry.principal):
        return None
    with suppress(MalformedError, ValueError, LookupError, TypeError):
        if entry.wire and api:
            reply = _parsed(api, entry.wire)
            if _is_one_text(api.parse_reply(reply, _NO_REQUEST)):
                return b"json\n" + json.dumps(api.with_text(reply, text, lambda: secrets.token_hex(16))).encode()
        elif entry.wire and not entry.principal:
            return compact([_generation_with(json.loads(entry.wire), text)]).encode()
    raise InvalidInputError("only a single answer in text can be corrected, not tool calls or embeddings; delete it")


def _parsed(api: AnswerApi, wire: bytes) -> Json:
    framing, _, body = wire.partition(b"\n")
    return parse_object(body) if framing == b"json" else api.fold(sse.parse(body)).reply


def _is_one_text(reply: ParsedReply) -> bool:
    return len(reply.choices) == 1 and not reply.choices[0].tool_calls


def _generation_with(generations: list[Json], text: str) -> Json:
    """LangChain's form. Raises ValueError unless it is one answer in text."""
    [generation] = generations
    if (message := generation.get("message")) is None:
        return {"text": text, "generation_info": None}
    if message.get("tool_calls") or message["additional_kwargs"].get("function_call"):
        raise ValueError
    metadata = omit(message["response_metadata"], "logprobs")
    changed = {**message, "content": text, "additional_kwargs": {}, "response_metadata": metadata}
    return {"text": text, "generation_info": omit(generation["generation_info"] or {}, "logprobs"), "message": changed}


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), dict | list)
    return False
