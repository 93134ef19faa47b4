"""Writes fixtures/format_N with the release that is on the path. Format 1 is commit ace6c2c, and format 2 is 44dbd83.

    git archive COMMIT src | tar -x -C FOLDER
    PYTHONPATH=FOLDER/src python -m bench.postgres python -m tests.released.write_fixtures N

The files stand for what users have stored, so they are never written again. A new format gets a folder of its own.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

from askonce import Cache
from askonce.integrations.langchain import AskonceCache
from bench import postgres
from demo.provider import Provider
from tests.gateway.support import Proxy
from tests.released import contents
from tests.released import stored_requests as shapes
from tests.released.support import HERE, KEY, QUESTION, http_client, isolated, outcome, post, run


def through_proxy(http, requests, stored=True):
    """Each request, with the id and the text of its hit."""
    written = {}
    for name, request in requests.items():
        if stored:
            assert outcome(post(http, *request).raise_for_status()) == "miss", name
        http.cookies.clear()  # the first format has a CDN's cookies in its keys
        hit = post(http, *request).raise_for_status()
        http.cookies.clear()
        assert outcome(hit) == "exact" or (not stored and outcome(hit) == "semantic"), (name, hit.headers)
        written[name] = {"request": request, "id": hit.headers.get("x-askonce-entry"), "said": contents.said(hit)}
    return written


def through_library(cache, format, project):
    """The arguments of a lookup for each answer, with its id and text."""
    written = {}

    def put(name, prompt, response, params=None, key=None, **options):
        asked = {"model": "m", "prompt": prompt, "params": params, **(key or {})}
        written[name] = {"asked": asked, "id": cache.set(**asked, response=response, **options).id, "said": response}
        return written[name]["id"]

    put("plain", QUESTION, contents.answer(QUESTION))
    put("judged", "How do I close my account?", "Open the settings and follow the steps at the bottom.")
    put("refused", "Can I return 2 items?", "Yes, you can return any number of items.")
    params = {"temperature": 0.5, "system": shapes.SYSTEM, "tools": [shapes.CHAT_TOOL]}
    put("params", "How should I pack glass?", "Wrap each piece in paper.", params, ttl=3600, stale_while_revalidate=60)
    put(
        "namespace",
        "Größe des Pakets? 小包\n",
        "Es ist klein.",
        key={"namespace": "support"},
        tags=["a", "b"],
        tokens=7,
    )
    top = put("file", "What does the login do?", "It returns the name.", sources=["auth.py"], tags=["code"])
    put("child", "Is the login safe?", "It checks nothing, so it is not.", derived_from=[top])
    put("folder", "What is the house style?", "Sentences are short.", sources=["notes"])
    if format >= 2:
        put("symbol", "What does the logout do?", "It returns nothing.", sources=["auth.py::logout"])
        put("lines", "What is the first function?", "It is the login.", sources=["auth.py:1-2"])
        hints = {"question": "When do parcels leave?", "scope": "handbook-1", "variables": {"name": "Ingrid"}}
        prompt = f"{contents.PASSAGES}\n\nIngrid asks: When do parcels leave?"
        put("scope and variables", prompt, "Hello Ingrid, parcels leave each weekday.", key=hints)
        put("earlier turns", "Do you sell boxes?", "Yes, in three sizes.", {"history": contents.EARLIER})
        contents.put_files(project, contents.EDITED)
        cache.set(**written["file"]["asked"], response="It returns the name, stripped.", sources=["auth.py"])
        contents.put_files(project, contents.FILES)
    shapes.memoized(cache, lambda: "The memoized answer.")
    return written


def judge(cache, http, format, library):
    """A rejection, and a reviewer's verdicts. The refused prompts differ from the stored ones only in form."""
    cache.reject(library["plain"]["id"], shapes.REJECTED)
    given = {"how do i close my account": "wrong"} | ({"Can I return 3 items?": "right"} if format >= 2 else {})
    for prompt, verdict in given.items():
        assert cache.lookup("m", prompt).hit == (verdict == "wrong")
        (review,) = [each for each in cache.reviews() if each.asked == prompt]
        if format >= 2:
            cache.mark(review.id, verdict)
        else:
            http.post("/dashboard/api/verdict", json={"id": review.id, "same": False}).raise_for_status()
    return given


def through_langchain(cache, provider):
    """The two strings that LangChain gave the cache are kept, since they change with LangChain's version."""
    written = []

    class Noting(AskonceCache):
        def update(self, prompt, llm_string, return_val):
            written.append({"prompt": prompt, "llm_string": llm_string, "said": return_val[0].text})
            super().update(prompt, llm_string, return_val)

    model = ChatOpenAI(model="stand-in", base_url=f"{provider.url}/v1", api_key=KEY, cache=Noting(cache))
    model.invoke(QUESTION)
    history = [SystemMessage(shapes.SYSTEM), HumanMessage("Do you sell stamps?"), AIMessage("Yes, every branch does.")]
    model.bind_tools([shapes.CHAT_TOOL]).invoke([*history, HumanMessage("How should I pack glass?")])
    assert len(written) == 2
    return written


class Writer:
    def __init__(self, format, project, provider):
        self.format, self.project, self.provider = format, project, provider
        self.target = HERE / "fixtures" / f"format_{format}"
        self.target.mkdir()
        self.settings = contents.settings(format, provider.url)
        self.requests = {name: each for n in range(1, format + 1) for name, each in contents.REQUESTS[n].items()}

    def fill(self, store, **settings):
        """Fills a live store, and returns its manifest."""
        # Under this profile an entry keeps the most of its earlier turns and passages.
        settings |= self.settings | ({"default_profile": "retrieval"} if self.format >= 2 else {})
        cache = Cache(store, ttl=None, **settings)
        with closing(Proxy(cache)) as proxy, http_client(base_url=proxy.url) as http:
            manifest = {"proxy": through_proxy(http, self.requests)}
            manifest["variants"] = through_proxy(http, contents.VARIANTS if self.format >= 2 else {}, stored=False)
            manifest["library"] = through_library(cache, self.format, self.project)
            manifest["langchain"] = through_langchain(cache, self.provider)
            manifest["verdicts"] = judge(cache, http, self.format, manifest["library"])
        with Cache(store, operator=True, **settings) as cache:
            assert cache.check().ok
            manifest["entries"], manifest["counters"] = contents.entries(cache), contents.counters(cache)
            manifest["reviews"] = contents.reviews(cache)
        return manifest

    def record(self, store=None, **settings):
        requests = self.requests | ({"ollama": contents.OLLAMA} if self.format >= 2 else {})
        cache = Cache(store, mode="record", **settings, **self.settings)
        with closing(Proxy(cache)) as proxy, http_client(base_url=proxy.url) as http:
            return {"proxy": through_proxy(http, requests)}

    def describe(self, name, manifest):
        """One request or entry on each line."""
        lines = []
        for part, content in ({"written_at": time.time(), "settings": self.settings} | manifest).items():
            if isinstance(content, list):
                text = "[\n" + ",\n".join(map(json.dumps, content)) + "\n]"
            elif isinstance(content, dict):
                text = "{\n" + ",\n".join(json.dumps({key: each})[1:-1] for key, each in content.items()) + "\n}"
            else:
                text = json.dumps(content)
            lines.append(f'"{part}": {text}')
        (self.target / f"{name}.manifest.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    def keep_folder(self, name, manifest):
        folder = self.project / name
        assert not list(folder.glob("*-wal"))
        with tarfile.open(self.target / f"{name}.tar.gz", "w:gz") as archive:
            for file in (folder / "askonce.db", *sorted(folder.glob("*.index"))):
                archive.add(file, file.name)
        self.describe(name, manifest)

    def keep_database(self, name, **settings):
        with postgres.database(os.environ["TEST_POSTGRES_URL"]) as url:
            self.describe(name, self.fill(url, **settings))
            command = [postgres.PROGRAMS / "pg_dump", "--inserts", "--no-owner", "--no-comments", url]
            lines = subprocess.check_output(command).splitlines(keepends=True)
        # Only psql knows the first two, and only newer servers the third.
        unportable = (b"\\restrict ", b"\\unrestrict ", b"SET transaction_timeout")
        script = b"".join(line for line in lines if not line.startswith(unportable))
        (self.target / f"{name}.sql.gz").write_bytes(gzip.compress(script))

    def export(self, name):
        run("cache", "export", self.target / f"{name}.jsonl", "--all-namespaces", "--store", self.project / name)

    def write(self):
        contents.put_files(self.project, contents.FILES)
        self.keep_folder("sqlite", self.fill(self.project / "sqlite"))
        self.export("sqlite")
        self.keep_database("postgres")
        if self.format <= 2:  # later ones record as text only
            self.keep_folder("recording", self.record(self.project / "recording"))
            self.export("recording")
        if self.format >= 2:
            encrypted = {"encryption_key": contents.ENCRYPTION_KEY}
            self.keep_folder("sqlite-encrypted", self.fill(self.project / "sqlite-encrypted", **encrypted))
            self.keep_database("postgres-encrypted", **encrypted)
            self.describe("text-recording", self.record(recordings=self.project / "text"))
            shutil.copytree(self.project / "text", self.target / "text-recording")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, isolated(Path(folder)), Provider(contents.answer) as upstream:
        upstream.digests["stand-in:latest"] = "a" * 64
        Writer(int(sys.argv[1]), Path(folder), upstream).write()
