"""The pytest plugin. Every test run loads it, so all else is imported only when a fixture is asked for."""

from __future__ import annotations  # older versions of pytest lack some of the classes

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from askonce.pytest_plugin.report import UNUSED_ACTIONS, Report

if TYPE_CHECKING:
    from askonce.pytest_plugin.recording import Recording

_MODES = ("replay-only", "record-missing", "record-all")
_REPORT = "askonce-report"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("askonce", "recorded LLM calls")
    modes = "replay-only (the default) calls no provider; record-missing records what is new, record-all all."
    group.addoption("--askonce-mode", choices=_MODES, help=modes)
    group.addoption("--askonce-unused", choices=UNUSED_ACTIONS, help="What to do with recordings that no test used.")
    parser.addini("askonce_mode", modes, default="replay-only")
    parser.addini("askonce_recordings", "The folder of the recordings. [default: tests/recordings]", default="")
    parser.addini("askonce_mask", "What to overlook in requests: a regular expression on each line.", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Report(config), _REPORT)


@pytest.fixture(scope="session")
def askonce_recording(pytestconfig: pytest.Config) -> Iterator[Recording]:
    """Recorded LLM calls: `askonce_recording.wrap(client)` is a client that replays them."""
    from askonce.pytest_plugin.recording import Recording

    report = pytestconfig.pluginmanager.get_plugin(_REPORT)
    assert isinstance(report, Report)
    mode = pytestconfig.getoption("askonce_mode") or pytestconfig.getini("askonce_mode")
    if mode not in _MODES:
        raise pytest.UsageError(f"askonce_mode must be one of {', '.join(_MODES)}, not {mode!r}")
    recording = Recording(pytestconfig.rootpath, report.folder, mode, pytestconfig.getini("askonce_mask"))
    report.recording = recording
    recording.begin(report.test)
    try:
        yield recording
    finally:
        report.end_test()
        report.recording = None
        report.add(recording.close())


@pytest.fixture
def askonce_proxy(askonce_recording: Recording, monkeypatch: pytest.MonkeyPatch) -> str:
    """For code that makes its own clients: points the SDKs' variables at a server that replays. Gives its URL."""
    url, variables = askonce_recording.serve()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return url
