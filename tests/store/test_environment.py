"""Databases and folders as users have them: managed servers, other encodings, an old SQLite, a network folder."""

import secrets
import sqlite3
from contextlib import closing

import pytest

from askonce import StoreError
from tests.gateway.support import until
from tests.store.helpers import assert_clean, by_meaning, fill, open_words, question, run_postgres

OTHER_SESSIONS = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"


def test_an_extension_that_is_there_is_not_created_again(postgres_url):
    run_postgres(
        postgres_url,
        """CREATE EXTENSION vector SCHEMA public;
           CREATE FUNCTION public.refuse() RETURNS event_trigger LANGUAGE plpgsql
               AS $$BEGIN RAISE insufficient_privilege USING MESSAGE = 'only administrators may'; END$$;
           CREATE EVENT TRIGGER managed ON ddl_command_start WHEN TAG IN ('CREATE EXTENSION')
               EXECUTE FUNCTION public.refuse()""",
    )
    with open_words(postgres_url) as cache:
        fill(cache, 1)
        assert by_meaning(cache, 0) == "answer 0"
    run_postgres(postgres_url, "DROP SCHEMA askonce CASCADE; DROP EXTENSION vector")
    with pytest.raises(StoreError, match=r"only administrators may.*CREATE EXTENSION vector;"):
        open_words(postgres_url)


@pytest.mark.parametrize("closer", ["administrator", "timeout"])
def test_a_connection_closed_while_idle_is_no_outage(postgres_url, caplog, closer):
    url = postgres_url + "?options=-cidle_session_timeout%3D200" * (closer == "timeout")
    with open_words(url) as cache:
        fill(cache, 1)
        for use in (
            lambda: cache.get("m", question(0)),
            lambda: cache.set("m", question(1), "answer 1"),
            lambda: cache.stats().entries == 2,
            lambda: cache.invalidate(model="m"),
        ):
            if closer == "administrator":
                run_postgres(
                    postgres_url, f"SELECT pg_terminate_backend(pid, 5000) {OTHER_SESSIONS} AND state = 'idle'"
                )
            else:
                until(lambda: not run_postgres(postgres_url, f"SELECT 1 {OTHER_SESSIONS}"))
            assert use()
    assert caplog.text == ""


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_named_with_the_fix(postgres_server, encoding):
    name = f"scratch_{secrets.token_hex(8)}"
    run_postgres(postgres_server, f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    try:
        with pytest.raises(StoreError, match=f"encoding {encoding}.*ENCODING 'UTF8'"):
            open_words(f"{postgres_server.rpartition('/')[0]}/{name}")
    finally:
        run_postgres(postgres_server, f"DROP DATABASE {name} WITH (FORCE)")


def test_the_clients_encoding_does_not_count(postgres_url, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "SQL_ASCII")
    with open_words(postgres_url) as cache:
        cache.set("模型", "東京はどこ", "日本", tags=["地理"])
        assert cache.entries()[0].entry.model == "模型"


def test_an_old_sqlite_is_named_and_nothing_is_made(store, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.34\.1 is too old: askonce needs 3\.35"):
        open_words(store)
    assert not store.exists()


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """Gives the machine a table of mounts, by folder."""

    def mount_these(kinds):
        lines = ["server:/share {} {} rw 0 0\n".format(str(at).replace(" ", r"\040"), kinds[at]) for at in kinds]
        (tmp_path / "mounts").write_text("".join(lines))
        monkeypatch.setattr("askonce.store.sqlite.environment.MOUNTS", tmp_path / "mounts")

    return mount_these


def journal_mode(folder):
    with closing(sqlite3.connect(folder / "askonce.db")) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("ext4", "wal")])
def test_a_network_folder_gets_no_write_ahead_log(tmp_path, mount, caplog, kind, mode):
    folder = tmp_path / "team share" / "store"
    mount({"/": "cifs" if mode == "wal" else "ext4", folder.parent: kind, tmp_path / "team": "nfs"})
    with open_words(folder) as cache:
        fill(cache, 2)
        assert by_meaning(cache, 1) == "answer 1"
        assert_clean(cache)
        assert cache.clear() == 2
    assert journal_mode(folder) == mode
    assert (f"network file system ({kind})" in caplog.text) == (mode == "delete")


def test_a_store_on_a_network_folder_leaves_its_log_once_nobody_uses_that(store, mount, monkeypatch):
    monkeypatch.setattr("askonce.store.sqlite.connection.Connection.read_wait", 0.05)
    with open_words(store) as cache:
        fill(cache, 1)
        mount({store: "nfs"})
        with pytest.raises(StoreError, match="write-ahead log is unsafe"):
            open_words(store)
    with open_words(store) as cache:
        assert by_meaning(cache, 0) == "answer 0"
    assert journal_mode(store) == "delete"
