"""The recording of one test, from its setup to the end of its call."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from graphscope.api.recording import Record
from graphscope.api.trace import Trace, analysis_of
from graphscope.model import GraphscopeError, Recording
from graphscope.pytest_plugin.failures import add_to_report, finding_lines, heading, keep
from graphscope.pytest_plugin.files import Files, Folder
from graphscope.pytest_plugin.result import Result


@dataclass(frozen=True, slots=True)
class SharedFixture:
    """A fixture that outlives a test. Its steps are in the trace of the first test that used it."""

    name: str
    steps: range
    first_test: str
    recording: Recording


class RecordedTest:
    """No exception of graphscope's leaves it, and no warning."""

    def __init__(self, folder: Folder, files: Files) -> None:
        self._folder = folder
        self._files = files
        self._record: Record | None = None
        """None unless the recording is running."""
        self._trace: Trace | None = None
        self._result = Result()
        self._has_failed = False
        self._lines: list[str] | None = None
        """About its failure."""

    def begin(self) -> None:
        with self._guarded("could not be recorded"):
            self._files.delete_all()
            try:
                self._folder.prepare()
                journal = self._files.trace
            except GraphscopeError:
                journal = None  # If the test fails, its report says why there is no trace.
            record = Record(verify=True, profile=False, file=journal, warns=False)
            self._trace = record.__enter__()
            self._record = record

    def end(self, interrupt: BaseException | None = None) -> None:
        """The test's own exception is not passed on, since it would get a note."""
        record, self._record = self._record, None
        if record is None:
            return
        with self._guarded("was not checked whole"):
            record.__exit__(type(interrupt) if interrupt else None, interrupt, None)

    def abandon(self, interrupt: BaseException) -> None:
        """The run stops at this test. What it has recorded may tell why it had to be stopped."""
        self.end(interrupt)
        if not self.step_count and self._lines is None:
            self._files.delete_all()

    @property
    def step_count(self) -> int:
        recording = self.recording
        return len(recording.steps) if recording else 0

    @property
    def recording(self) -> Recording | None:
        return analysis_of(self._trace).recording if self._trace is not None else None

    def note_report(self, report: pytest.TestReport, fixtures: Sequence[SharedFixture]) -> None:
        self._has_failed |= report.failed
        if report.when == "call":
            if self._record is not None:
                return  # It is a subtest's, and the test goes on.
            self._result.passed = report.passed
        with self._guarded("could not be reported"):
            if self._has_failed and self._lines is None:
                self._lines = self._keep_traces(fixtures)
                if not report.failed:
                    self._result.unshown = self._lines
                elif self._lines:
                    add_to_report(report, self._lines)
            if report.when == "teardown":
                self._conclude(fixtures)
        if report.when == "teardown":
            self._result.attach_to(report)

    def _keep_traces(self, fixtures: Sequence[SharedFixture]) -> list[str]:
        self._files.delete_all()
        lines: list[str] = []
        kept = 0
        if self._trace is not None and self.step_count:
            lines += finding_lines(self._trace, self._trace.findings)
            lines += keep(self._trace, self._files)
            kept += 1
        elif self._trace is not None:
            lines += [f"gap: {gap}" for gap in self._trace.gaps]
        for first_test in dict.fromkeys(fixture.first_test for fixture in fixtures):
            together = [fixture for fixture in fixtures if fixture.first_test == first_test]
            lines += _keep_shared_trace(together, self._files.nth(kept))
            kept += 1
        self._result.kept = self._files.trace.exists()
        return lines

    def _conclude(self, fixtures: Sequence[SharedFixture]) -> None:
        result = self._result
        result.recorded = bool(self.step_count or fixtures)
        if self._has_failed:
            result.passed = False
            return
        self._files.delete_all()
        if self._trace is None or not result.passed:
            return
        findings = self._trace.findings
        result.severities = [finding.severity for finding in findings]
        result.headings = [heading(finding) for finding in findings if finding.severity != "note"]
        # With no step, a gap tells of steps that were missed, as those of another thread are.
        for gap in (self._trace.internal_errors if self.step_count else self._trace.gaps)[:1]:
            result.problems.append(f"was not checked whole: {gap}")

    @contextmanager
    def _guarded(self, consequence: str) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        except Exception as error:  # noqa: BLE001 - a test's outcome is its own
            self._result.problems.append(f"{consequence}: {type(error).__name__}: {error}")


def _keep_shared_trace(fixtures: Sequence[SharedFixture], files: Files) -> list[str]:
    """The fixtures were set up for one earlier test, whose own findings are left out."""
    first = fixtures[0]
    trace = Trace(lambda: first.recording)
    steps = {index for fixture in fixtures for index in fixture.steps}
    findings = [finding for finding in trace.findings if finding.step.index in steps]
    names = ", ".join(fixture.name for fixture in fixtures)
    return [
        f"In the setup of {names}, which was recorded with {first.first_test}:",
        *finding_lines(trace, findings),
        *keep(trace, files),
    ]
