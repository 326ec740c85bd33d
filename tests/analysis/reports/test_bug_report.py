"""The Markdown of "Copy as a bug report"."""

import torch

from tests.explorer.asking import ask


def test_a_bug_report_has_the_versions_the_step_the_nodes_and_the_diff(saved):
    report = ask(saved("constant_lift_faulty"), "report", finding=0)
    assert f"torch {torch.__version__}" in report
    assert "lift_each_read" in report and "c_table_1" in report
    assert "```diff\n--- before" in report
    assert "gs.shrink(" in report
