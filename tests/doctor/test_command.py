import json

import pytest
from click.testing import CliRunner

from askonce.cli import main
from tests.doctor.programs import MANUAL, body, conversation

STAMPED = [body("messages", f"é Now: 10:0{n}:00 \x1b[2J\n{MANUAL}") for n in range(2)]
FORMS = {
    "lines": lambda log: ["\n".join(map(json.dumps, log))],
    "windows": lambda log: ["\ufeff" + "\r\n\r\n".join(map(json.dumps, log))],
    "returns": lambda log: ["\r".join(map(json.dumps, log))],
    "array": lambda log: [json.dumps(log, indent=2)],
    "files": lambda log: [json.dumps(each, indent=2) for each in log],
    "joined": lambda log: ["\n".join(json.dumps(each, indent=2) for each in log)],
}


def doctor(*arguments, status, input=None):
    result = CliRunner().invoke(main, ["doctor", *map(str, arguments)], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_same_finding_and_opens_no_store(form, project, store):
    files = []
    for number, text in enumerate(FORMS[form](STAMPED)):
        files.append(project / f"{number}.json")
        files[-1].write_text(text, "utf-8")
    [found] = json.loads(doctor("--json", "--store", store, *files, status=1).stdout)["findings"]
    assert (found["code"], found["path"], found["offset"]) == ("timestamp", "system[0]", 12)
    assert found["dollarsLost"] == pytest.approx(found["tokensLost"] * 2.7e-6)
    assert not store.exists()


def test_the_report_is_safe_to_print_and_guesses_no_price():
    log = [each | {"model": "claude-opus-99"} for each in STAMPED]
    shown = doctor("-", input=json.dumps(log), status=1).stdout
    assert all(part in shown for part in ("system[0], byte 12", "10:00:00", "10:01:00", "cost unknown", "Move the"))
    assert "\x1b" not in shown


@pytest.mark.parametrize("bad", [b'{"model": ', b"7", b"{}", b'{"messages": [1]}', b'"\xff"', b"[" * 9999])
def test_a_bad_line_is_named_and_the_rest_are_read(bad):
    for log, status in ((STAMPED, 1), (conversation("chat", 2), 2)):
        first, second = (json.dumps(each).encode() for each in log)
        result = doctor("--json", "-", input=b"\n".join([first, bad, second]), status=status)
        assert "standard input, line 2" in result.stderr
        assert json.loads(result.stdout)["requests"] == 2


def test_nothing_to_read(store):
    assert "absent.json" in doctor("absent.json", status=2).stderr
    assert "no request" in doctor("-", input="", status=2).stderr
    assert "kept no requests" in doctor("--store", store, status=2).stderr


def test_an_override_file(project, monkeypatch):
    log, rules = json.dumps(body("messages")), project / "rules.toml"
    assert doctor("-", input=log, status=0).stdout == "0 findings in 1 request.\n"
    monkeypatch.setenv("ASKONCE_PROVIDER_RULES", str(rules))
    rules.write_text('[[models]]\nmatch = "sonnet"\nfamily = "anthropic"\nminimum = 9000')
    assert "none under 9000" in doctor("-", input=log, status=1).stdout
    rules.write_text('[[models]]\nmatch = "sonnet"\nfamily = "anthropic"\nminimun = 9000')
    assert "minimun" in doctor("-", input=log, status=2).stderr
