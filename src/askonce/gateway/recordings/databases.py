"""Recordings that earlier releases kept in a store. They hold only a hash of each request, and are found by that."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, product
from pathlib import Path

from askonce.core.entry import Entry
from askonce.core.errors import StoreError
from askonce.core.keys import OwnerFilter
from askonce.engine.engine import Engine
from askonce.gateway import identity, keys
from askonce.gateway.headers import Controls
from askonce.gateway.recordings import file_format
from askonce.gateway.recordings.folder import Folder, name_for, save
from askonce.gateway.replay import RawReply
from askonce.gateway.types import Incoming
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import Json, ParsedRequest
from askonce.providers.parsing import omit
from askonce.providers.registry import ANSWER_APIS
from askonce.rules.request import Request

_PAGE = 1000


def former_requests(engine: Engine, incoming: Incoming, controls: Controls, parsed: ParsedRequest) -> Iterator[Request]:
    """The request under each key that it may have had. Only a replay trusts one that left unknown headers out."""
    unknown = identity.separating(incoming.headers, engine.settings) if engine.mode.offline else {}
    forms = (incoming.headers, parsed.fields), without_eager_streaming(incoming.headers, parsed.fields)
    for left_out, (headers, fields) in product(dict.fromkeys([(), tuple(unknown)]), forms):
        asked = incoming._replace(headers=omit(dict(headers), *left_out))
        yield keys.request_of(engine, asked, controls, parsed._replace(fields=fields))


def find(engine: Engine, folder: Folder, id: str) -> Json | None:
    """The response under a key, in its converted file or else in the store."""
    for file in folder.by_id.get(id, ()):
        folder.replayed.add(file.path)
        return file.response()
    with suppress(*() if engine.mode.offline else (StoreError,)):  # while recording, the provider can answer
        if not engine.settings.recordings and (entry := engine.store.read(id, engine.clock())) and entry.wire:
            return _response_of(entry)
    return None


def convert(engine: Engine, folder: Folder, target: Path) -> int:
    """Write a file for each exchange of the store, which stays as it is. Returns how many."""
    files = folder.files()
    for file in files:
        (copy := target / file.path.relative_to(folder.path)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file.path, copy)
    done = len(files)
    for offset in count(0, _PAGE):
        page = engine.store.scan(OwnerFilter(None, None), (), "newest", _PAGE, offset, engine.clock())
        for entry in (each for each in page if each.wire and each.principal.startswith("recorded:")):
            request = {"method": "POST", "path": entry.params["@route"], "model": entry.model, "asked": entry.prompt}
            content = {"key": entry.id, "request": request, "response": _response_of(entry)}
            save(target / f"{name_for(entry.prompt)}-{entry.id[:12]}.json", content)
            done += 1
        if len(page) < _PAGE:
            break
    return done


def _response_of(entry: Entry) -> Json:
    assert entry.wire
    if entry.params["@route"] not in ANSWER_APIS:
        return {"contentType": "application/json", "body": json.loads(entry.wire)}
    framing, body = RawReply.unpack(entry.wire)
    content_type = "application/json" if framing == "json" else "text/event-stream"
    return {"framing": framing} | file_format.encoded_response(content_type, body)
