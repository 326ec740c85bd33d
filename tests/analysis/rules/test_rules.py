import pathlib
import re
from dataclasses import replace

import pytest

import graphscope as gs
from graphscope.analysis import rules
from graphscope.analysis.timeline import Timeline
from graphscope.model import Recording
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import drop_output, two_results

DOCS = pathlib.Path(__file__).parents[3] / "docs"
FILES = pathlib.Path(__file__).parents[2] / "formats" / "fixtures"


@pytest.mark.gaps
def test_a_rule_that_raises_says_so_and_the_others_still_run(monkeypatch):
    def broken(timeline):
        raise KeyError("odd data")

    monkeypatch.setattr(rules, "RULES", (replace(rules.PASS_RAISED, test=broken), rules.IO_CHANGED))
    trace = p.record(p.under_pass_manager, two_results(), [drop_output])
    assert [(f.rule, f.severity) for f in trace.findings] == [("io-changed", "error")]
    assert trace.gaps == ["the rule pass-raised failed: KeyError: 'odd data'"]


def section_of(rule):
    page, _, anchor = rule.manual.partition("#")
    text = (DOCS / page).read_text(encoding="utf-8")
    section = text.split(f"\n### `{anchor}`\n")[1].partition("\n#")[0]
    return " ".join(section.split())


def test_the_manual_has_a_section_for_each_rule_and_no_others():
    text = (DOCS / "findings.md").read_text(encoding="utf-8")
    headings = re.findall(r"^### `(.*)`$", text, re.MULTILINE)
    assert sorted(headings) == sorted(rule.name for rule in rules.RULES)


@pytest.mark.parametrize("rule", rules.RULES, ids=lambda rule: rule.name)
def test_a_rules_section_gives_its_needs_and_its_advice(rule):
    section = section_of(rule)
    needs = section.partition("Needs: ")[2].partition("Advice: ")[0]
    assert re.findall(r"`(\w+)[^`]*`", needs) == list(rule.needs)
    assert f"Advice: {rule.advice}" in section


def test_an_error_has_advice_that_says_it_was_not_tried():
    (finding,) = p.record(p.under_pass_manager, two_results(), [drop_output]).findings
    assert finding.advice == (
        "Keep the model's inputs and outputs, and convert types inside the graph. "
        "graphscope has not tried this on your model. "
        'With gs.record(keep="drop_output"), step.rerun() tries a fix on this pass alone.'
    )


@pytest.mark.gaps
def test_a_note_and_a_users_rule_have_no_advice():
    def interrupt(module):
        raise KeyboardInterrupt

    def uncalibrated(graph):
        return graph.nodes[:1]

    trace = p.record(p.as_named_steps, two_results(), [interrupt], raises=KeyboardInterrupt)
    assert [(finding.severity, finding.advice) for finding in trace.findings] == [("note", None)]
    assert [finding.advice for finding in trace.check(uncalibrated)] == [None]


@pytest.mark.parametrize("can_cause", [True, False])
def test_a_rules_record_decides_whether_an_exception_points_to_it(can_cause, monkeypatch):
    def fail(module):
        raise ValueError("no")

    io_changed = replace(rules.IO_CHANGED, can_cause_exception=can_cause)
    monkeypatch.setattr(rules, "RULES", (rules.PASS_RAISED, io_changed))
    trace = p.record(p.as_named_steps, two_results(), [drop_output, fail], raises=ValueError)
    assert ("may be the cause" in trace.findings[-1].message) == can_cause


def test_an_empty_recording_has_no_finding_and_no_note():
    timeline = Timeline(Recording(()))
    assert rules.results(timeline).findings == ()
    assert rules.exception_note(timeline, ()) is None


@pytest.mark.parametrize("path", sorted(FILES.glob("torch-*/*")), ids=lambda path: path.name)
def test_pytorchs_own_files_have_no_fault(path):
    assert p.faults(gs.load(path)) == []
