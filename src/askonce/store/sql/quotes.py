"""Deleting what quotes an entry along with it: requests and conversations go; reviews and verdicts lose their text.

A record's tags name the entries that it was made for. Its text is read too, since a later turn repeats the earlier
ones, and records that older releases wrote have no such tags.

Expiry, eviction and a new answer leave all this alone. Nobody asked for their text to go, they happen as a model's
answer is stored, and they would end conversations that are under way. The journal has limits of its own.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple, TypeVar

from askonce.core.entry import Entry
from askonce.core.keys import Owner, OwnerFilter, key_id
from askonce.core.text import digest
from askonce.store.cipher import UndecryptableError
from askonce.store.records import REPLY_KIND, REQUEST_KIND, TURNS_TAG, Selector
from askonce.store.sql import chunks, entries, journal, stored_text, verdicts
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection, in_pages

T = TypeVar("T")

_VERDICT = "verdict"
_CONVERSATIONS = (REQUEST_KIND, REPLY_KIND)
_TELLING_LENGTH = 32  # a shorter answer, such as "Yes.", may well have been given to another question
_FEW = 8  # entries; for more, searching for each one's clues costs as much as parsing
_UNESCAPED = re.compile("[A-Za-z0-9 ]+")
# Only the group captures: not the names of members, nor the values that say what something is.
_TEXT = re.compile(
    rb'"(?:type|role|status|object|model|outcome|namespace|caller)": ?"[^"\\]*+"|%b:|(%b)' % ((chunks.JSON_STRING,) * 2)
)


class _Record(NamedTuple):
    """A row of the journal or of the verdicts, without its body."""

    number: int
    kind: str
    owner: Owner
    tags: str
    entries: list[str]

    @property
    def has_turns(self) -> bool:
        return self.kind in _CONVERSATIONS or f'"{TURNS_TAG}"' in self.tags


class _Sign(NamedTuple):
    """What else must hold for a record that has one of an entry's texts to be quoting that entry."""

    part: str
    answer: int
    owner: Owner
    tags: str


def delete_of_entries(connection: Connection, ids: Sequence[str], spared_kind: str | None) -> None:
    """Call this while the entries still exist."""
    _delete(connection, _of_entries(connection, ids, spared_kind))


def delete_answer(connection: Connection, entry: Entry) -> None:
    """Before a correction. Reviews and verdicts keep their questions, and conversations under way go on."""
    records = _of_entries(connection, [entry.version_id], REPLY_KIND)
    _delete(connection, records, partial(verdicts.without_answer, entry.response))


def _of_entries(connection: Connection, ids: Sequence[str], spared_kind: str | None) -> list[_Record]:
    select = f"SELECT DISTINCT namespace, principal FROM entries WHERE id {LISTED}"
    owners = [Owner(*row) for row in connection.execute(select, (json.dumps(ids),))]
    keys, callers, gone, unread = set(map(key_id, ids)), set(map(_caller, owners)), [], []
    for namespace in {owner.namespace for owner in owners}:
        for each in _records(connection, OwnerFilter(namespace, None)):
            if each.kind == spared_kind:
                continue
            if not keys.isdisjoint(each.entries):
                gone.append(each)
            elif (each.has_turns or not each.entries) and _caller(each.owner) in callers:
                unread.append(each)
    return gone + (_quoting(connection, ids, unread) if unread else [])


def delete_of_key(connection: Connection, owners: OwnerFilter, id: str) -> None:
    """For a key that no longer has an entry."""
    records = _records(connection, owners)
    untagged = _read(connection, [each for each in records if not each.entries], lambda texts: id in texts)
    _delete(connection, [each for each in records if id in each.entries] + [each for each, has in untagged if any(has)])


def delete_selected(connection: Connection, owners: OwnerFilter, selectors: Sequence[Selector]) -> None:
    """By tag or model, for the requests whose entries were evicted or never stored."""
    tags = [json.dumps(each.history_tag) for each in selectors]
    _delete(connection, [each for each in _records(connection, owners) if all(tag in each.tags for tag in tags)])


def delete_holding(connection: Connection, owners: OwnerFilter, holds: Callable[[list[str]], object]) -> None:
    _delete(connection, [each for each, has in _read(connection, _records(connection, owners), holds) if any(has)])


def _quoting(connection: Connection, ids: Sequence[str], records: Sequence[_Record]) -> list[_Record]:
    signs, masked, clues = defaultdict(list), set(), set[bytes]()
    has_reviews = any(each.kind not in _CONVERSATIONS for each in records)
    for entry in _entries(connection, ids):
        sign = _Sign("prompt", hash(entry.response.strip()), entry.owner, entry.tags_json)
        # A review cuts long texts, but has the id of the entry that it offered, and a digest of the key that was asked.
        names = (entry.prompt, entry.question, entry.id, digest(entry.key.scope + entry.prompt) if has_reviews else "")
        for text in (texts := set(map(str.strip, names)) - {""}):
            signs[hash(text)].append(sign)
        if len(ids) <= _FEW:
            clues.update(map(_clue, (*texts, entry.response.strip())))
        if len(entry.response) >= _TELLING_LENGTH:
            signs[sign.answer].append(_Sign("answer", *sign[1:]))
        signs.setdefault(sign.answer, [])
        if '"@variables"' in entry.params_json or '"@scope"' in entry.params_json:
            masked.add(entry.owner)

    def quotes(record: _Record, found: set[int]) -> bool:
        # Such a prompt is not stored as it was sent, so without tags there is no telling which record is its own.
        if record.kind in _CONVERSATIONS and not record.entries and record.owner in masked:
            return True
        return any(_proves(sign, record, found) for text in found for sign in signs[text])

    read = _read(connection, records, lambda texts: signs.keys() & map(hash, map(str.strip, texts)), clues)
    return [record for record, found in read if quotes(record, set().union(*found))]


def _clue(text: str) -> bytes:
    """A part of the text that JSON leaves as it is."""
    return max(_UNESCAPED.findall(text[:1000]), key=len, default="").encode()


def _proves(sign: _Sign, record: _Record, found: set[int]) -> bool:
    if record.kind != REPLY_KIND:
        return sign.owner == record.owner and (sign.part == "prompt" or record.has_turns)
    # A conversation belongs to the caller, and has its end user as a tag. Once it is deleted it cannot be continued,
    # so the same question with another answer is not enough.
    shares_tag = any(json.dumps(tag) in record.tags for tag in json.loads(sign.tags))
    of_user = shares_tag and _caller(sign.owner) == _caller(record.owner)
    return (sign.owner == record.owner or of_user) and (sign.answer in found or not record.entries)


def _caller(owner: Owner) -> tuple[str, str]:
    return owner.namespace, owner.principal.partition(":")[0]


def _entries(connection: Connection, ids: Sequence[str]) -> Iterator[Entry]:
    for page in in_pages(ids):
        for row in connection.execute(f"{entries.SELECT} WHERE id {LISTED}", page).fetchall():
            with suppress(UndecryptableError):  # a damaged entry can still be deleted
                yield entries.from_row(row, 0)


def _records(connection: Connection, owners: OwnerFilter) -> list[_Record]:
    condition, arguments = entries.where(owners)
    rows = connection.execute(
        f"""SELECT id, kind, namespace, principal, tags FROM journal WHERE {condition}
            UNION ALL SELECT number, '{_VERDICT}', namespace, principal, tags FROM verdicts WHERE {condition}""",
        arguments * 2,
    )
    return [_Record(number, kind, Owner(*owner), tags, journal.entries_in(tags)) for number, kind, *owner, tags in rows]


def _read(
    connection: Connection, records: Sequence[_Record], look: Callable[[list[str]], T], clues: Collection[bytes] = ()
) -> Iterator[tuple[_Record, list[T]]]:
    """Each record with what `look` makes of the texts in each of its pieces. A chunk that many share is read once.

    Given `clues`, a piece that has none of them counts as having no texts, which saves parsing it.
    """

    @cache
    def look_in(stored: bytes, compressed: bool) -> T:
        strings = []
        with suppress(UndecryptableError):
            piece = stored_text.decode(stored, compressed)
            if not clues or any(clue in piece for clue in clues):
                strings = _TEXT.findall(piece)
        return look(json.loads(b"[%b]" % b",".join(filter(None, strings))))

    for table, key, listed in (("journal", "id", _of(records, False)), ("verdicts", "number", _of(records, True))):
        select = f"SELECT {key}, body FROM {table} WHERE {key} {LISTED_NUMBERS}"
        rows = connection.execute(select, (json.dumps(list(listed)),)).fetchall()
        pieces = chunks.stored(connection, rows)
        for number, body in rows:
            yield listed[number], [look_in(each, not body) for each in ([body] if body else pieces[number])]


def _of(records: Sequence[_Record], are_verdicts: bool) -> dict[int, _Record]:
    return {each.number: each for each in records if (each.kind == _VERDICT) == are_verdicts}


def _delete(
    connection: Connection, records: Sequence[_Record], change: Callable[[bytes], bytes] = verdicts.without_text
) -> None:
    if records:
        reviews = [each.number for each in records if each.kind not in (*_CONVERSATIONS, _VERDICT)]
        journal.delete_numbered(connection, [each.number for each in records if each.kind in _CONVERSATIONS])
        journal.rewrite(connection, reviews, change)
        verdicts.drop_text(connection, list(_of(records, True)), change)
