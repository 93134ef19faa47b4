"""A throw-away PostgreSQL server on loopback, for benchmarks and tests.

`python -m bench.postgres COMMAND...` runs a command with one up, and its address in TEST_POSTGRES_URL.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from bench.data import MissingDataError

# Where .ci/install-postgres puts it: outside the checkout, which the server's user may be unable to read.
PROGRAMS = Path(os.environ.get("TEST_POSTGRES_BIN") or f"/var/tmp/askonce-postgres-{os.getuid()}/bin")
_USER = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root


class Server:
    def __init__(self, *options: str) -> None:
        if not (PROGRAMS / "initdb").exists():
            raise MissingDataError(
                "It needs PostgreSQL with pgvector: run .ci/install-postgres, or set TEST_POSTGRES_BIN."
            )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        self._options = [f"port={port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *options]

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="askonce-postgres-", dir="/var/tmp"))
        if _USER:
            shutil.chown(self.folder, _USER)
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        self._run("pg_ctl", "start", "--log=server.log", "-o", " ".join(f"-c {each}" for each in self._options))

    def stop(self) -> None:
        """As a crash would: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, program: str, *arguments: str) -> None:
        command = [PROGRAMS / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.folder, user=_USER, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def database(server_url: str) -> Iterator[str]:
    """The URL of a new, empty database on that server."""
    import psycopg

    name = f"scratch_{secrets.token_hex(8)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    try:
        yield f"{server_url.rpartition('/')[0]}/{name}"
    finally:
        with psycopg.connect(server_url, autocommit=True) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


if __name__ == "__main__":
    with Server("fsync=off", "max_connections=300") as server:
        status = subprocess.call(sys.argv[1:], env=os.environ | {"TEST_POSTGRES_URL": server.url})
    sys.exit(status)
