import os
import shutil
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from askonce.cli import main

# The SDKs take seconds to import, so this program calls the server by hand. It asks each argument, and hides errors.
PROGRAM = """
import json, os, sys, urllib.request, uuid
for text in sys.argv[1:]:
    turns = [{"role": "user", "content": f"{text} {uuid.uuid4()}"}]
    body = json.dumps({"model": "gpt-4o", "messages": turns}).encode()
    try:
        reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
        print(reply["choices"][0]["message"]["content"])
    except OSError as error:
        print(error.code)
"""


@pytest.fixture
def run(provider, capfd):
    def run_once(questions, *options, status=0):
        done = CliRunner().invoke(main, ["run", *options, "--", sys.executable, "-S", "-c", PROGRAM, *questions])
        assert done.exit_code == status, (done.output, done.exception)
        return capfd.readouterr().out.replace("This is answer ", "").replace(".", "").split(), done.stderr

    return run_once


def test_it_replays_and_says_where_it_differs_from_the_previous_run(run, project):
    answers, said = run("abc")
    assert (answers, said.splitlines()[0]) == (["1", "2", "3"], "askonce: replayed 0 of 3 calls")
    answers, said = run("abc")
    assert (answers, "differs" in said) == (["1", "2", "3"], False)
    assert said.startswith("askonce: replayed 3 of 3 calls, saving ")
    assert " tokens, $0.000" in said
    answers, said = run("axc")
    assert answers == ["1", "4", "3"]
    assert "differs from the previous one at step 2" in said
    assert "messages[0].content (recorded 'b <masked 1>', now 'x <masked 1>')" in said
    assert "(recorded 'x <masked 1>', now 'b <masked 1>')" in run("abc")[1]
    assert "the previous run went on after step 1" in run("a")[1]
    assert [path.name for path in project.iterdir()] == [".git"]
    shutil.rmtree(said.partition("the recording, which is in ")[2].strip())
    assert run("a")[0] == ["5"]


def test_a_long_difference_is_cut_between_words(run):
    run([f"{'extraordinary ' * 9}month {'circumstances ' * 9}"])
    said = run([f"{'extraordinary ' * 9}week {'circumstances ' * 9}"])[1]
    assert "now '...extraordinary extraordinary week circumstances...')" in said


def test_live_from_records_the_later_steps_again(run, folder):
    run("aab", "--recordings", folder)
    assert run("aab", "--recordings", folder, "--live-from", "2")[0] == ["1", "4", "5"]
    assert run("aab", "--recordings", folder, "--replay-only")[0] == ["1", "4", "5"]
    assert [path.name[:4] for path in sorted(folder.iterdir())] == ["01-a", "02-a", "03-b"]


def test_replay_only_fails_on_a_miss_that_the_program_hides(run, provider):
    run("a")
    answers, said = run("aa", "--replay-only", status=1)
    assert (answers, len(provider.requests)) == (["1", "404"], 1)
    assert "not recorded: step 2: it was made more often than it was recorded" in said


def test_a_passing_error_is_asked_again_unless_it_is_replay_only(run, provider):
    provider.script(503)
    provider.script(400)
    assert [run("ab", *options)[0] for options in ([], ["--replay-only"], [])] == [["503", "400"]] * 2 + [["3", "400"]]


def test_votes_keep_their_order_once_a_failed_one_is_asked_again(run, provider):
    provider.script(503)
    assert [run("aaa")[0] for _ in range(3)] == [["503", "2", "3"], ["2", "3", "4"], ["2", "3", "4"]]


def test_a_recording_is_not_exported_as_nothing(connect, store):
    connect(mode="record").ask()
    done = CliRunner().invoke(main, ["cache", "export", "--store", str(store)])
    assert (done.exit_code, "askonce cache convert" in done.stderr) == (2, True), done.stderr


def test_a_servers_token_and_the_older_variable_do_not_get_in_the_way(run, provider, monkeypatch):
    monkeypatch.setenv("ASKONCE_TOKEN", "open-sesame")
    monkeypatch.setenv("OPENAI_API_BASE", os.environ["OPENAI_BASE_URL"])
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert run("a")[0] == ["1"]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["sh", "-c", "exit 7"], 7, "no model call came through"),
        (["sh", "-c", "kill $$"], 143, ""),
        (["no-such-program"], 127, "no-such-program cannot be run"),
        (["--replay-only", "--live-from", "2", "true"], 2, "not both"),
        (["--mask", "(", "true"], 2, "not a regular expression"),
    ],
)
def test_the_exit_status(provider, arguments, status, said):
    done = CliRunner().invoke(main, ["run", *arguments])
    assert (done.exit_code, said in done.stderr) == (status, True), done.stderr


def test_input_and_signals_reach_the_command(provider):
    script = "trap 'echo stopped; exit 3' INT; read line; echo $line; for n in $(seq 600); do sleep 0.05; done"
    command = [sys.executable, "-m", "askonce", "run", "sh", "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, **pipes) as process:
        print("hello", file=process.stdin, flush=True)
        assert process.stdout.readline() == "hello\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait(60)) == ("stopped\n", 3)
