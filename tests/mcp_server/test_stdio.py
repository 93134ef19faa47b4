import asyncio
import json
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client

from askonce import Cache
from tests.mcp_server.support import ASKONCE, KEY, REVISIONS, call, refusal, stdio


@pytest.fixture
def silent():
    """A loopback listener that lets clients connect and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def url(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def was_called(listener, wait=0):
    return bool(select.select([listener], [], [], wait)[0])


@pytest.mark.parametrize("mode", REVISIONS)
async def test_serves_the_librarys_entries_with_no_network(mode, store, silent):
    with Cache(store) as cache:
        id = cache.set(**KEY, response="By token \ud800\0.", params={"\udc00": "\ud800"}).id
    server = stdio("--store", store, HF_ENDPOINT=url(silent), OTEL_EXPORTER_OTLP_ENDPOINT=url(silent))
    async with Client(server, mode=mode) as client:
        assert client.protocol_version == REVISIONS[mode]
        (match,) = (await call(client, "cache_query", text='how are users "authenticated* \0 NEAR('))["matches"]
        assert (match["id"], match["response"]) == (id, "By token ?\0.")
        assert (await call(client, "cache_read", id=id))["params"] == {"?": "?"}
        await call(client, "cache_set", model="m", prompt="null", response="[1]")
        assert (await call(client, "cache_get", model="m", prompt="null"))["entry"]["response"] == "[1]"
    assert not was_called(silent)


@pytest.mark.parametrize("mode", REVISIONS)
async def test_exact_caching_does_not_wait_for_a_hanging_download(mode, tmp_path, silent):
    # A get or set that waited for the model would outlast the call's timeout.
    hub = {"HF_ENDPOINT": url(silent), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    async with Client(stdio(**hub, ASKONCE_MODEL_WAIT="600"), mode=mode) as client:
        assert await asyncio.to_thread(was_called, silent, 60), "the download starts unasked"
        assert await call(client, "cache_get", **KEY) == {"hit": False}
        await call(client, "cache_set", **KEY, response="r")
        assert (await call(client, "cache_get", **KEY))["hit"]


async def test_a_search_says_that_the_model_is_still_downloading(tmp_path, silent):
    hub = {"HF_ENDPOINT": url(silent), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    async with Client(stdio(**hub, ASKONCE_MODEL_WAIT="0.1")) as client:
        assert "still downloading" in await refusal(client, "cache_query", text="some plain words")


@pytest.mark.parametrize("ending", ["stdin", "sigterm"])
def test_survives_a_lone_surrogate_and_writes_its_counters_on_the_way_out(ending, store):
    command = [ASKONCE, "mcp", "--store", store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline()) if "id" in message else None

        hello = {"protocolVersion": REVISIONS["legacy"], "capabilities": {}, "clientInfo": {"name": "t", "version": ""}}
        send(id=1, method="initialize", params=hello)
        send(method="notifications/initialized")
        refused = send(id=2, method="tools/call", params={"name": "cache_get", "arguments": KEY | {"prompt": "\ud800"}})
        assert (refused["id"], "error" in refused) == (2, True)
        answered = send(id=3, method="tools/call", params={"name": "cache_get", "arguments": KEY})
        assert answered["result"]["structuredContent"] == {"hit": False}
        if ending == "stdin":
            server.stdin.close()
        else:
            server.terminate()
        assert server.wait(60) == (0 if ending == "stdin" else -signal.SIGTERM)
        assert server.stdout.read() == ""
    with Cache(store, embedder=None) as cache:
        assert cache.stats().misses == 1


@pytest.mark.parametrize(
    ("start", "options", "status"),
    [("/", [], 2), ("home", [], 2), ("home", ["--project", "."], 0), ("home", ["--store", "kept"], 0)],
)
def test_refuses_to_guess_the_project(tmp_path, start, options, status):
    (tmp_path / "home").mkdir()
    env = os.environ | {"HOME": str(tmp_path / "home"), "ASKONCE_EMBEDDER": "off"}
    done = subprocess.run(
        [ASKONCE, "mcp", *options], cwd=tmp_path / start, env=env, input="", capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout, "--project" in done.stderr) == (status, "", status == 2)


async def test_two_projects_started_in_one_folder_share_nothing(tmp_path, project):
    with Cache(embedder=None) as cache:
        cache.set(**KEY, response="r")
    (tmp_path / "other").mkdir()
    for folder, hit in ((project, True), (tmp_path / "other", False)):
        async with Client(stdio("--project", folder, cwd="/", ASKONCE_EMBEDDER="off")) as client:
            assert (await call(client, "cache_get", **KEY))["hit"] is hit


def test_the_demo_runs():
    done = subprocess.run([sys.executable, "-m", "demo"], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "source src/auth.py has changed" in done.stdout
