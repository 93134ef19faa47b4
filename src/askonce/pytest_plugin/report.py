"""The summary of a test run's recordings, and what becomes of those that no test used."""

from __future__ import annotations  # older versions of pytest lack some of the classes

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from askonce.pytest_plugin.recording import Recording

UNUSED_ACTIONS = ("report", "fail", "delete")

_SELECTING_OPTIONS = ("keyword", "markexpr", "deselect", "lf", "stepwise", "collectonly", "setuponly", "setupplan")
_SHOWN = 10


class Report:
    """Gathers which recordings a run used, also from xdist's workers. Silent unless the fixture was used."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._action = config, config.getoption("askonce_unused")
        self._usage: dict[str, set[str]] = {}  # "found", "replayed" and "written" files, and "misses"
        self._all_ran, self._lines = True, list[str]()
        self.recording: Recording | None = None
        self.test, self._passed, self._missed = "", True, list[str]()
        usual = "tests/recordings" if (config.rootpath / "tests").is_dir() else "recordings"
        self.folder = (config.rootpath / (config.getini("askonce_recordings") or usual)).resolve()

    def add(self, usage: dict[str, list[str]]) -> None:
        for kind, items in usage.items():
            self._usage.setdefault(kind, set()).update(items)

    def end_test(self) -> None:
        if self.recording:
            self._missed += self.recording.take_misses()
            self.recording.end(self._passed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.test, self._passed = item.nodeid, True
        if self.recording:
            self.recording.begin(self.test)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        """A miss fails its test, whatever the application made of the error."""
        report = (yield).get_result()
        misses, self._missed = self._missed + (self.recording.take_misses() if self.recording else []), []
        if misses and report.passed:
            report.outcome, report.longrepr = "failed", "\n".join(f"askonce: not recorded: {each}" for each in misses)
        self._passed &= report.passed
        if report.when == "teardown":
            self.end_test()

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        self._all_ran &= not items

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        self._all_ran &= report.passed

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._all_ran &= report.passed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        usage, all_ran = getattr(node, "workeroutput", {}).get("askonce", ({}, False))
        self.add(usage)
        self._all_ran &= all_ran

    @pytest.hookimpl(trylast=True)  # after the fixtures' teardown
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["askonce"] = {kind: list(items) for kind, items in self._usage.items()}, self._all_ran
        elif self._usage:
            self._conclude(session, self._all_ran and not exitstatus and self._selects_all())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("askonce")
            for line in self._lines:
                terminalreporter.line(line)

    def _selects_all(self) -> bool:
        config = self._config
        ignores = any(each.startswith("--ignore") for each in config.invocation_params.args)
        if ignores or any(map(vars(config.option).get, _SELECTING_OPTIONS)):
            return False
        here = config.invocation_params.dir
        if here == config.rootpath and not config.getoption("file_or_dir"):
            return True
        given = [(here / each).resolve() for each in config.args]
        usual = config.getini("testpaths") or ["tests" if (config.rootpath / "tests").is_dir() else "."]
        return all(any((config.rootpath / each).resolve().is_relative_to(path) for path in given) for each in usual)

    def _conclude(self, session: pytest.Session, is_whole: bool) -> None:
        found, replayed, written, misses = (self._usage[kind] for kind in ("found", "replayed", "written", "misses"))
        unused = sorted(each for each in found - replayed - written if Path(each).exists())
        counts = f"{len(replayed - written)} replayed, {len(written)} recorded, {len(unused)} unused"
        self._lines = [f"{counts} in {self.folder}"]
        if misses:
            self._lines += [f"Not recorded: {detail}" for detail in sorted(misses)[:_SHOWN]]
            self._lines.append("To record what is missing, run with --askonce-mode=record-missing.")
        if unused and not is_whole:
            self._lines.append("Some tests were left out, skipped or failed, and may need the unused recordings.")
        if is_whole or self._action:
            deletes = is_whole and self._action == "delete"
            shown = unused if self._action else unused[:_SHOWN]
            label = "Deleted" if deletes else "Unused"
            self._lines += [f"{label}: {Path(each).relative_to(self.folder)}" for each in shown]
            if len(shown) < len(unused):
                self._lines.append("To list them all, run with --askonce-unused=report.")
            for each in unused if deletes else ():
                Path(each).unlink(missing_ok=True)
        if unused and is_whole and self._action == "fail":
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
