"""The export format: a header, one record a line, and an end line with their count. See docs/export.md."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from askonce.config.settings import namespace
from askonce.core import context, validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Owner, key_id, make_key, sorted_key
from askonce.core.reports import Review
from askonce.core.text import from_bytes, to_bytes
from askonce.files.json_records import cause_of
from askonce.files.text import open_text
from askonce.ledger.accounts import Bill
from askonce.store.records import (
    Answer,
    EntryOptions,
    ExportedEntry,
    ExportRecord,
    FileState,
    Fingerprint,
    Lineage,
    Rejection,
    ReviewVerdict,
    Secret,
)
from askonce.store.sources.parts import split

FORMAT, VERSION = "askonce-export", 3
MAX_LINE_BYTES = 512 * 2**20
_TOO_LONG = "the record is over the limit of 512 MiB"
_DIGEST, _ID, _SECRET = "[0-9a-f]{32}", "[0-9a-f]{32}(@[0-9a-f]{16})?|gone-[0-9a-f]{24}", "[0-9a-f]{64}"
_REQUIRED = object()

Json = dict[str, Any]


class Writer:
    """Writes an export."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lines = file, 0
        self.entries, self.has_secret = 0, False

    def add(self, record: ExportRecord) -> None:
        if isinstance(record, Secret):
            self.has_secret = True
            self._start(secret=record.value.hex())
        else:
            self._start()
            self._write(_encoded(record))
            self.entries += isinstance(record, ExportedEntry)

    def end(self) -> None:
        self._start()
        self._write({"type": "end", "records": self._lines - 1})

    def _start(self, **more: str) -> None:
        if not self._lines:
            self._write({"format": FORMAT, "version": VERSION, **more})

    def _write(self, fields: Json) -> None:
        line = json.dumps(fields, separators=(",", ":")).encode() + b"\n"
        if len(line) > MAX_LINE_BYTES:
            raise InvalidInputError(f"{fields['id']} cannot be exported: {_TOO_LONG}")
        self._file.write(line)
        self._lines += 1


def is_export(path: Path) -> bool:
    """One that has lost its header counts, so that it is refused and not taken for a sheet."""
    start = ""
    with path.open("rb") as file, suppress(UnicodeError):
        start = open_text(file).read(4096)
    return bool(re.match(rf'\s*[\[{{].*?("format":\s*"{FORMAT}"|"type":\s*"entry")', start, re.DOTALL))


def read(path: Path) -> Iterator[tuple[int, ExportRecord]]:
    line, records, started, ended = 0, 0, False, False
    try:
        with path.open("rb") as saved, open_text(saved) as file:
            for line, data in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
                if not (fields := _parsed(data)):
                    continue
                if ended:
                    raise InvalidInputError("there is more after the end line; import each export on its own")
                record: ExportRecord | None = None
                if not started:
                    started, record = True, _header(fields)
                elif (kind := validation.choice("type", fields.take("type"), [*_READERS, "end"])) == "end":
                    ended = True
                    if (stated := validation.count("records", fields.take("records"), 0)) != records:
                        raise InvalidInputError(f"the end line counts {stated} records, but the file has {records}")
                else:
                    records, record = records + 1, _READERS[kind](fields)
                fields.finish()
                if record:
                    yield line, record
        if not ended:
            raise InvalidInputError("the file is cut short: it has no end line")
    except (InvalidInputError, UnicodeError) as error:
        raise InvalidInputError(f"{path}, line {line}: {error}") from None


class _Fields:
    """The members of one record, each of which must be read."""

    def __init__(self, what: str, value: object) -> None:
        self._left = dict(_object(what, value))

    def take(self, name: str, default: object = _REQUIRED) -> Any:
        if (value := self._left.pop(name, default)) is _REQUIRED:
            raise InvalidInputError(f"{name} is missing")
        return value

    def finish(self) -> None:
        for name in self._left:
            raise InvalidInputError(f"{name[:80]!r} is not a field of this record")


def _parsed(data: str) -> _Fields | None:
    if len(data) > MAX_LINE_BYTES:
        raise InvalidInputError(_TOO_LONG)
    try:
        text = data.strip()
        value = json.loads(text) if text else None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(cause_of(error)) from None
    return _Fields("each line", value) if text else None


def _header(fields: _Fields) -> Secret | None:
    if fields.take("format", None) != FORMAT:
        raise InvalidInputError("the export's header line is missing")
    if (version := validation.count("version", fields.take("version"))) > VERSION:
        raise InvalidInputError(f"this is format {version}, and this askonce reads up to {VERSION}; upgrade askonce")
    secret = fields.take("secret", None)
    return None if secret is None else Secret(bytes.fromhex(_matching("secret", secret, _SECRET)))


def _encoded(record: ExportedEntry | Lineage | Rejection | ReviewVerdict) -> Json:
    if isinstance(record, ReviewVerdict):
        said = {"at": record.at, "tags": record.tags, "same": record.same, "marks": record.marks}
        return {"type": "verdict", "id": record.id, **record.owner._asdict(), **said, "review": json.loads(record.body)}
    if isinstance(record, Rejection):
        digests = {"promptDigest": record.prompt, "responseDigest": record.response}
        return {"type": "rejection", "id": record.id, **record.owner._asdict(), **digests}
    if isinstance(record, Lineage):
        origins = _encoded_origins(record)
        return {"type": "gone", "id": record.id, **record.owner._asdict(), **origins, "labels": record.labels}
    key, answer, options = record.key, record.answer, record.options
    return {
        "type": "entry",
        "id": key.id,
        **key.owner._asdict(),
        "model": key.model,
        "prompt": _encoded_bytes(to_bytes(key.prompt)),
        "response": _encoded_bytes(to_bytes(answer.text)),
        "params": json.loads(key.params),
        "createdAt": record.created_at,
        "lastAccessedAt": record.accessed_at,
        "ttl": options.ttl,
        "staleWhileRevalidate": options.stale_while_revalidate,
        "tags": options.tags,
        "hitCount": record.hits,
        "tokens": answer.tokens,
        "exactOnly": answer.exact_only,
        "searchable": answer.embed != "never",
        **_encoded_origins(Lineage(key.id, key.owner, record.parents, options.fingerprints)),
        "wire": None if answer.wire is None else _encoded_bytes(answer.wire),
        "bill": Bill.unpack(answer.bill)._asdict() if answer.bill else None,
        **({"context": json.loads(key.context)} if key.context else {}),
    }


def _encoded_origins(origins: Lineage) -> Json:
    sources = [
        {"source": source, "isGlob": is_glob, "files": files, "part": part}
        for source, is_glob, files, part in origins.fingerprints
    ]
    return {"derivedFrom": origins.parents, "sources": sources}


def _encoded_bytes(data: bytes) -> str | Json:
    """JSON's escapes would not do for lone surrogates: two in a row are read back as one character."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _entry(fields: _Fields) -> ExportedEntry:
    take, origins = fields.take, _origins(fields)
    key = make_key(origins.owner, take("model"), _text("prompt", take("prompt")), take("params"))
    if key.id != key_id(origins.id) and (key := sorted_key(key)).id != key_id(origins.id):
        raise InvalidInputError("id is not the hash of this namespace, principal, model, prompt and params")
    tokens, wire, bill = take("tokens"), take("wire"), take("bill")
    answer = Answer(
        _text("response", take("response")),
        None if tokens is None else validation.count("tokens", tokens, 0, 2**40),
        exact_only=validation.flag("exactOnly", take("exactOnly")),
        wire=None if wire is None else _bytes("wire", wire),
        embed="now" if validation.flag("searchable", take("searchable")) else "never",
        bill=None if bill is None else _bill(bill),
    )
    options = EntryOptions(
        validation.lifetime("ttl", take("ttl")),
        validation.seconds("staleWhileRevalidate", take("staleWhileRevalidate")),
        validation.names("tags", take("tags")),
        tuple(origins.parents),
        origins.fingerprints,
    )
    created_at, accessed_at = (validation.seconds(name, take(name)) for name in ("createdAt", "lastAccessedAt"))
    hits = validation.count("hitCount", take("hitCount"), 0, 2**53)
    key = key._replace(id=origins.id, context=_context(take("context", {})))
    return ExportedEntry(key, answer, options, origins.parents, created_at, accessed_at, hits)


def _origins(fields: _Fields) -> Lineage:
    parents = {
        _matching("each of derivedFrom", id, _ID): _matching("a parent's digest", answer, _DIGEST)
        for id, answer in sorted(_object("derivedFrom", fields.take("derivedFrom")).items())
    }
    sources = tuple(map(_fingerprint, validation.items("sources", fields.take("sources"))))
    return Lineage(_matching("id", fields.take("id"), _ID), _owner(fields), parents, sources)


def _gone(fields: _Fields) -> Lineage:
    labels = validation.items("labels", fields.take("labels", ()))
    return _origins(fields)._replace(labels=tuple(_matching("each of labels", each, _DIGEST) for each in labels))


def _rejection(fields: _Fields) -> Rejection:
    prompt, id, response = (_matching(n, fields.take(n), _DIGEST) for n in ("promptDigest", "id", "responseDigest"))
    return Rejection(prompt, id, response, _owner(fields))


def _verdict(fields: _Fields) -> ReviewVerdict:
    take, marks = fields.take, []
    for pair in validation.items("marks", take("marks")):
        if not isinstance(pair, list) or len(pair) != 2:
            raise validation.refuse("each of marks", "two hashes", pair)
        marks.append((_matching("a mark's subject", pair[0], _ID), _matching("a mark's target", pair[1], _DIGEST)))
    review = _object("review", take("review"))
    try:
        _check_review(Review(**review))
    except TypeError:
        raise validation.refuse("review", "a review as export writes it", review) from None
    return ReviewVerdict(
        _matching("id", take("id"), _DIGEST),
        _owner(fields),
        validation.seconds("at", take("at")),
        validation.names("tags", take("tags")),
        validation.flag("same", take("same")),
        tuple(marks),
        json.dumps(review).encode(),
    )


def _check_review(review: Review) -> None:
    for name in ("id", "outcome", "namespace", "entry_id", "stored", "asked", "answer", "reason", "answer_digest"):
        validation.text(f"the review's {name}", getattr(review, name))
    for name in ("prompt_digests", "asked_names", "stored_names"):
        validation.names(f"the review's {name}", getattr(review, name))
    validation.text("the review's conversation", review.conversation)
    for turn in (*review.turns, *review.stored_turns):
        if not isinstance(turn, list) or list(map(type, turn)) != [str, str]:
            raise validation.refuse("each of the review's turns", "a role and a text", turn)
    validation.text("the review's fresh_answer", review.fresh_answer or "")
    validation.count("the review's count", review.count, 0)


_READERS: dict[str, Callable[[_Fields], ExportRecord]] = {
    "entry": _entry,
    "gone": _gone,
    "rejection": _rejection,
    "verdict": _verdict,
}


def _owner(fields: _Fields) -> Owner:
    principal = _matching("principal", fields.take("principal"), "[0-9a-z:,]*")
    return Owner(namespace("namespace", fields.take("namespace")), principal)


def _fingerprint(value: object) -> Fingerprint:
    fields, files = _Fields("each of sources", value), {}
    for path, state in _object("files", fields.take("files")).items():
        if not isinstance(state, list) or len(state) != len(FileState._fields):
            raise validation.refuse("each of files", "a digest and a stamp", state)
        files[path] = FileState(_matching("a file's digest", state[0], _DIGEST), validation.text("stamp", state[1]))
    source = _matching("source", fields.take("source"), "[^\0]+", "a path")
    is_glob = validation.flag("isGlob", fields.take("isGlob"))
    part = validation.text("part", fields.take("part", ""))
    named = [name for name in files if not (part.startswith("::") and "::" in name)]  # the rest are what it refers to
    if part and (is_glob or split(source)[1] != part or named != [source.removesuffix(part)]):
        raise validation.refuse("part", "the symbol or the lines that source names in its one file", part)
    fields.finish()
    return Fingerprint(source, is_glob, files, part)


def _context(value: object) -> str:
    try:
        return context.unpack(json.dumps(value)).packed()
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError("context is not as an export writes it") from None


def _bill(value: object) -> str:
    fields, parts = _Fields("bill", value), []
    for name in Bill._fields:
        part = fields.take(name, Bill._field_defaults.get(name, _REQUIRED))
        if name == "local":
            validation.flag("the bill's local", part)
        elif part is not None or Bill._field_defaults.get(name, 0) is not None:
            validation.number(f"the bill's {name}", part, -1e9, 1e9, "a number")
        parts.append(part)
    fields.finish()
    return Bill(*parts).packed()


def _bytes(what: str, value: Any) -> bytes:
    try:
        return to_bytes(value) if isinstance(value, str) else base64.b64decode(value["base64"], validate=True)
    except (TypeError, KeyError, ValueError):
        raise validation.refuse(what, 'text or {"base64": ...}', value) from None


def _text(what: str, value: object) -> str:
    try:
        return validation.text(what, value if isinstance(value, str) else from_bytes(_bytes(what, value)))
    except UnicodeDecodeError:
        raise InvalidInputError(f"{what} is not UTF-8 text") from None


def _object(what: str, value: object) -> Json:
    if not isinstance(value, dict):
        raise validation.refuse(what, "a JSON object", value)
    return value


def _matching(what: str, value: object, pattern: str, wanted: str = "a hash as export writes it") -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise validation.refuse(what, wanted, value)
    return value
