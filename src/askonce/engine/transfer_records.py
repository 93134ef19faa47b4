"""The records of an export. Each has one description, by which it is both written and read."""

import base64
import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from askonce.config.fields import Check, optional
from askonce.config.settings import namespace
from askonce.core import context, validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Key, Owner, key_id, make_key, sorted_key
from askonce.core.reports import Review
from askonce.core.text import from_bytes, to_bytes
from askonce.ledger.accounts import Bill
from askonce.store import records
from askonce.store.sources.parts import split

Json = dict[str, Any]
_REQUIRED = inspect.Parameter.empty


class Member(NamedTuple):
    """One member of a JSON object: its name, how its value is checked and read, and how it is written."""

    name: str
    read: Check
    write: Callable[[Any], object] = lambda value: value
    default: object = _REQUIRED

    def put(self, value: object, members: Json) -> None:
        members[self.name] = None if value is None else self.write(value)

    def take(self, members: Json, prefix: str = "") -> Any:
        if self.name in members:
            return self.read(prefix + self.name, members.pop(self.name))
        if self.default is _REQUIRED:
            raise InvalidInputError(f"{prefix}{self.name} is missing")
        return self.default


class Shape:
    """How an object's attributes are spread over the members of one JSON object. `make` takes them by name."""

    def __init__(self, make: Callable[..., object], **parts: "Member | Shape") -> None:
        self._make, self._parts = make, parts

    def put(self, value: object, members: Json) -> Json:
        for attribute, part in self._parts.items():
            part.put(getattr(value, attribute), members)
        return members

    def take(self, members: Json, prefix: str = "") -> Any:
        return self._make(**{attribute: part.take(members, prefix) for attribute, part in self._parts.items()})

    def read(self, what: str, value: object) -> Any:
        """Refuses members that it does not describe. `what` is empty for a whole record."""
        members, prefix = dict(json_object(what, value)), what and f"{what}."
        made = self.take(members, prefix)
        for name in members:
            raise InvalidInputError(f"{prefix + name[:80]!r} is not a field of this record")
        return made


def json_object(what: str, value: object) -> Json:
    if not isinstance(value, dict):
        raise validation.refuse(what, "a JSON object", value)
    return value


def matching(pattern: str, what: str, value: object, wanted: str = "a hash as export writes it") -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise validation.refuse(what, wanted, value)
    return value


_digest = partial(matching, "[0-9a-f]{32}")
_id = partial(matching, "[0-9a-f]{32}(@[0-9a-f]{16})?|gone-[0-9a-f]{24}")
_amount = partial(validation.number, low=-1e9, high=1e9, wanted="a number")


def _each(check: Check) -> Check:
    return lambda what, value: tuple(check(f"each of {what}", item) for item in validation.items(what, value))


def _pair(first: Check, second: Check, what: str, value: object) -> tuple[Any, Any]:
    if not isinstance(value, list) or len(value) != 2:
        raise validation.refuse(what, "a list of two", value)
    return first(what, value[0]), second(what, value[1])


def _fields_of(kind: type, checks: Mapping[object, Check]) -> Shape:
    """The fields of a class under their own names, each with the check for its type."""
    fields = inspect.signature(kind).parameters.values()
    return Shape(
        kind, **{each.name: Member(each.name, checks[each.annotation], default=each.default) for each in fields}
    )


def _written_bytes(data: bytes) -> str | Json:
    """JSON's escapes would not do for lone surrogates: two in a row are read back as one character."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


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


def _context(what: str, value: object) -> str:
    try:
        return context.unpack(json.dumps(value)).packed()
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(f"{what} is not as an export writes it") from None


def _embed(what: str, searchable: object) -> str:
    return "now" if validation.flag(what, searchable) else "never"


def _parents(what: str, value: object) -> dict[str, str]:
    given = sorted(json_object(what, value).items())
    return {_id(f"each key of {what}", id): _digest(f"each of {what}", answer) for id, answer in given}


def _files(what: str, value: object) -> dict[str, records.FileState]:
    state = partial(_pair, _digest, validation.text, f"each of {what}")
    return {path: records.FileState(*state(each)) for path, each in json_object(what, value).items()}


def _fingerprint(source: str, is_glob: bool, files: Mapping[str, records.FileState], part: str) -> records.Fingerprint:
    named = [name for name in files if not (part.startswith("::") and "::" in name)]  # the rest are what it refers to
    if part and (is_glob or split(source)[1] != part or named != [source.removesuffix(part)]):
        raise validation.refuse("part", "the symbol or the lines that source names in its one file", part)
    return records.Fingerprint(source, is_glob, files, part)


def _key(id: str, owner: Owner, model: str, prompt: str, params: object, context: str) -> Key:
    key = make_key(owner, model, prompt, params)
    if key.id != key_id(id) and (key := sorted_key(key)).id != key_id(id):
        raise InvalidInputError("id is not the hash of this namespace, principal, model, prompt and params")
    return key._replace(id=id, context=context)


def _entry(options: records.EntryOptions, parents: dict[str, str], **rest: Any) -> records.ExportedEntry:
    return records.ExportedEntry(options=replace(options, parents=tuple(parents)), parents=parents, **rest)


def _review(what: str, value: object) -> bytes:
    _REVIEW.read(what, value)
    return json.dumps(value).encode()


_BILL = _fields_of(Bill, {float: _amount, int: _amount, float | None: optional(_amount), bool: validation.flag})
_REVIEW = _fields_of(
    Review,
    {
        str: validation.text,
        str | None: optional(validation.text),
        float: validation.seconds,
        float | None: optional(_amount),
        int: partial(validation.count, low=0),
        bool: validation.flag,
        list[str]: validation.names,
        list[list[str]]: _each(partial(_pair, validation.text, validation.text)),
    },
)
_SOURCE = Shape(
    _fingerprint,
    source=Member("source", partial(matching, "[^\0]+", wanted="a path")),
    is_glob=Member("isGlob", validation.flag),
    files=Member("files", _files),
    part=Member("part", validation.text, default=""),
)
_OWNER = Shape(
    Owner, namespace=Member("namespace", namespace), principal=Member("principal", partial(matching, "[0-9a-z:,]*"))
)
_PARENTS, _TAGS = Member("derivedFrom", _parents), Member("tags", validation.names)
_SOURCES = Member("sources", _each(_SOURCE.read), lambda sources: [_SOURCE.put(each, {}) for each in sources])
_text_member = partial(Member, read=_text, write=lambda text: _written_bytes(to_bytes(text)))

_ENTRY = Shape(
    _entry,
    key=Shape(
        _key,
        id=Member("id", _id),
        owner=_OWNER,
        model=Member("model", validation.name),
        prompt=_text_member("prompt"),
        params=Member("params", optional(json_object), json.loads),
        context=Member("context", _context, lambda packed: json.loads(packed or "{}"), default=""),
    ),
    answer=Shape(
        records.Answer,
        text=_text_member("response"),
        tokens=Member("tokens", optional(partial(validation.count, low=0, high=2**40))),
        exact_only=Member("exactOnly", validation.flag),
        embed=Member("searchable", _embed, lambda embed: embed != "never"),
        wire=Member("wire", optional(_bytes), _written_bytes),
        bill=Member(
            "bill",
            optional(lambda what, value: _BILL.read(what, value).packed()),
            lambda packed: Bill.unpack(packed)._asdict() if packed else None,
        ),
    ),
    options=Shape(
        records.EntryOptions,
        ttl=Member("ttl", validation.lifetime),
        stale_while_revalidate=Member("staleWhileRevalidate", validation.seconds),
        tags=_TAGS,
        fingerprints=_SOURCES,
    ),
    parents=_PARENTS,
    created_at=Member("createdAt", validation.seconds),
    accessed_at=Member("lastAccessedAt", validation.seconds),
    hits=Member("hitCount", partial(validation.count, low=0, high=2**53)),
)
_GONE = Shape(
    records.Lineage,
    id=Member("id", _id),
    owner=_OWNER,
    parents=_PARENTS,
    fingerprints=_SOURCES,
    labels=Member("labels", _each(_digest), default=()),
)
_REJECTION = Shape(
    records.Rejection,
    id=Member("id", _digest),
    owner=_OWNER,
    prompt=Member("promptDigest", _digest),
    response=Member("responseDigest", _digest),
)
_VERDICT = Shape(
    records.ReviewVerdict,
    id=Member("id", _digest),
    owner=_OWNER,
    at=Member("at", validation.seconds),
    tags=_TAGS,
    same=Member("same", validation.flag),
    marks=Member("marks", _each(partial(_pair, _id, _digest))),
    body=Member("review", _review, json.loads),
)

SHAPES = {"entry": _ENTRY, "gone": _GONE, "rejection": _REJECTION, "verdict": _VERDICT}
