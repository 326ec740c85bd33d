"""Ends a run with the findings of the tests that passed, and reports a worker that crashed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from graphscope.analysis.wording import counted
from graphscope.api.functions import load
from graphscope.model.text import visible
from graphscope.pytest_plugin.failures import add_to_report, by_severity, finding_lines, keep
from graphscope.pytest_plugin.files import Folder
from graphscope.pytest_plugin.result import Result, result_of

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter

_MOST_LINES = 20


class SummarizeRun:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._results: list[tuple[str, Result]] = []
        """With the id of each test."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := result_of(report):
            self._results.append((report.nodeid, result))

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """xdist calls this for the test whose worker died, and which has left its journal."""
        files = self._folder.files_of(crashitem)
        if not files.trace.exists():
            return
        try:
            trace = load(files.trace)
            if not trace.steps:
                files.delete_all()
                return
            add_to_report(report, [*finding_lines(trace, trace.findings), *keep(trace, files)])
            result = Result(recorded=True, kept=True)
        except Exception as error:  # noqa: BLE001 - the other tests must still run
            result = Result(problems=[f"could not be reported: {error}"])
        result.attach_to(report)

    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        if self._results:
            terminalreporter.section("graphscope")
            for line in self._lines(is_verbose=terminalreporter.verbosity > 0):
                terminalreporter.line(visible(line))

    def _lines(self, is_verbose: bool) -> Iterator[str]:
        for test, result in self._results:
            if result.unshown:
                yield f"{test} has a subtest that failed:"
                yield from (f"  {line}" for line in result.unshown)
        lines = [*self._problems(), *self._headings()]
        shown = lines if is_verbose else lines[:_MOST_LINES]
        yield from shown
        if len(shown) < len(lines):
            yield f"and {len(lines) - len(shown)} more, which -v lists"
        if kept := sum(result.kept for _, result in self._results):
            yield f"kept the traces of {counted(kept, 'failed test')} in {self._folder.path}"
        yield self._count()

    def _problems(self) -> Iterator[str]:
        tests_by_problem = defaultdict(list)
        for test, result in self._results:
            for problem in result.problems:
                tests_by_problem[problem].append(test)
        for problem, (first, *others) in tests_by_problem.items():
            subject = f"{first}, like {counted(len(others), 'other test')}," if others else first
            yield f"{subject} {problem}"

    def _headings(self) -> Iterator[str]:
        for test, result in self._results:
            for heading in result.headings:
                yield f"{test}: {heading}"

    def _count(self) -> str:
        passed = [result for _, result in self._results if result.passed and result.recorded]
        if not passed:
            return "no test that passed recorded a step"
        tests = f"{counted(len(passed), 'test')} that passed and recorded a step"
        severities = [severity for result in passed for severity in result.severities]
        if not severities:
            return f"no findings in {tests}"
        return f"{counted(len(severities), 'finding')} ({by_severity(severities)}) in {tests}"
