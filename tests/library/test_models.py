"""The hub client reads its environment on import, so these run in processes of their own."""

import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import try_to_load_from_cache

from askonce import ModelUnavailableError
from askonce.config import catalog

ASKED, REWORDED = "How do I reset my password?", "How can I reset my password?"

WITHOUT_MODEL = f"""
import sys, askonce
with askonce.Cache(sys.argv[1]) as cache:
    cache.set("m", {ASKED!r}, "a", ttl=None)
    assert cache.lookup("m", {ASKED!r}).kind == "exact"
    assert cache.get_or_compute("m", "other", lambda: "b") == cache.get("m", "other").response
    print(cache.lookup("m", {REWORDED!r}).reason)
    try:
        cache.query("forgotten password")
    except askonce.ModelUnavailableError as error:
        print(error)
"""


def run(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def hub():
    """A hub that answers every request with `status`, or never if that is None."""
    over = threading.Event()

    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if server.status:
                self.send_error(server.status)
            elif "MiniLM" in self.path:
                over.wait()

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusal) as server:
        server.asked, server.status, server.url = [], 403, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        over.set()
        server.shutdown()


@pytest.mark.parametrize(("status", "offline"), [(403, "0"), (503, "0"), (None, "0"), (403, "1")])
def test_without_the_model_exact_caching_works_and_vectors_come_later(hub, store, tmp_path, cache, status, offline):
    hub.status, empty = status, str(tmp_path / "no-models")
    said = run(WITHOUT_MODEL, store, HF_HOME=empty, HF_HUB_CACHE=empty, HF_ENDPOINT=hub.url, HF_HUB_OFFLINE=offline)
    assert said.count("all-MiniLM-L6-v2 is not available") == said.count("ASKONCE_EMBEDDER") == 2
    assert sum("MiniLM" in path for path in hub.asked) == (offline == "0")
    assert cache.lookup("m", REWORDED).kind == "semantic"


def test_no_socket_is_used_once_the_model_is_there(cache, store, hub):
    cache.set("m", ASKED, "a", ttl=None)
    script = f"""
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo", "socket.sendto") and print(event))
import askonce
with askonce.Cache(sys.argv[1]) as cache:
    cache.set("m", "q", "a")
    print(cache.lookup("m", {REWORDED!r}).kind, len(cache.query("forgotten password")))
"""
    assert run(script, store, HF_ENDPOINT=hub.url) == "semantic 1\n"
    assert hub.asked == []


def test_importing_and_exact_reads_load_no_model_runtime(store):
    script = "import sys, askonce; askonce.Cache(sys.argv[1]).get('m', 'q'); print(*sys.modules)"
    assert not {"onnxruntime", "tokenizers", "numpy", "huggingface_hub", "torch"} & set(run(script, store).split())


def test_a_model_folder_shares_vectors_with_the_download(cache, open_cache, tmp_path):
    cache.set("m", ASKED, "a")
    (folder := tmp_path / "model").mkdir()
    for file in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(
            try_to_load_from_cache(catalog.EMBEDDER, file, revision=catalog.REVISIONS[catalog.EMBEDDER]), folder
        )
    assert open_cache(embedder=folder).lookup("m", REWORDED).kind == "semantic"


def test_a_folder_without_a_model_says_what_it_lacks(open_cache, tmp_path):
    cache = open_cache(embedder=tmp_path)
    assert cache.get_or_compute("m", "q", lambda: "a") == cache.get("m", "q").response
    with pytest.raises(ModelUnavailableError, match=r"must hold tokenizer\.json") as raised:
        cache.query("forgotten password")
    assert "downloads by itself" not in str(raised.value)


def test_every_default_model_is_asked_for_at_its_pinned_revision(hub, store, tmp_path):
    script = """
import sys, askonce
for embedder in ({}, {"embedder": lambda texts: [[1.0]], "multilingual_embedder": lambda texts: [[1.0]]}):
    with askonce.Cache(sys.argv[1], default_profile="multilingual", **embedder) as cache:
        for stored, asked in [("How do I pay?", "How can I pay?"), ("如何付款？", "怎么付款？")]:
            cache.set("m", stored, "a")
            cache.lookup("m", asked)
"""
    empty = str(tmp_path / "no-models")
    run(script, store, HF_HOME=empty, HF_HUB_CACHE=empty, HF_ENDPOINT=hub.url)
    asked = dict(re.findall(r"^/(\S+)/resolve/(\w+)/", "\n".join(hub.asked), re.MULTILINE))
    # The reranker is wanted only once the embedder has answered.
    assert asked == {name: revision for name, revision in catalog.REVISIONS.items() if name != catalog.RERANKER}
    assert all(re.fullmatch(r"[0-9a-f]{40}", revision) for revision in catalog.REVISIONS.values())


def test_processes_that_start_together_convert_the_verifier_once(tmp_path):
    script = f"""
import sys, askonce
from askonce.models import onnx_graph
convert = onnx_graph.build
onnx_graph.build = lambda *given: (print("converted"), convert(*given))
with askonce.Cache(sys.argv[1]) as cache:
    print(cache.explain({ASKED!r}, {REWORDED!r}).hit)
"""
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda name: run(script, tmp_path / name, HF_ASSETS_CACHE=str(tmp_path / "assets")), "ab")
        assert sorted(outputs) == ["True\n", "converted\nTrue\n"]
