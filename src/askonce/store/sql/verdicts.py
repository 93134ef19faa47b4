"""People's verdicts on reviews, and the marks by which lookups find them."""

import json
from collections.abc import Iterator, Sequence
from functools import cache

from askonce.core.keys import Key, Owner, OwnerFilter
from askonce.core.text import digest
from askonce.store.cipher import MARK
from askonce.store.records import Mark, ReviewVerdict
from askonce.store.sql import entries, journal, stored_text, withdrawals
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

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
_CUT_IN_VERSION_1 = 4000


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
    connection.executemany(
        "INSERT INTO verdict_marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        [(*pair, verdict.id) for pair in verdict.marks],
    )


def merge(connection: Connection, verdict: ReviewVerdict) -> None:
    """For an import, which leaves a later verdict alone, and brings back nothing of an end user who was erased."""
    selectors = withdrawals.selectors_of(Key(verdict.id, verdict.owner, "", "", ""), "", verdict.tags)
    if withdrawals.cover(withdrawals.find(connection, selectors), selectors, verdict.owner, verdict.at):
        return
    if not connection.execute("SELECT 1 FROM verdicts WHERE id = ? AND at >= ?", (verdict.id, verdict.at)).fetchone():
        add(connection, verdict)


def erased_since(connection: Connection, verdict: ReviewVerdict) -> bool:
    rows = connection.execute("SELECT namespace, principal, tag FROM erasures WHERE at > ?", (verdict.at,))
    return any(OwnerFilter(*owners).covers(verdict.owner) and tag in (None, *verdict.tags) for *owners, tag in rows)


def delete(connection: Connection, ids: Sequence[str]) -> None:
    connection.execute(f"DELETE FROM verdict_marks WHERE verdict {LISTED}", (json.dumps(ids),))
    connection.execute(f"DELETE FROM verdicts WHERE id {LISTED}", (json.dumps(ids),))


def drop_text(connection: Connection, numbers: Sequence[int]) -> None:
    """Their marks are digests, and so they keep their effect."""
    rows = connection.execute(
        f"SELECT body, number FROM verdicts WHERE number {LISTED_NUMBERS}", (json.dumps(numbers),)
    )
    changed = [(without_text(body), number) for body, number in rows.fetchall() if not body.startswith(MARK)]
    connection.executemany("UPDATE verdicts SET body = ? WHERE number = ?", changed)


def without_text(body: bytes) -> bytes:
    """What is left of a review is enough to file a verdict under."""
    review = json.loads(body)
    answer = review.get("answer_digest") or digest(review["answer"])  # version 1 kept none
    return json.dumps(review | _NO_TEXT | {"answer_digest": answer}).encode()


def erase(connection: Connection, owners: OwnerFilter, tag: str = "") -> None:
    condition, arguments = entries.where(owners)
    rows = connection.execute(f"SELECT id FROM verdicts WHERE {condition} AND tags LIKE ?", [*arguments, f"%{tag}%"])
    delete(connection, [id for (id,) in rows.fetchall()])


def read(connection: Connection, owners: OwnerFilter, with_marks: bool) -> Iterator[ReviewVerdict]:
    """Oldest first."""
    condition, arguments = entries.where(owners)
    rows = connection.execute(
        f"SELECT id, namespace, principal, at, tags, same, body FROM verdicts WHERE {condition} ORDER BY number",
        arguments,
    )
    for id, namespace, principal, at, tags, same, body in rows.fetchall():
        select = "SELECT subject, target FROM verdict_marks WHERE verdict = ?"
        pairs = tuple(sorted(connection.execute(select, (id,)))) if with_marks else ()
        owner = Owner(namespace, principal)
        yield ReviewVerdict(id, owner, at, tuple(json.loads(tags)), same == 1, pairs, stored_text.decode(body))


def marks(connection: Connection, subjects: Sequence[str]) -> list[Mark]:
    rows = connection.execute(
        f"""SELECT id, target, same FROM verdict_marks JOIN verdicts ON id = verdict
            WHERE subject IN ({", ".join("?" * len(subjects))}) ORDER BY number DESC""",
        subjects,
    )
    return [Mark(id, target, same == 1) for id, target, same in rows]


@cache
def contested(names: int) -> str:
    """It takes an entry's id, and then the names twice."""
    listed = ", ".join("?" * names)
    return f"""SELECT EXISTS (SELECT 1 FROM agreements JOIN entries USING (revision) WHERE id = ? AND strikes > 0)
        OR EXISTS (SELECT 1 FROM rejections WHERE prompt IN ({listed}))
        OR EXISTS (SELECT 1 FROM verdict_marks WHERE subject IN ({listed}))"""


def move_from_journal(connection: Connection) -> None:
    """Version 1 kept verdicts in the journal, and filed those that said "wrong" as rejections too."""
    select = "SELECT namespace, principal, at, tags, body FROM journal WHERE kind {} ORDER BY id"
    reviewed = connection.execute(select.format("IN ('hit', 'refused', 'disagreed')")).fetchall()
    reviews = {fields["id"]: fields for fields in (json.loads(bytes(row[-1])) for row in reviewed)}
    for namespace, principal, at, tags, body in connection.execute(select.format("= 'verdict'")).fetchall():
        said = json.loads(bytes(body))
        review = reviews.get(said["id"]) or {
            **{"id": said["id"], "at": at, "outcome": "hit", "namespace": namespace, "entry_id": ""},
            **{"stored": said["a"], "asked": said["b"], "truncated": not said["is_pair"], "answer": ""},
            **{"fresh_answer": None, "similarity": None, "reason": "", "prompt_digests": []},
        }
        prompts, pairs = review["prompt_digests"], []
        if not said["same"]:
            rejected = f"FROM rejections WHERE id = ? AND prompt {LISTED}"
            arguments = (review["entry_id"], json.dumps(prompts))
            for prompt, id, response in connection.execute(f"SELECT prompt, id, response {rejected}", arguments):
                pairs += [(prompt, id), (prompt, response)]
            connection.execute(f"DELETE {rejected}", arguments)
        elif len(review["answer"]) < _CUT_IN_VERSION_1:
            pairs = [(prompt, digest(review["answer"])) for prompt in prompts]
        owner, packed = Owner(namespace, principal), json.dumps(review).encode()
        add(connection, ReviewVerdict(said["id"], owner, at, json.loads(tags), said["same"], tuple(pairs), packed))
    connection.execute("DELETE FROM journal WHERE kind = 'verdict'")
