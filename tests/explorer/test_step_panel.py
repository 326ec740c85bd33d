"""The inspector of a step has each side's own signature, and no row that cannot be reached."""

import pytest
import torch
from torch import nn

import graphscope as gs
from tests.cases.compiles import compiling_afresh
from tests.explorer.asking import ask, text


def panel_sections(trace, step, title):
    panel = ask(trace, "picture", step=step.index, view={})["about"]
    return [section for section in panel["sections"] if section["title"] == title]


def test_each_side_of_a_step_has_its_own_signature():
    program = torch.export.export(nn.Linear(2, 2), (torch.ones(1, 2),))
    with gs.record() as trace:
        program.run_decompositions()
    outputs = {
        section["side"]: section["rows"][-1][1][0]["node"]
        for section in panel_sections(trace, trace.steps[0], "Signature")
    }
    assert outputs == {"before": {"before": "linear"}, "after": {"after": "addmm"}}


@pytest.mark.slow
def test_the_rest_of_many_saved_tensors_unfolds():
    def deep(x):
        for _ in range(63):
            x = x @ x
        return x

    with compiling_afresh(), gs.record() as trace:
        torch.compile(deep, backend="aot_eager")(torch.eye(2, requires_grad=True))
    split = trace.steps[trace.saved_for_backward[0].step]
    (section,) = panel_sections(trace, split, "Saved for backward")
    _label, (rest,) = section["rows"][-1]
    assert rest["text"] == "3 more"
    assert len(text(rest["more"]).splitlines()) == 3
