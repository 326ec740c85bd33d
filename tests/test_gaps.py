"""The watch for gaps, which every other test relies on."""

import pytest

TESTS = """
from dataclasses import replace

import pytest

from graphscope.analysis import rules
from graphscope.analysis.analysis import Analysis
from graphscope.model import Recording, Step

RECORDED = {"graphscope": "1.0"}
STEP = Step(0, "Pass", "pass")

def test_gap_of_a_recording():
    Recording((), versions=RECORDED, gaps=("one",))

def test_gap_of_a_step():
    Recording((replace(STEP, gaps=("two",)),), versions=RECORDED)

def test_failed_rule(monkeypatch):
    monkeypatch.setattr(rules, "RULES", (replace(rules.CRASHED, test=lambda timeline: 1 / 0),))
    assert Analysis(Recording((STEP,))).findings == ()

@pytest.mark.gaps
def test_expected_gap():
    Recording((), versions=RECORDED, gaps=("three",))

def test_what_a_file_cannot_hold():
    Recording((), gaps=("four",))
"""


@pytest.mark.gaps
def test_only_a_gap_that_was_not_expected_fails_a_test(pytester):
    pytester.makepyfile(TESTS)
    result = pytester.runpytest_inprocess("-p", "tests.gaps", "-rE", "--disable-plugin-autoload")
    result.assert_outcomes(passed=5, errors=3)
    failed = ["test_gap_of_a_recording", "test_gap_of_a_step", "test_failed_rule"]
    result.stdout.fnmatch_lines([f"ERROR *::{name}*" for name in failed])
