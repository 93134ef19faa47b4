import json
import logging

from askonce.proxy import logs
from tests.gateway.support import KEY, body_of
from tests.operations.support import CHAT, OPERATOR, call


def test_requests_are_logged_at_info_without_prompts_or_secrets(launch, monkeypatch):
    monkeypatch.setenv("ASKONCE_TOKEN", "Operator-Secret")
    server = launch("--log-level", "info")
    for path in (CHAT, CHAT, "/v1/password?key=Secret"):
        server.request("POST", path, json=body_of(), headers=OPERATOR | {"authorization": f"Bearer {KEY}"})
    assert "prompt" in call(server.url, OPERATOR, "get", model="m", prompt=["my password"])
    lines = server.log()
    requests = [(line["route"], line["outcome"]) for line in lines if line["message"] == "request"]
    assert requests[:2] == [(CHAT, "miss"), (CHAT, "exact_hit")]
    assert requests[-1] == ("/mcp", "mcp")
    assert not any(text in str(lines) for text in ("password", "Secret", KEY))


def test_a_repeated_fault_is_counted_and_its_text_withheld(capsys):
    now = [0]
    handler = logs.JsonLines(lambda: now[0])
    for now[0] in (0, 1, 2, logs.REPEAT_SECONDS):
        fault = KeyError(f"my password {now[0]}")
        handler.handle(
            logging.LogRecord("askonce", logging.WARNING, "", 0, "failed: %s", (fault,), (KeyError, fault, None))
        )
    written = capsys.readouterr().err
    assert [(line["error"], line.get("repeats")) for line in map(json.loads, written.splitlines())] == [
        ("KeyError", None),
        ("KeyError", 2),
    ]
    assert "password" not in written
