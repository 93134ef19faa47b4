import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx2
import pytest

from tests.gateway.conftest import gateway_cache, pool, provider, serve

__all__ = ["gateway_cache", "pool", "provider", "serve"]


class Server:
    """`askonce serve`, in a process group of its own."""

    def __init__(self, arguments, log_file):
        self._log_file = log_file
        with log_file.open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "askonce", "serve", "--port", "0", *arguments],
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,
            )
        banner = self.process.stdout.readline()
        assert banner, log_file.read_text()
        self.url = banner.split()[4]

    def request(self, method, path, **options):
        """On a new connection, which any worker may take."""
        with httpx2.Client(trust_env=False, timeout=60, verify=False) as client:
            return client.request(method, self.url + path, **options)

    def log(self):
        return [json.loads(line) for line in self._log_file.read_text().split("\n")[:-1]]


@pytest.fixture
def launch(store, provider, tmp_path, monkeypatch):
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")
    started = []

    def start(*arguments):
        usual = ["--store", str(store), "--openai-upstream", f"{provider.url}/v1"]
        started.append(Server([*usual, *arguments], tmp_path / f"log-{len(started)}"))
        return started[-1]

    yield start
    for server in started:
        with suppress(ProcessLookupError):
            os.killpg(server.process.pid, signal.SIGKILL)
        server.process.communicate()
