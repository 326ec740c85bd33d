"""The hooks that put a recording around each test."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import pytest

from graphscope.pytest_plugin.files import Files, Folder
from graphscope.pytest_plugin.recorded_test import RecordedTest, SharedFixture

if TYPE_CHECKING:
    from _pytest.fixtures import FixtureDef

Fixture: TypeAlias = "FixtureDef[Any]"
Wrapper: TypeAlias = Generator[None, Any, Any]


class RecordTests:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._times_run: Counter[str] = Counter()
        self._files: Files | None = None
        self._test: RecordedTest | None = None
        """The one that is running."""
        self._new_fixtures: dict[Fixture, range] = {}
        """The steps of each fixture that it has set up, and that will outlive it."""
        self._shared: dict[Fixture, SharedFixture] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self._files = self._folder.files_of(item.nodeid, self._times_run[item.nodeid])
        self._times_run[item.nodeid] += 1
        try:
            return (yield)
        except BaseException as interrupt:
            if self._test is not None:
                self._test.abandon(interrupt)
            raise
        finally:
            self._test = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Wrapper:
        """A plugin that retries a test calls this again, and the last try counts."""
        __tracebackhide__ = True
        if self._files is not None:
            self._test = RecordedTest(self._folder, self._files)
            self._test.begin()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Fixture) -> Wrapper:
        __tracebackhide__ = True
        test = self._test
        if test is None or fixturedef.scope == "function":
            return (yield)
        first_step = test.step_count
        try:
            return (yield)
        finally:
            if steps := range(first_step, test.step_count):
                self._new_fixtures[fixturedef] = steps

    def pytest_fixture_post_finalizer(self, fixturedef: Fixture) -> None:
        self._new_fixtures.pop(fixturedef, None)
        self._shared.pop(fixturedef, None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Wrapper:
        """The last checks run here, while pytest still captures what they print."""
        __tracebackhide__ = True
        try:
            outcome = yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException:
            self._end_recording()
            raise
        self._end_recording()
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Wrapper:
        """It is outermost, and so sees the outcome that `xfail` and unittest make of a test."""
        report: pytest.TestReport = yield
        if self._test is None:
            return report
        if report.when == "teardown" or (report.when == "setup" and not report.passed):
            self._end_recording()
        used = set(_fixtures_of(item))
        shared = [steps for fixture, steps in self._shared.items() if fixture in used]
        self._test.note_report(report, shared)
        if report.when == "teardown":
            self._share_fixtures(item, self._test)
        return report

    def _end_recording(self) -> None:
        if self._test is not None:
            self._test.end()

    def _share_fixtures(self, item: pytest.Item, test: RecordedTest) -> None:
        if recording := test.recording:
            for fixture, steps in self._new_fixtures.items():
                self._shared[fixture] = SharedFixture(
                    fixture.argname, steps, item.nodeid, recording
                )
        self._new_fixtures.clear()


def _fixtures_of(item: pytest.Item) -> Iterator[Fixture]:
    """Only the private request tells namesakes apart, and knows of `getfixturevalue`."""
    request = getattr(item, "_request", None)
    yield from getattr(request, "_fixture_defs", {}).values()
    # Those lack a fixture that raised, and one that another overrides and uses.
    for name, namesakes in getattr(request, "_arg2fixturedefs", {}).items():
        for fixture in reversed(namesakes):
            yield fixture
            if name not in fixture.argnames:  # It does not use the one that it overrides.
                break
