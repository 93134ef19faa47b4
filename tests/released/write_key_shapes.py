"""Wrote fixtures/key_shapes at the released commit ace6c2c: `python -m tests.released.write_key_shapes FOLDER`.

The files stand for the stores, recordings and exports that users have, so they are never written again.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

from askonce import Cache
from askonce.integrations.langchain import AskonceCache
from demo.provider import Provider
from tests.released import stored_requests as stored
from tests.released.support import KEY, QUESTION, http_client, isolated, post, run, user


@contextmanager
def serving(folder, upstream, mode):
    command = [sys.executable, "-m", "askonce", "serve", "--port", "0", "--mode", mode, "--project", folder]
    command += ["--store", folder / "store", "--openai-upstream", f"{upstream}/v1", "--anthropic-upstream", upstream]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def through_proxy(folder, provider, mode):
    """What each request was answered, and under which id."""
    (folder / "askonce.toml").write_text('ttl = "never"\nhistory = false\n')
    written = {}
    with serving(folder, provider.url, mode) as url, http_client(base_url=url) as http:
        for name, request in stored.GATEWAY.items():
            post(http, *request).raise_for_status()
            hit = post(http, *request).raise_for_status()
            assert "hit" in hit.headers["cache-status"], name
            written[name] = {"id": hit.headers.get("x-askonce-entry"), "said": stored.said(hit)}
    return written


def through_library(cache):
    written = {
        name: cache.set(model, prompt, f"The answer for {name}.", params, namespace=namespace).id
        for name, (model, prompt, params, namespace) in stored.LIBRARY.items()
    }
    cache.reject(written["plain"], stored.REJECTED)
    stored.memoized(cache, lambda: "The memoized answer.")
    return written


def through_langchain(cache, provider):
    """The two strings that LangChain gave the cache are kept, since they change with LangChain's version."""
    written = []

    class Noting(AskonceCache):
        def update(self, prompt, llm_string, return_val):
            written.append({"prompt": prompt, "llm_string": llm_string, "text": return_val[0].text})
            super().update(prompt, llm_string, return_val)

    model = ChatOpenAI(model="stand-in", base_url=f"{provider.url}/v1", api_key=KEY, cache=Noting(cache))
    model.invoke(QUESTION)
    history = [SystemMessage(stored.SYSTEM), HumanMessage("Hello"), AIMessage("Hello. How can I help?")]
    model.bind_tools([stored.CHAT_TOOL]).invoke([*history, user("Where is my parcel?")])
    return written


def write(target, scratch):
    live, recorded = scratch / "live", scratch / "recorded"
    live.mkdir()
    recorded.mkdir()
    with Provider() as provider:
        manifest = {"upstream": provider.url}
        manifest["store"] = through_proxy(live, provider, "live")
        manifest["recording"] = through_proxy(recorded, provider, "record")
        with Cache(live / "store", ttl=None, history=False) as cache:
            manifest["library"] = through_library(cache)
            manifest["langchain"] = through_langchain(cache, provider)
            assert cache.check().ok
    target.mkdir(exist_ok=True)
    for name, folder in (("store", live), ("recording", recorded)):
        run("cache", "export", target / f"{name}.jsonl", "--all-namespaces", "--store", folder / "store")
        assert not list((folder / "store").glob("*-wal"))
        (target / name).mkdir()
        for file in (folder / "store" / "askonce.db", *(folder / "store").glob("*.index")):
            shutil.copyfile(file, target / name / file.name)
    (target / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary, isolated(Path(temporary)) as project:
        write(destination, project)
