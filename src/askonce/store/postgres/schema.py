"""The schema, as numbered migrations. A released step is never edited: add another.

The tables are those of the SQLite schema, whose comments say what each is for.
"""

_VERSION_1 = """
CREATE TABLE state (
    secret bytea NOT NULL, entries bigint NOT NULL, bytes bigint NOT NULL, priority_floor float8 NOT NULL
);
INSERT INTO state VALUES (sha256(CAST(gen_random_uuid()::text || gen_random_uuid()::text AS bytea)), 0, 0, 0);

CREATE TABLE entries (
    revision bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    namespace text NOT NULL,
    principal text NOT NULL,
    model text NOT NULL,
    created_at float8 NOT NULL,
    ttl float8,
    stale_window float8 NOT NULL,
    expires_at float8 NOT NULL,
    watched smallint NOT NULL,
    exact_only smallint NOT NULL,
    searchable smallint NOT NULL,
    digest text NOT NULL,
    size bigint NOT NULL,
    tokens bigint NOT NULL,
    tokens_estimated smallint NOT NULL,
    hits bigint NOT NULL,
    accessed_at float8 NOT NULL,
    worth float8 NOT NULL,
    priority float8 NOT NULL
);
CREATE INDEX ON entries (namespace, principal);
CREATE INDEX ON entries (expires_at);
CREATE INDEX ON entries (priority, revision);

CREATE TABLE texts (
    revision bigint PRIMARY KEY,
    params text NOT NULL,
    tags text NOT NULL,
    prompt bytea NOT NULL,
    response bytea NOT NULL,
    wire bytea,
    bill text
);
CREATE TABLE words (revision bigint PRIMARY KEY, hashes integer[] NOT NULL);
CREATE INDEX ON words USING gin (hashes);

CREATE TABLE tags (revision bigint, tag text, PRIMARY KEY (revision, tag));
CREATE INDEX ON tags (tag);

CREATE TABLE lineage (child text, parent text, parent_digest text NOT NULL, PRIMARY KEY (child, parent));
CREATE INDEX ON lineage (parent);
CREATE TABLE sources (id text PRIMARY KEY, fingerprints text NOT NULL);
CREATE TABLE links (a bigint, b bigint, weight float8 NOT NULL, PRIMARY KEY (a, b));

CREATE TABLE spaces (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text NOT NULL UNIQUE, through bigint NOT NULL
);
-- Each space gets an HNSW index of its own with its first vector, when its dimensions are known.
CREATE TABLE vectors (
    space bigint NOT NULL,
    revision bigint NOT NULL,
    grouping text NOT NULL,
    namespace text NOT NULL,
    principal text NOT NULL,
    vector halfvec NOT NULL
);
CREATE INDEX ON vectors (revision, space);
CREATE INDEX ON vectors (grouping, space);
CREATE INDEX ON vectors (namespace, principal, space);

CREATE TABLE invalidations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace text, principal text, kind text NOT NULL, value text NOT NULL
);
CREATE TABLE rejections (
    prompt text, id text, response text, namespace text NOT NULL, principal text NOT NULL,
    PRIMARY KEY (prompt, id, response)
);
CREATE TABLE lessons (namespace text, topic text, content text NOT NULL, PRIMARY KEY (namespace, topic));

CREATE TABLE journal (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    namespace text NOT NULL,
    principal text NOT NULL,
    at float8 NOT NULL,
    tags text NOT NULL,
    size bigint NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX ON journal (kind, id);
CREATE INDEX ON journal (at);
CREATE TABLE erasures (at float8 NOT NULL, namespace text, principal text, tag text);
CREATE TABLE timeline (
    hour bigint, namespace text, principal text, name text, value bigint NOT NULL,
    PRIMARY KEY (hour, namespace, principal, name)
);
CREATE TABLE counters (
    namespace text, principal text, name text, value bigint NOT NULL, PRIMARY KEY (namespace, principal, name)
);

-- What SQLite has built in, or is given by the program.
CREATE FUNCTION each_of(list text) RETURNS TABLE (value text) LANGUAGE sql IMMUTABLE ROWS 2
    AS 'SELECT json_array_elements_text(list::json)';
CREATE FUNCTION digest_of(response bytea) RETURNS text LANGUAGE sql IMMUTABLE
    AS $$SELECT left(encode(sha256(response), 'hex'), 32)$$;
"""

_VERSION_2 = """
CREATE TABLE versions (id text PRIMARY KEY, key_id text NOT NULL);
CREATE INDEX ON versions (key_id);

CREATE TABLE snapshots (digest text PRIMARY KEY, revision bigint NOT NULL, size bigint NOT NULL, body bytea NOT NULL);
CREATE INDEX ON snapshots (revision, size);
CREATE TABLE snapshot_uses (revision bigint, digest text, PRIMARY KEY (revision, digest));
CREATE INDEX ON snapshot_uses (digest);

CREATE TABLE withdrawals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace text, principal text, kind text NOT NULL, value text NOT NULL, at float8 NOT NULL
);
CREATE INDEX ON withdrawals USING hash (value);

ALTER TABLE texts ADD COLUMN context bytea NOT NULL DEFAULT '',
    ALTER params TYPE bytea USING convert_to(params, 'UTF8');
ALTER TABLE lessons ALTER content TYPE bytea USING convert_to(content, 'UTF8');
ALTER TABLE state ADD COLUMN key_id text NOT NULL DEFAULT '', ADD COLUMN needs_rewrite smallint NOT NULL DEFAULT 0;

CREATE TABLE verdicts (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    namespace text NOT NULL,
    principal text NOT NULL,
    at float8 NOT NULL,
    tags text NOT NULL,
    same smallint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE verdict_marks (subject text, target text, verdict text, PRIMARY KEY (subject, target, verdict));
CREATE INDEX ON verdict_marks (verdict);

CREATE TABLE prompts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest text NOT NULL UNIQUE,
    namespace text NOT NULL,
    principal text NOT NULL,
    size bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE entries ADD COLUMN shared_prompt bigint;
CREATE INDEX ON entries (shared_prompt) WHERE shared_prompt IS NOT NULL;

CREATE TABLE chunks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest text NOT NULL UNIQUE,
    kind text NOT NULL,
    size bigint NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX ON chunks (kind, size);
CREATE TABLE chunk_uses (record bigint, place bigint, chunk bigint NOT NULL, PRIMARY KEY (record, place));
CREATE INDEX ON chunk_uses (chunk);

CREATE TABLE namespace_totals (namespace text PRIMARY KEY, entries bigint NOT NULL, bytes bigint NOT NULL);
CREATE INDEX ON entries (namespace, expires_at);
CREATE INDEX ON entries (namespace, priority, revision);

-- Text search's stemmer without its parser and stop words, which would lose identifiers such as `is_a`.
CREATE TEXT SEARCH DICTIONARY stemmer (TEMPLATE = snowball, LANGUAGE = english);
CREATE FUNCTION stems_of(words text) RETURNS text[] LANGUAGE sql IMMUTABLE
    AS $$SELECT ARRAY(SELECT (ts_lexize('askonce.stemmer', word))[1] FROM unnest(string_to_array(words, ' ')) word)$$;
DROP TABLE words;
CREATE TABLE words (revision bigint PRIMARY KEY, stems text[] COLLATE "C" NOT NULL);
CREATE INDEX ON words USING gin (stems);
"""

_VERSION_3 = """
CREATE TABLE agreements (revision bigint PRIMARY KEY, group_number bigint NOT NULL, strikes bigint NOT NULL);
CREATE INDEX ON agreements (group_number);
"""

MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3)
VERSION = len(MIGRATIONS)
