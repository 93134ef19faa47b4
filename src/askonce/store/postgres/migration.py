"""Bringing a database's `askonce` schema up to date, however many nodes start at once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from psycopg import sql

from askonce.core.errors import StoreError
from askonce.store.cipher import Cipher
from askonce.store.postgres import schema
from askonce.store.postgres.connection import Connection, Session
from askonce.store.sql import encryption
from askonce.store.sql.migration import convert_rows

log = logging.getLogger("askonce")

WRITE_LOCK = 0x41534B31  # "ASK1"
_REWRITE_WAIT_SECONDS = 2
_OLDEST_PGVECTOR = (0, 8)  # for index scans that go on until a filter is satisfied
_PGVECTOR = """SELECT extversion, nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
               WHERE extname = 'vector'"""


def migrate(session: Session, location: str, read_only: bool, cipher: Cipher) -> Cipher:
    """Returns the cipher to use: a recording is read under the key that it has, and is not converted."""
    try:
        _migrate(session, location, read_only, cipher)
        session.execute("SET search_path = askonce")
        [(key_id,)] = session.execute(encryption.KEY_ID).fetchall()
        present = encryption.cipher_for(key_id, cipher, location)
        if read_only:
            return present
        if key_id != cipher.key_id:
            with _alone(session):
                encryption.convert(Connection(session, cipher), location)
        _rewrite_if_converted(session, location)
        return cipher
    except psycopg.errors.InsufficientPrivilege as error:
        role = sql.Identifier(session.info.user).as_string()
        raise StoreError(
            f"{location}: {error.diag.message_primary}. The role must own the askonce schema. As a superuser, run "
            f"this in that database: CREATE SCHEMA askonce AUTHORIZATION {role}; or, if the schema is there already, "
            f"connect as its owner or run: GRANT <its owner> TO {role};"
        ) from None


def _migrate(session: Session, location: str, read_only: bool, cipher: Cipher) -> None:
    _require_utf8(session, location, version := _version(session, location))
    if version == schema.VERSION:
        return
    if read_only and not version:  # an earlier version's recording is brought up to date, which changes no answer
        raise StoreError(f"there is no store in {location} to replay; make one with --mode record")
    with _alone(session):
        version = _version(session, location)  # asked again under the lock: another node may have been first
        home = _require_pgvector(session, location)
        # IF NOT EXISTS would demand the right to create schemas even of a role that was given this one.
        if not session.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'askonce'").fetchone():
            session.execute("CREATE SCHEMA askonce")
        session.execute(sql.SQL("SET LOCAL search_path = askonce, {}").format(sql.Identifier(home)))
        for script in schema.MIGRATIONS[version:]:
            session.execute(script)
        [(key_id,)] = session.execute(encryption.KEY_ID).fetchall()
        convert_rows(Connection(session, encryption.cipher_for(key_id, cipher, location)), version)
        session.execute("CREATE TABLE IF NOT EXISTS format (version integer NOT NULL); DELETE FROM format")
        session.execute("INSERT INTO format VALUES (%s)", (schema.VERSION,))


@contextmanager
def _alone(session: Session) -> Iterator[None]:
    """A transaction that may take long, and sees what was committed while it waited for the lock."""
    session.reply_timeout = None
    with session.transaction():
        session.execute(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({WRITE_LOCK})")
        yield


def _rewrite_if_converted(session: Session, location: str) -> None:
    """Dead rows still hold the values from before a conversion, and so do the planner's statistics."""
    if session.execute(encryption.NEEDS_REWRITE).fetchone():
        session.reply_timeout = None
        tables = ", ".join([*encryption.ENCRYPTED, "words", "counters", "timeline"])
        try:
            session.execute(f"SET lock_timeout = '{_REWRITE_WAIT_SECONDS}s'")
            session.execute(f"VACUUM (FULL, ANALYZE) {tables}")
            session.execute(encryption.REWRITTEN)
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected, psycopg.errors.DiskFull) as error:
            encryption.warn_not_rewritten(location, error.diag.message_primary)


def _version(session: Session, location: str) -> int:
    if not session.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'askonce' AND tablename = 'format'").fetchone():
        return 0
    [(version,)] = session.execute("SELECT version FROM askonce.format").fetchall()
    if version > schema.VERSION:
        raise StoreError(
            f"{location} was written by a newer askonce (format {version}; this one reads up to {schema.VERSION}) "
            "and was left untouched. Upgrade askonce to open it."
        )
    return int(version)


def _require_utf8(session: Session, location: str, version: int) -> None:
    """A store that is there already still opens, so that it can be exported."""
    if (encoding := session.info.parameter_status("server_encoding")) != "UTF8":
        problem = (
            f"{location} has the encoding {encoding}, and askonce needs UTF8 to hold text in any language. "
            "Use a database that is made like this: CREATE DATABASE askonce ENCODING 'UTF8' TEMPLATE template0;"
        )
        if not version:
            raise StoreError(problem)
        log.warning("askonce: %s", problem)


def _require_pgvector(session: Session, location: str) -> str:
    """The schema that holds the extension."""
    # Azure refuses CREATE EXTENSION to an ordinary role, even with IF NOT EXISTS.
    if not session.execute(_PGVECTOR).fetchone():
        try:
            session.execute("CREATE EXTENSION vector")
        except psycopg.Error as error:
            if session.closed:
                raise
            raise StoreError(
                f"{location} lacks the pgvector extension ({error.diag.message_primary}). Install pgvector 0.8 or "
                "later on the server, then run this in that database as a superuser: CREATE EXTENSION vector;"
            ) from None
    [(version, home)] = session.execute(_PGVECTOR).fetchall()
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PGVECTOR:
        raise StoreError(
            f"{location} has pgvector {version}. Install 0.8 or later, then run: ALTER EXTENSION vector UPDATE;"
        )
    return str(home)
