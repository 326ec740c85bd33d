"""The Markdown of "Copy as a bug report"."""

from dataclasses import replace

import pytest
import torch
from torch import fx

import graphscope as gs
from graphscope.analysis.analysis import Analysis
from graphscope.model import Failure, Recording, Step
from graphscope.model.step import CRASHED
from tests.analysis.rules import pipelines as p
from tests.analysis.rules.test_io_changed import drop_output, two_results
from tests.explorer.asking import ask


def reports(analysis):
    grave = [finding for finding in analysis.findings if finding.severity != "note"]
    return list(analysis.bug_reports(grave).values())


def refuse_tanh(module):
    for node in module.graph.nodes:
        if "tanh" in node.name:
            raise ValueError("no ``` tanh")


def test_a_bug_report_has_the_versions_the_step_the_nodes_and_the_diff(saved):
    report = ask(saved("constant_lift_faulty"), "report", finding=0)
    assert f"torch {torch.__version__}" in report
    assert "lift_each_read" in report and "c_table_1" in report
    assert "```diff\n--- before" in report
    assert "Advice: Lift each tensor once" in report


def test_a_pass_that_raised_has_its_traceback_and_the_graph_around_its_node():
    def model(_, x):
        for position in range(200):
            x = x.tanh() if position == 150 else x.sin()
        return x

    trace = p.record(p.under_pass_manager, p.exported(model), [refuse_tanh], raises=Exception)
    (report,) = reports(trace._analysis)
    assert "````text\nTraceback (most recent call last):\n" in report
    assert 'raise ValueError("no ``` tanh")\n' in report
    assert "\nValueError: no ``` tanh\n````" in report
    assert "The graph that the step was given, 60 of 203 lines" in report
    assert "= aten.tanh.default(sin_149)" in report and "gs.shrink(" in report
    assert " sin_3:" not in report


def test_shrink_is_advised_for_the_fault_that_it_would_go_after():
    def fail(module):
        raise ValueError("no")

    def lower(edits):
        p.as_named_steps(two_results(), edits)

    (alone,) = reports(p.record(lower, [drop_output])._analysis)
    assert "gs.shrink(" in alone
    both = reports(p.record(lower, [drop_output, fail], raises=ValueError)._analysis)
    assert ["gs.shrink(" in report for report in both] == [False, True]


def compiled():
    def backend(module, inputs):
        refuse_tanh(module)

    torch.compiler.reset()
    torch.compile(lambda x: x.tanh(), backend=backend)(torch.ones(2))


def traced():
    p.PassManager([refuse_tanh])(fx.symbolic_trace(lambda x: x.tanh()))


def refused_export():
    p.exported(lambda _, x: x.tanh() if x.sum() > 0 else x)


@pytest.mark.parametrize("run", [compiled, traced, refused_export])
def test_shrink_is_not_advised_where_there_is_no_exported_program(run):
    (report,) = reports(p.record(run, raises=Exception)._analysis)
    assert "Traceback (most recent call last):" in report
    assert "gs.shrink" not in report


def test_a_crash_has_the_graph_and_advice_that_leaves_the_readers_process_alive():
    with gs.record() as trace:
        p.exported(lambda _, x: x.tanh())
    recording = trace._analysis.recording
    given = recording.steps[0].after
    step = Step(0, "segfaults", "pass", before=given, error=Failure(CRASHED, ""))
    (report,) = reports(Analysis(Recording((step,), lineage={}, crashed=True)))
    assert "The graph that the step was given:" in report and "aten.tanh.default(" in report
    assert "faulthandler" in report
    assert "gs.shrink" not in report and "Traceback" not in report


def test_shrink_is_not_advised_for_a_file_whose_lowering_nobody_saw():
    trace = p.record(lambda: p.as_named_steps(two_results(), [drop_output]))
    (report,) = reports(Analysis(replace(trace._analysis.recording, lineage=None)))
    assert "gs.shrink" not in report
