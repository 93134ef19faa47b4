import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from askonce.config import catalog
from askonce.models import model_files

COMMAND = ("-m", "askonce", "models", "download")
FILES = {"tokenizer.json": b"{}", "model.onnx": bytes(12 * 10**6)}
DOWNLOAD = "from askonce.models.model_files import download; download('a/one'); download('a/two')"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        listing = {"id": "a/one", "sha": "1" * 40, "siblings": [{"rfilename": name} for name in FILES]}
        body = FILES.get(self.path.rpartition("/")[2]) or json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("x-repo-commit", "1" * 40)
        self.send_header("etag", hashlib.sha256(body).hexdigest())
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


class BusyHub(Hub):
    """Gives each of the server's refusals once, to the kind of request that it is for."""

    def do_HEAD(self):
        kind = self.command if "/resolve/" in self.path else self.path
        if not (left := self.server.refusals.get(kind)):
            return super().do_HEAD()
        status, headers = left.pop(0)
        self.send_response(status)
        for name, value in (headers | {"content-length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()
        return b""


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), BusyHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        env |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE"), str(tmp_path / "hub"))
        env |= {"ASKONCE_EMBEDDER": "a/one", "ASKONCE_VERIFIER": "off"}
        server.refusals = {}
        server.run = lambda *words: subprocess.run([sys.executable, *words], env=env, capture_output=True, timeout=120)
        yield server
        server.shutdown()


def test_a_folder_in_the_working_directory_does_not_stand_in_for_a_default_model(project):
    (folder := project / catalog.EMBEDDER).mkdir(parents=True)
    for name in FILES:
        (folder / name).touch()
    assert project not in model_files.find(catalog.EMBEDDER).weights.resolve().parents
    assert model_files.find(f"./{catalog.EMBEDDER}").weights.samefile(folder / "model.onnx")


def test_the_command_waits_out_a_busy_hub(hub, monkeypatch):
    real = model_files.find(catalog.EMBEDDER)
    monkeypatch.setitem(FILES, "tokenizer.json", real.tokenizer.read_bytes())
    monkeypatch.setitem(FILES, "model.onnx", real.weights.read_bytes())
    hub.refusals = {
        "HEAD": [(429, {"retry-after": "0"}), (503, {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"})],
        "/api/models/a/one": [(429, {"ratelimit": '"api";r=0;t=0'})],
        "GET": [(502, {"retry-after": "0", "ratelimit": '"resolvers";r=10;t=900'})],
    }
    done = hub.run(*COMMAND)
    assert (done.returncode, b"a/one is ready" in done.stdout) == (0, True), done.stderr
    assert re.findall(rb"answered (\d+); trying again in (\d+) s", done.stderr)[:3] == [
        (b"429", b"0"),
        (b"503", b"0"),
        (b"429", b"1"),
    ]
    assert not any(hub.refusals.values())


@pytest.mark.parametrize(
    ("words", "refusals"),
    [
        (COMMAND, [(429, {"retry-after": "0"})] * 7),
        (COMMAND, [(429, {"retry-after": "86400"})]),
        (("-c", DOWNLOAD), [(429, {"retry-after": "0"})]),
    ],
    ids=["for ever", "for a day", "outside the command"],
)
def test_a_limit_that_is_not_waited_out_is_named(hub, words, refusals):
    hub.refusals = {"HEAD": list(refusals)}
    done = hub.run(*words)
    assert done.returncode
    assert b"429 Too Many Requests" in done.stderr


def test_the_notice_comes_once_and_a_log_gets_the_progress_as_lines(hub):
    first, again = (hub.run("-c", DOWNLOAD) for _ in "12")
    assert (first.returncode, first.stdout, first.stderr.count(b"downloading")) == (0, b"", 1), first.stderr
    assert b"a/one: 100% of 12 MB\n" in first.stderr
    assert b"a/two: 100% of 12 MB\n" in first.stderr
    assert b"\r" not in first.stderr
    assert (again.returncode, again.stderr) == (0, b"")
