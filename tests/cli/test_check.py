"""`graphscope check`, as a CI job uses it."""

import json

import pytest

import graphscope as gs
from graphscope import formats
from graphscope.model import Recording, Step
from tests.cli.samples import with_finding


@pytest.mark.parametrize(("severity", "status"), [("error", 1), ("warning", 0), ("note", 0)])
def test_check_fails_on_an_error_alone(severity, status, run):
    done, printed, _ = run("check", "--json", with_finding(severity, "It broke."))
    assert done == status
    assert json.loads(printed) == [
        {
            "severity": severity,
            "rule": "a-rule",
            "step": 1,
            "step_name": "Demo",
            "nodes": ["x"],
            "message": "It broke.",
            "key": gs.load("run.gscope").findings[0].key,
            "advice": None,
        }
    ]


@pytest.mark.parametrize(
    ("steps", "words"), [((), "nothing was recorded"), ((Step(0, "Lost", "pass"),), "no graph")]
)
def test_check_does_not_pass_a_trace_with_nothing_in_it(steps, words, run):
    formats.save(Recording(steps), "run.gscope")
    status, _, errors = run("check", "run.gscope")
    assert (status, errors.count("\n")) == (2, 1)
    assert words in errors
    assert run("check", "run.gscope", "--json")[:2] == (2, "[]\n")
