"""A backend team runs its tests with `--graphscope`."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest

import graphscope as gs
from graphscope.pytest_plugin.files import Folder
from tests.pytest_plugin.suites import LOWERING, PASSES, run_pytest

pytestmark = pytest.mark.slow


class Run(NamedTuple):
    printed: str
    failures: dict[str, str]
    """The text of each failure and error in JUnit's XML, by the test's name."""
    traces: Path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One run, in a folder that an earlier run and the user have left files in."""
    folder = tmp_path_factory.mktemp("team")
    traces = folder / "graphscope-traces"
    traces.mkdir()
    stale = Folder(traces).files_of("test_passes.py::test_right")
    for path in (stale.trace, stale.page, traces / "mine.gscope", traces / "mine.html"):
        path.write_text("from before")
    options = ("-W", "error", "--show-capture=no", "--junitxml=junit.xml")
    _, printed = run_pytest(
        folder, *options, "--graphscope", "test_passes.py", lowering=LOWERING, test_passes=PASSES
    )
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    failures = {}
    for case in cases:
        for failure in (*case.findall("failure"), *case.findall("error")):
            failures[case.get("name")] = failure.text
    return Run(printed, failures, traces)


def test_each_test_keeps_its_own_outcome(run):
    assert "7 failed, 7 passed, 1 skipped, 1 xfailed, 2 errors" in run.printed.splitlines()[-1]


@pytest.mark.parametrize("test", ["test_unit", "test_setup", "test_teardown"])
def test_a_failed_test_shows_its_findings_and_keeps_its_trace_and_page(run, test):
    text = run.failures[test]
    assert "error: values-changed at step 2, SwapTanh\n  SwapTanh changed the results" in text
    trace, page = re.search("^trace: (.*)\npage: (.*)", text, re.M).groups()
    assert f"trace: {trace}\n" in run.printed
    assert [found.rule for found in gs.load(trace).findings] == ["values-changed"]
    assert Path(page).read_text(encoding="utf-8").lower().startswith("<!doctype html>")


def test_a_step_name_cannot_act_on_the_terminal(run):
    assert "error: values-changed at step 2, Swap\\x1b[2JTanh" in run.printed
    assert "\x1b" not in run.printed


def test_a_failure_with_no_step_is_reported_as_ever(run):
    assert "graphscope" not in run.failures["test_fails_with_no_step"]


@pytest.mark.parametrize("test", ["test_second", "test_third"])
def test_a_later_user_of_a_fixture_gets_its_findings_and_no_other_tests(run, test):
    text = run.failures[test]
    assert "shared, which was recorded with test_passes.py::TestShared::test_first:" in text
    assert re.findall("^error: .*", text, re.M) == ["error: values-changed at step 2, InFixture"]


def test_the_findings_of_a_failed_subtest_come_at_the_end(run):
    assert (
        "test_passes.py::test_with_subtests has a subtest that failed:\n"
        "  error: values-changed at step 2, InSubtest\n"
    ) in run.printed


def test_the_run_ends_with_the_findings_of_tests_that_passed(run):
    assert (
        "test_passes.py::test_wrong_but_passes: error: values-changed at step 2, SwapTanh\n"
        "test_passes.py::TestShared::test_first: error: values-changed at step 2, InFixture\n"
        "test_passes.py::TestShared::test_first: error: values-changed at step 5, InFirstTest\n"
        f"kept the traces of 7 failed tests in {run.traces}\n"
        "3 findings (3 errors) in 4 tests that passed and recorded a step\n"
    ) in run.printed
    assert "test_in_a_thread was not checked whole: steps ran in another thread" in run.printed


def test_only_failed_tests_and_the_user_have_files_in_the_folder(run):
    stems = [path.stem.rsplit("-", 1)[0] for path in run.traces.iterdir()]
    assert len(stems) == 16
    assert {stem.removeprefix("test_passes-") for stem in stems} == {
        "mine",
        "test_wrong",
        "test_setup",
        "test_teardown",
        "test_with_subtests",
        "TestCase-test_unit",
        "TestShared-test_second",
        "TestShared-test_third",
    }


IN_A_WORKER = """
import os
from lowering import check, lower

def test_wrong():
    check(lower())

def test_wrong_but_passes():
    lower()

def test_crash():
    lower(name="Crashes", meanwhile=lambda: os._exit(1))
"""


def test_xdist_reports_the_same_and_the_step_in_which_a_worker_died(tmp_path):
    options = ("-n1", "--max-worker-restart=0", "--graphscope=out/traces")
    _, printed = run_pytest(tmp_path, *options, lowering=LOWERING, test_passes=IN_A_WORKER)
    assert "\nerror: values-changed at step 2, SwapTanh\n" in printed
    assert "\nerror: crashed at step 2, Crashes\n" in printed
    assert "\n1 finding (1 error) in 1 test that passed and recorded a step\n" in printed
    kept = sorted(path.suffix for path in (tmp_path / "out" / "traces").iterdir())
    assert kept == [".gscope", ".gscope", ".html", ".html"]
