"""What the soak breaks: a node, the database and the disk."""

import errno
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import httpx2

from bench import postgres


class Node:
    """An `askonce serve` process that keeps its port through a restart. Without `models` it matches exactly."""

    def __init__(self, store: str, upstream: str, project: Path, models: bool = False) -> None:
        self._models = models
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", "askonce", "serve", "--port", str(port), "--project", str(project)]
        self._command += ["--store", store, "--openai-upstream", f"{upstream}/v1", "--anthropic-upstream", upstream]
        self._log = project / f"node-{port}.log"

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 40
        with httpx2.Client(trust_env=False) as client:
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx2.TransportError):
                    if client.get(f"{self.url}/readyz").status_code == 200:
                        return
                time.sleep(0.1)
        raise RuntimeError(f"askonce serve did not start: {self._log.read_text()[-2000:]}")

    @contextmanager
    def killed(self) -> Iterator[None]:
        self._kill()
        yield
        self._start()
        self.wait_until_ready()

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(30)

    def _start(self) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("ASKONCE_")}
        env |= {} if self._models else {"ASKONCE_EMBEDDER": "off", "ASKONCE_VERIFIER": "off"}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=env, stdout=log, stderr=log)

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()


@contextmanager
def crashed(server: postgres.Server) -> Iterator[None]:
    server.stop()
    yield
    server.start()


class Disk(NamedTuple):
    folder: Path
    kind: str
    full: Callable[[list[int]], AbstractContextManager[None]]  # takes the ids of the processes that write to it


@contextmanager
def small_disk(mebibytes: int = 256) -> Iterator[Disk]:
    """A file system of its own; without the right to mount one, a limit on the size of files stands in."""
    with tempfile.TemporaryDirectory(prefix="askonce-disk-") as name:
        folder = Path(name)
        mount = ["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "tmpfs", name]
        if subprocess.run(mount, capture_output=True).returncode:
            yield Disk(folder, "RLIMIT_FSIZE, as mounting was refused", _limited)
            return
        try:
            yield Disk(folder, "a tmpfs", lambda _: _filled(folder / "ballast"))
        finally:
            subprocess.run(["umount", name], check=True)


@contextmanager
def _filled(ballast: Path) -> Iterator[None]:
    try:
        with ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    yield
    ballast.unlink()


@contextmanager
def _limited(pids: list[int]) -> Iterator[None]:
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**16, usual[1]))
    yield
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
