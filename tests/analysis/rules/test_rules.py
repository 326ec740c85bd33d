import pathlib
from dataclasses import replace

import pytest

import graphscope as gs
from graphscope.analysis import rules
from graphscope.analysis.timeline import Timeline
from graphscope.model import Recording
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import drop_output, two_results

FILES = pathlib.Path(__file__).parents[2] / "formats" / "fixtures"


@pytest.mark.gaps
def test_a_rule_that_raises_says_so_and_the_others_still_run(monkeypatch):
    def broken(timeline):
        raise KeyError("odd data")

    monkeypatch.setattr(rules, "RULES", (replace(rules.PASS_RAISED, test=broken), rules.IO_CHANGED))
    trace = p.record(p.under_pass_manager, two_results(), [drop_output])
    assert [(f.rule, f.severity) for f in trace.findings] == [("io-changed", "error")]
    assert trace.gaps == ["the rule pass-raised failed: KeyError: 'odd data'"]


def test_an_empty_recording_has_no_finding_and_no_culprit():
    timeline = Timeline(Recording(()))
    assert rules.results(timeline).findings == ()
    assert rules.culprit(timeline, ()) is None


@pytest.mark.parametrize("path", sorted(FILES.glob("torch-*/*")), ids=lambda path: path.name)
def test_pytorchs_own_files_have_no_fault(path):
    assert p.faults(gs.load(path)) == []
