"""The plugin in a user's project, in pytest runs of their own."""

import os
import subprocess
import sys

# The SDKs take seconds to import, so these tests call the server by hand.
TESTS = """
import datetime, json, os, urllib.request

def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    return json.load(urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})))

def test_dated(askonce_proxy):
    assert ask(f"It is {datetime.datetime.now()}")["choices"]

def test_other(askonce_proxy):
    assert ask("Other")["choices"]
"""
WRAPPED = """
import openai

def test_wrapped(askonce_recording):
    client = askonce_recording.wrap(openai.OpenAI(api_key="none"))
    assert client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Other"}]).choices
"""
TOOLS = """
import asyncio, dataclasses, pytest, uuid

@dataclasses.dataclass
class Receipt:
    order: str

def done(text):
    with open("done.txt", "a") as file:
        file.write(text)

def test_tools(askonce_recording):
    @askonce_recording.tool
    def refund(order: str) -> Receipt:
        done("refund ")
        return Receipt(order)

    @askonce_recording.tool(ignore=["context"])
    async def notify(context, name):
        done("notify ")
        raise KeyError(name)

    order = str(uuid.uuid4())
    assert refund(order) == refund(order=order) == Receipt(order)
    with pytest.raises(KeyError, match="Ann"):
        asyncio.run(notify(id(order), "Ann"))

@pytest.mark.parametrize("name", ["a/b", "a?b"])
def test_hiding(askonce_proxy, name):
    for _ in range(2):
        try:
            ask("Vote")
        except OSError:
            pass
"""
SHARED = """
import functools, os, pytest

@pytest.fixture(scope="session")
def respond(askonce_recording):
    url = askonce_recording.serve()[1]["OPENAI_BASE_URL"] + "/responses"
    def send(**body):
        return json.load(urllib.request.urlopen(url, json.dumps({"model": "m", **body}).encode()))["id"]
    return functools.partial(send, previous_response_id=send(input="Start"))

@pytest.mark.parametrize("text", ["first", "second"])
def test_going_on(respond, text):
    respond(input=text)

def test_unnamed_tools(askonce_recording):
    def act(how, order):
        return how
    tools = [functools.partial(act, "refund"), functools.partial(act, "cancel"), lambda n: hex(n), lambda n: bin(n)]
    for tool in tools[:: -1 if os.path.exists("recorded") else 1]:
        assert askonce_recording.tool(tool)(7) == tool(7)
"""


def pytest(provider, *arguments, status=0):
    urls = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url, "no_proxy": "*"}
    urls |= {"GOOGLE_GEMINI_BASE_URL": provider.url, "OLLAMA_HOST": provider.url}
    env = os.environ | urls | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "askonce.pytest_plugin", "--assert=plain", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_recording_replaying_and_pruning(project, provider):
    (tests := project / "tests").mkdir()
    (project / "pytest.ini").write_text("[pytest]\naskonce_mask = @date\n")
    (tests / "test_app.py").write_text(TESTS)
    assert "0 replayed, 2 recorded, 0 unused" in pytest(provider, "--askonce-mode=record-missing")

    (tests / "test_app.py").write_text(TESTS.replace('"Other"', '"Others"'))
    said = pytest(provider, "--askonce-unused=delete", status=1)
    assert "1 replayed, 0 recorded, 1 unused" in said
    assert all(
        part in said
        for part in ("(recorded 'Other', now 'Others'", "Unused: test_app/test_other/01-other-", "=record-missing")
    )

    (tests / "test_app.py").write_text(WRAPPED)
    assert "Deleted: test_app/test_dated/01-it-is-masked-" in pytest(
        provider, "--askonce-unused=delete", "-p", "xdist.plugin", "-n", "1"
    )
    assert (len(list((tests / "recordings").rglob("*.json"))), len(provider.requests)) == (1, 2)


def test_steps_tools_hidden_misses_and_recording_again(project, provider):
    (project / "pytest.ini").write_text("[pytest]\naskonce_mask = @uuid\n")
    (test := project / "test_app.py").write_text(source := TESTS.partition("def test_")[0] + TOOLS)
    assert "7 recorded" in pytest(provider, "--askonce-mode=record-missing")
    names = [path.name[:9] for path in sorted((project / "recordings/test_app/test_tools").iterdir())]
    assert (names, len(provider.requests)) == (["01-refund", "02-refund", "03-notify"], 4)

    test.write_text(source.replace("range(2)", "range(3)"))
    said = pytest(provider, status=1)
    assert "2 failed, 1 passed" in said
    assert "askonce: not recorded: step 3: it was made more often than it was recorded" in said
    assert (project / "done.txt").read_text() == "refund refund notify "

    test.write_text(source.replace("range(2)", "range(1)"))
    assert "0 replayed, 5 recorded, 0 unused" in pytest(provider, "--askonce-mode=record-all")
    assert (len(list(project.glob("recordings/**/*.json"))), len(provider.requests)) == (5, 6)


def test_a_shared_response_and_tools_without_a_name_replay_in_any_order(project, provider):
    (project / "test_app.py").write_text(TESTS.partition("def test_")[0] + SHARED)
    pytest(provider, "--askonce-mode=record-missing")
    (project / "recorded").touch()
    assert "2 passed" in pytest(provider, "-k", "not first")


def test_the_plugin_loads_nothing_and_says_nothing_until_it_is_used(project, provider):
    (project / "test_plain.py").write_text(
        "import sys\ndef test_modules():\n    print(*(name for name in sys.modules if name.startswith('askonce.')))\n"
    )
    said = pytest(provider, "-s", "-q").split()
    assert {name.split(".")[1] for name in said if "askonce" in name} == {"core", "pytest_plugin"}
