"""`graphscope check`, as a CI job uses it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import graphscope as gs
from graphscope import formats
from graphscope.analysis import rules
from graphscope.model import Counts, Finding, Graph, Node, Recording, Step, Summary

FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"
GRAPH = Graph((Node("x", "placeholder", "x"),))
STEPS = (Step(0, "to_edge", "stage", after=GRAPH), Step(1, "Demo", "pass", 0, None, GRAPH, GRAPH))
FAILED = "the check Values failed: KeyError: 'odd'"

KEEP_HINT = 'With gs.record(keep="Demo"), step.rerun() tries a fix on this pass alone.'


def saved(*findings, **fields):
    summary = Summary((Counts(), Counts()), findings)
    formats.save(Recording(STEPS, summary=summary, **fields), "run.gscope")
    return "run.gscope"


@pytest.mark.parametrize(("severity", "status"), [("error", 1), ("warning", 0), ("note", 0)])
def test_check_fails_on_an_error_alone(severity, status, run):
    file = saved(Finding("a-rule", severity, 1, ("x",), "It broke."))
    done, printed, _ = run("check", "--json", file)
    assert done == status
    assert json.loads(printed) == [
        {
            "severity": severity,
            "rule": "a-rule",
            "step": 1,
            "step_name": "Demo",
            "nodes": ["x"],
            "sources": [],
            "message": "It broke.",
            "key": gs.load("run.gscope").findings[0].key,
            "advice": None if severity == "note" else KEEP_HINT,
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


def test_check_does_not_pass_a_trace_in_which_an_instrument_failed(run):
    status, printed, errors = run("check", saved(gaps=(FAILED,), internal_errors=(FAILED,)))
    assert (status, printed) == (2, "no findings in 2 steps\n")
    assert errors.splitlines()[-1] == (
        "graphscope: run.gscope was not checked whole, so a fault may have been missed: "
        f"1 part of the check failed. The first: {FAILED}"
    )


def test_the_json_has_an_internal_error_as_an_error(run):
    status, printed, errors = run("check", "--json", saved(internal_errors=(FAILED,)))
    (entry,) = json.loads(printed)
    assert status == 2
    assert (entry["severity"], entry["rule"]) == ("error", "internal-error")
    assert entry["message"] == FAILED
    assert "was not checked whole" in errors


@pytest.mark.gaps
@pytest.mark.parametrize("source", [True, False])
def test_check_does_not_pass_a_trace_in_which_a_rule_failed(source, run, monkeypatch):
    formats.save(Recording(STEPS), "raw.gscope")
    with monkeypatch.context() as patch:
        patch.setattr(rules, "RULES", (replace(rules.DIM_ORDER, test=lambda timeline: 1 / 0),))
        assert run("check", "raw.gscope")[0] == 2
        gs.load("raw.gscope").save("run.gscope", source=source)
    assert run("check", "raw.gscope")[0] == 0
    status, _, errors = run("check", "run.gscope")
    assert status == 2
    assert "was not checked whole" in errors


def test_an_error_that_was_found_counts_before_an_internal_error(run):
    file = saved(Finding("a-rule", "error", 1, (), "It broke."), internal_errors=(FAILED,))
    status, _, errors = run("check", file)
    assert status == 1
    assert "was not checked whole" in errors


def test_any_other_gap_passes_whatever_it_says(run):
    status, _, errors = run("check", saved(gaps=(FAILED,)))
    assert (status, errors) == (0, f"graphscope: gap: {FAILED}\n")


def test_what_an_etrecord_cannot_hold_passes(run):
    file = str(next(FIXTURES.glob("torch-*/*etrecord*")))
    status, _, errors = run("check", file)
    assert status == 0
    assert "gap: " in errors


@pytest.mark.gaps
def test_check_does_not_pass_a_recording_whose_reader_failed(run, monkeypatch):
    from torch import fx

    from graphscope.capture.snapshot.meta_readers import READERS, Reader

    monkeypatch.setitem(READERS, "mine", Reader(lambda value: 1 / 0))
    module = fx.symbolic_trace(lambda x: x.relu())
    with pytest.warns(RuntimeWarning), gs.record(save="run.gscope"), gs.step("edit", module):
        module.graph.output_node().meta["mine"] = object()
    status, _, errors = run("check", "run.gscope")
    assert status == 2
    assert "ZeroDivisionError" in errors


@pytest.mark.gaps
def test_check_does_not_pass_a_recording_that_was_interrupted(run):
    from torch import fx

    module = fx.symbolic_trace(lambda x: x.relu())
    with pytest.raises(KeyboardInterrupt), gs.record(save="run.gscope"):
        with gs.step("edit", module):
            pass
        raise KeyboardInterrupt
    status, _, errors = run("check", "run.gscope")
    assert status == 2
    assert "run.gscope was not checked whole: its recording was interrupted" in errors


def test_check_and_report_print_the_advice_that_was_tried(run):
    advice = "Export with a maximum. graphscope tried this."
    file = saved(Finding("a-rule", "error", 1, ("x",), "It broke.", advice=advice))
    assert f"  It broke.\n  {advice} {KEEP_HINT}\n" in run("check", file)[1]
    assert f"It broke. {advice}" in run("report", file)[1]
