import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def test_the_notice_comes_once_and_a_log_gets_the_progress_as_lines(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
        env |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE"), str(tmp_path / "hub"))
        first, again = (
            subprocess.run([sys.executable, "-c", DOWNLOAD], env=env, capture_output=True, timeout=120) for _ in "12"
        )
        hub.shutdown()
    assert (first.returncode, first.stdout, first.stderr.count(b"downloading")) == (0, b"", 1), first.stderr
    assert b"a/one: 100% of 12 MB\n" in first.stderr
    assert b"a/two: 100% of 12 MB\n" in first.stderr
    assert b"\r" not in first.stderr
    assert (again.returncode, again.stderr) == (0, b"")
