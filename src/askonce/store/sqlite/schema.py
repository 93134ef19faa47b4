"""The schema, as numbered migrations. A released step is never edited: add another."""

APPLICATION_ID = 0x41534B31  # "ASK1"

_VERSION_1 = """
CREATE TABLE state (
    store_id TEXT NOT NULL,
    secret BLOB NOT NULL,
    entries INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    priority_floor REAL NOT NULL
);
INSERT INTO state VALUES (lower(hex(randomblob(16))), randomblob(32), 0, 0, 0);

-- Narrow, so that counting a hit rewrites no text. Setting a key again makes a new revision.
CREATE TABLE entries (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    namespace TEXT NOT NULL,
    principal TEXT NOT NULL,
    model TEXT NOT NULL,
    created_at REAL NOT NULL,
    ttl REAL,
    stale_window REAL NOT NULL,
    expires_at REAL NOT NULL,
    watched INTEGER NOT NULL,
    exact_only INTEGER NOT NULL,
    searchable INTEGER NOT NULL,
    digest TEXT NOT NULL,
    size INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    tokens_estimated INTEGER NOT NULL,
    hits INTEGER NOT NULL,
    accessed_at REAL NOT NULL,
    worth REAL NOT NULL,
    priority REAL NOT NULL
);
CREATE INDEX entries_by_owner ON entries (namespace, principal);
CREATE INDEX entries_by_expiry ON entries (expires_at);
CREATE INDEX entries_by_priority ON entries (priority);

-- Blobs, because TEXT cannot hold lone surrogates.
CREATE TABLE texts (
    revision INTEGER PRIMARY KEY,
    params TEXT NOT NULL,
    tags TEXT NOT NULL,
    prompt BLOB NOT NULL,
    response BLOB NOT NULL,
    wire BLOB,
    bill TEXT
);
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize="unicode61 tokenchars '_'");

CREATE TABLE tags (revision INTEGER, tag TEXT, PRIMARY KEY (revision, tag)) WITHOUT ROWID;
CREATE INDEX tags_by_name ON tags (tag);

-- Lineage and sources go by id, and outlive an entry for as long as it has descendants.
CREATE TABLE lineage (
    child TEXT,
    parent TEXT,
    parent_digest TEXT NOT NULL,
    PRIMARY KEY (child, parent)
) WITHOUT ROWID;
CREATE INDEX lineage_by_parent ON lineage (parent);
CREATE TABLE sources (id TEXT PRIMARY KEY, fingerprints TEXT NOT NULL);

-- One row each way.
CREATE TABLE links (a INTEGER, b INTEGER, weight REAL NOT NULL, PRIMARY KEY (a, b)) WITHOUT ROWID;

-- Every revision up to `through` has been offered to the space.
CREATE TABLE spaces (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, through INTEGER NOT NULL);
CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    space INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    grouping TEXT NOT NULL,
    vector BLOB NOT NULL
);
CREATE INDEX vectors_by_entry ON vectors (space, revision);

-- The latest invalidations, for computations that were under way. NULL owners stand for any.
CREATE TABLE invalidations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT,
    principal TEXT,
    kind TEXT NOT NULL,
    value TEXT NOT NULL
);

-- Answers reported as wrong for a prompt. All are digests, and they outlive the entry.
CREATE TABLE rejections (
    prompt TEXT,
    id TEXT,
    response TEXT,
    namespace TEXT NOT NULL,
    principal TEXT NOT NULL,
    PRIMARY KEY (prompt, id, response)
) WITHOUT ROWID;

CREATE TABLE lessons (namespace TEXT, topic TEXT, content TEXT NOT NULL, PRIMARY KEY (namespace, topic));

CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    namespace TEXT NOT NULL,
    principal TEXT NOT NULL,
    at REAL NOT NULL,
    tags TEXT NOT NULL,
    size INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX journal_by_kind ON journal (kind, id, size);
CREATE INDEX journal_by_age ON journal (at);

-- When the journal was last cleared, or an end user erased. NULL stands for any.
CREATE TABLE erasures (at REAL NOT NULL, namespace TEXT, principal TEXT, tag TEXT);

CREATE TABLE timeline (
    hour INTEGER,
    namespace TEXT,
    principal TEXT,
    name TEXT,
    value INTEGER NOT NULL,
    PRIMARY KEY (hour, namespace, principal, name)
) WITHOUT ROWID;

CREATE TABLE counters (
    namespace TEXT,
    principal TEXT,
    name TEXT,
    value INTEGER NOT NULL,
    PRIMARY KEY (namespace, principal, name)
) WITHOUT ROWID;
"""

_VERSION_2 = """
-- The key of each entry or tombstone that is stored under the id of a version.
CREATE TABLE versions (id TEXT PRIMARY KEY, key_id TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX versions_by_key ON versions (key_id);

-- Sources as they were, compressed. The revision is that of the first entry to use one.
CREATE TABLE snapshots (digest TEXT PRIMARY KEY, revision INTEGER NOT NULL, size INTEGER NOT NULL, body BLOB NOT NULL);
CREATE INDEX snapshots_by_age ON snapshots (revision, size);
CREATE TABLE snapshot_uses (revision INTEGER, digest TEXT, PRIMARY KEY (revision, digest)) WITHOUT ROWID;
CREATE INDEX snapshot_uses_by_digest ON snapshot_uses (digest);

-- What was invalidated or corrected, for imports. NULL owners stand for any.
CREATE TABLE withdrawals (
    id INTEGER PRIMARY KEY,
    namespace TEXT,
    principal TEXT,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    at REAL NOT NULL
);
CREATE INDEX withdrawals_by_value ON withdrawals (value);

-- Whatever may hold users' text is a blob, since those are what an encrypted store encrypts.
ALTER TABLE texts ADD COLUMN context BLOB NOT NULL DEFAULT x'';
UPDATE texts SET params = CAST(params AS BLOB);
UPDATE lessons SET content = CAST(content AS BLOB);
ALTER TABLE state ADD COLUMN key_id TEXT NOT NULL DEFAULT '';
-- The key has changed, and the files may still hold the former values.
ALTER TABLE state ADD COLUMN needs_rewrite INTEGER NOT NULL DEFAULT 0;

-- A person's verdict on a review, which is its body. Unlike the journal, it has no time limit.
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    namespace TEXT NOT NULL,
    principal TEXT NOT NULL,
    at REAL NOT NULL,
    tags TEXT NOT NULL,
    same INTEGER NOT NULL,
    body BLOB NOT NULL
);
-- What a verdict applies to, as digests: a prompt, and the answer, entry or question that was judged for it.
CREATE TABLE verdict_marks (
    subject TEXT,
    target TEXT,
    verdict TEXT,
    PRIMARY KEY (subject, target, verdict)
) WITHOUT ROWID;
CREATE INDEX verdict_marks_by_verdict ON verdict_marks (verdict);

-- A long prompt, once for all its owner's entries. Theirs is then empty in `texts`, and not in their size.
CREATE TABLE prompts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    namespace TEXT NOT NULL,
    principal TEXT NOT NULL,
    size INTEGER NOT NULL,
    body BLOB NOT NULL
);
ALTER TABLE entries ADD COLUMN shared_prompt INTEGER;
CREATE INDEX entries_by_prompt ON entries (shared_prompt) WHERE shared_prompt IS NOT NULL;

-- The bodies of long journal records, in compressed pieces.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    size INTEGER NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX chunks_by_kind ON chunks (kind, size);
CREATE TABLE chunk_uses (
    record INTEGER,
    place INTEGER,
    chunk INTEGER NOT NULL,
    PRIMARY KEY (record, place)
) WITHOUT ROWID;
CREATE INDEX chunk_uses_by_chunk ON chunk_uses (chunk);

-- What `state` counts, for each namespace. One that is over its limit evicts its own entries.
CREATE TABLE namespace_totals (
    namespace TEXT PRIMARY KEY,
    entries INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX entries_by_namespace_and_expiry ON entries (namespace, expires_at);
CREATE INDEX entries_by_namespace_and_priority ON entries (namespace, priority);

DROP TABLE words;
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize="porter unicode61 tokenchars '_'");
"""

_VERSION_3 = """
-- Entries whose answers agree share a number. Its strikes count the newer answers in a row that did not.
CREATE TABLE agreements (
    joined INTEGER PRIMARY KEY AUTOINCREMENT,
    revision INTEGER NOT NULL UNIQUE,
    group_number INTEGER NOT NULL,
    strikes INTEGER NOT NULL
);
CREATE INDEX agreements_by_group ON agreements (group_number);
"""

MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
VERSION = len(MIGRATIONS)
