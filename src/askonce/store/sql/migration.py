"""The part of a migration that takes Python. It runs on both databases, after their statements, in one transaction."""

import json

from askonce.core.keys import Owner
from askonce.core.text import digest
from askonce.core.words import UNSPACED_RUN
from askonce.store.records import ReviewVerdict
from askonce.store.sql import running_totals, verdicts, word_index
from askonce.store.sql.dialect import LISTED, Connection

_CUT_IN_VERSION_1 = 4000


def convert_rows(connection: Connection, former_version: int) -> None:
    if former_version == 1:
        word_index.rebuild(connection)  # version 2 splits identifiers and stems words
        _move_verdicts(connection)
        running_totals.recount_namespaces(connection)
    elif former_version == 2 and any(
        UNSPACED_RUN.search(text) for page in word_index.pages(connection) for _, text in page
    ):
        word_index.rebuild(connection)  # version 3 takes such a run apart


def _move_verdicts(connection: Connection) -> None:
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
        verdict = ReviewVerdict(said["id"], owner, at, json.loads(tags), said["same"], tuple(pairs), packed)
        verdicts.add(connection, verdict)
    connection.execute("DELETE FROM journal WHERE kind = 'verdict'")
