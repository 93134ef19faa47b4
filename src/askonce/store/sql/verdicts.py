"""People's verdicts on reviews, the marks by which lookups find them, and the answers that were rejected."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from askonce.core.entry import Entry
from askonce.core.keys import Key, Owner, OwnerFilter
from askonce.core.text import digest
from askonce.store.cipher import MARK
from askonce.store.records import Mark, Rejection, ReviewVerdict
from askonce.store.sql import entries, journal, stored_text, withdrawals
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection, placeholders

_NO_TEXT = {
    "stored": "",
    "asked": "",
    "turns": [],
    "stored_turns": [],
    "truncated": False,
    "answer": "",
    "answer_length": 0,
    "fresh_answer": None,
    "fresh_answer_length": 0,
    "reason": "its text was deleted with the entry",
}


def add(connection: Connection, verdict: ReviewVerdict) -> None:
    """It replaces the earlier one on its review. It comes without text if its entry has been deleted since."""
    delete(connection, [verdict.id])
    tags, body = json.dumps(verdict.tags), verdict.body
    deleted = withdrawals.deleted_at(connection, [json.loads(body)["entry_id"], *journal.entries_in(tags)])
    if any(at > verdict.at for at in deleted.values()):
        body = without_text(body)
    connection.execute(
        "INSERT INTO verdicts (id, namespace, principal, at, tags, same, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (verdict.id, *verdict.owner, verdict.at, tags, verdict.same, stored_text.encode(body)),
    )
    connection.insert_many("verdict_marks", [(*pair, verdict.id) for pair in set(map(tuple, verdict.marks))])


def merge(connection: Connection, verdict: ReviewVerdict) -> None:
    """For an import, which leaves a later verdict alone, and brings back nothing of an end user who was erased."""
    selectors = withdrawals.selectors_of(Key(verdict.id, verdict.owner, "", "", ""), "", verdict.tags)
    if withdrawals.cover(withdrawals.find(connection, selectors), selectors, verdict.owner, verdict.at):
        return
    if not connection.execute("SELECT 1 FROM verdicts WHERE id = ? AND at >= ?", (verdict.id, verdict.at)).fetchone():
        add(connection, verdict)


def add_unless_erased(connection: Connection, given: Sequence[ReviewVerdict]) -> None:
    """Each lasts until it is replaced, deleted, erased or cleared."""
    for each in given:
        rows = connection.execute("SELECT namespace, principal, tag FROM erasures WHERE at > ?", (each.at,)).fetchall()
        if not any(OwnerFilter(*owners).covers(each.owner) and tag in (None, *each.tags) for *owners, tag in rows):
            add(connection, each)


def delete(connection: Connection, ids: Sequence[str]) -> None:
    connection.execute(f"DELETE FROM verdict_marks WHERE verdict {LISTED}", (json.dumps(ids),))
    connection.execute(f"DELETE FROM verdicts WHERE id {LISTED}", (json.dumps(ids),))


def drop_text(connection: Connection, numbers: Sequence[int], change: Callable[[bytes], bytes]) -> None:
    """Their marks are digests, and so they keep their effect."""
    select = f"SELECT body, number FROM verdicts WHERE number {LISTED_NUMBERS}"
    rows = connection.execute(select, (json.dumps(numbers),)).fetchall()
    changed = [(change(body), number) for body, number in rows if not body.startswith(MARK)]
    connection.executemany("UPDATE verdicts SET body = ? WHERE number = ?", changed)


def without_text(body: bytes) -> bytes:
    """What is left of a review is enough to file a verdict under."""
    review = json.loads(body)
    answer = review.get("answer_digest") or digest(review["answer"])  # version 1 kept none
    return json.dumps(review | _NO_TEXT | {"answer_digest": answer}).encode()


def without_answer(old: str, body: bytes) -> bytes:
    review = json.loads(body)
    review["answer_digest"] = review.get("answer_digest") or digest(review["answer"])
    for name in ("answer", "fresh_answer"):
        if review.get(name) and old.startswith(review[name]):  # it may have been cut
            review |= {name: "", f"{name}_length": 0}
    review["turns"] = [[role, "" if text.strip() == old.strip() else text] for role, text in review.get("turns", ())]
    return json.dumps(review).encode()


def erase(connection: Connection, owners: OwnerFilter, tag: str = "") -> None:
    condition, arguments = entries.where(owners)
    rows = connection.execute(f"SELECT id FROM verdicts WHERE {condition} AND tags LIKE ?", [*arguments, f"%{tag}%"])
    delete(connection, [id for (id,) in rows.fetchall()])


def read(connection: Connection, owners: OwnerFilter, with_marks: bool = False) -> list[ReviewVerdict]:
    """Oldest first."""
    found, (condition, arguments) = [], entries.where(owners)
    select = f"SELECT id, at, tags, same, body, namespace, principal FROM verdicts WHERE {condition} ORDER BY number"
    for id, at, tags, same, body, *owner in connection.execute(select, arguments).fetchall():
        its_marks = "SELECT subject, target FROM verdict_marks WHERE verdict = ?"
        pairs = tuple(sorted(connection.execute(its_marks, (id,)))) if with_marks else ()
        body = stored_text.decode(body)
        found.append(ReviewVerdict(id, Owner(*owner), at, tuple(json.loads(tags)), same == 1, pairs, body))
    return found


def marks(connection: Connection, subjects: Sequence[str]) -> list[Mark]:
    """The latest verdict's first."""
    rows = connection.execute(
        f"""SELECT id, target, same FROM verdict_marks JOIN verdicts ON id = verdict
            WHERE subject IN ({placeholders(len(subjects))}) ORDER BY number DESC""",
        subjects,
    )
    return [Mark(id, target, same == 1) for id, target, same in rows]


def reject(connection: Connection, prompts: Sequence[str], entry: Entry, *names: str) -> None:
    """Record, until `clear`, that the entry's answer is wrong for the prompts with these digests."""
    answers = (digest(entry.response), *names)
    add_rejections(connection, (Rejection(each, entry.id, name, entry.owner) for each in prompts for name in answers))


def add_rejections(connection: Connection, rejections: Iterable[Rejection]) -> None:
    rows = [(*each[:3], *each.owner) for each in rejections]
    connection.executemany("INSERT INTO rejections VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


def is_rejected(connection: Connection, prompts: Sequence[str], entry: Entry, *names: str) -> bool:
    """Whether the entry, or any with the same answer or one of its `names`, was rejected for one of the prompts."""
    select = f"SELECT id, response FROM rejections WHERE prompt IN ({placeholders(len(prompts))})"
    rows = connection.execute(select, prompts).fetchall()
    return any(id == entry.id or response in (digest(entry.response), *names) for id, response in rows)


@cache
def contested(names: int) -> str:
    """It takes an entry's id, and then the names twice."""
    listed = placeholders(names)
    return f"""SELECT EXISTS (SELECT 1 FROM agreements JOIN entries USING (revision) WHERE id = ? AND strikes > 0)
        OR EXISTS (SELECT 1 FROM rejections WHERE prompt IN ({listed}))
        OR EXISTS (SELECT 1 FROM verdict_marks WHERE subject IN ({listed}))"""
