"""How `askonce serve` starts, and why it will not."""

import socket
import subprocess
import sys

import httpx2
import pytest
from click.testing import CliRunner

from askonce.cli import main

pytestmark = pytest.mark.usefixtures("cli")


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def upstream(taken_port):
    return f"http://127.0.0.1:{taken_port}"


@pytest.fixture
def binds(monkeypatch):
    """Notes the addresses that would be bound, and binds none, so that a broken check exposes nothing."""
    tried = []

    def refuse(address, **options):
        tried.append(address)
        raise OSError("not bound in this test")

    monkeypatch.setattr(socket, "create_server", refuse)
    return tried


def refusal(*arguments):
    result = CliRunner().invoke(main, ["serve", *map(str, arguments)], catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return result.stderr


def start_up(*arguments):
    """The address and the output of a server that was started, found healthy and stopped."""
    command = [sys.executable, "-m", "askonce", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            first = process.stdout.readline()
            assert first.startswith("askonce is listening on http://127.0.0.1:"), first
            address = first.split()[4]
            assert httpx2.get(f"{address}/healthz", timeout=60, trust_env=False).status_code == 200
        finally:
            process.terminate()
        printed = first + process.stdout.read()
    assert process.returncode == 0
    return address, printed


def test_it_prints_the_lines_to_paste(upstream, store):
    address, printed = start_up("--openai-upstream", f"{upstream}/v1/", "--anthropic-upstream", upstream)
    assert printed.splitlines() == [
        f"askonce is listening on {address} in live mode, with its store in {store}",
        "",
        f"  export OPENAI_BASE_URL={address}/v1  # to {upstream}/v1",
        f"  export ANTHROPIC_BASE_URL={address}  # to {upstream}",
        "",
        f"The dashboard is at {address}/",
    ]


def test_it_offers_only_the_named_upstream_and_never_prints_the_token(upstream, monkeypatch):
    monkeypatch.setenv("ASKONCE_TOKEN", "open-sesame")
    _, printed = start_up("--anthropic-upstream", upstream, "--mode", "record")
    assert all(part in printed for part in ("in record mode", "ANTHROPIC_BASE_URL", "X-Askonce-Token"))
    assert "OPENAI" not in printed
    assert "open-sesame" not in printed


@pytest.mark.parametrize("shape", ["{}/v1", "ftp://{}/v1", "http://me:hunter2@{}/v1", "http://{}/v1?key=hunter2"])
def test_a_bad_upstream_is_refused_and_not_repeated(taken_port, binds, shape):
    message = refusal("--openai-upstream", shape.format(f"127.0.0.1:{taken_port}"))
    assert "openai_upstream must be an http:// or https:// URL" in message
    assert "hunter2" not in message
    assert binds == []


@pytest.mark.parametrize("port", ["port", "99999"])
def test_an_upstream_with_an_impossible_port_is_refused(binds, port):
    assert "openai_upstream" in refusal("--openai-upstream", f"http://127.0.0.1:{port}/v1")
    assert binds == []


@pytest.mark.parametrize(("flag", "value"), [("--mode", "rewind"), ("--port", "70000"), ("--profile", "nonesuch")])
def test_a_bad_flag_is_named(upstream, binds, flag, value):
    assert flag[2:] in refusal("--anthropic-upstream", upstream, flag, value)
    assert binds == []


def test_a_port_in_use(upstream, taken_port):
    message = refusal("--anthropic-upstream", upstream, "--port", taken_port)
    assert f"cannot listen on 127.0.0.1 port {taken_port}" in message
    assert "in use" in message


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_beyond_loopback_it_needs_a_token_before_it_binds(upstream, binds, store, monkeypatch, host):
    arguments = ("--anthropic-upstream", upstream, "--host", host, "--port", 0)
    assert "without an access token: set ASKONCE_TOKEN" in refusal(*arguments)
    assert binds == []
    assert not store.exists()
    monkeypatch.setenv("ASKONCE_TOKEN", "open-sesame")
    assert "not bound in this test" in refusal(*arguments)
    assert binds == [(host, 0)]
