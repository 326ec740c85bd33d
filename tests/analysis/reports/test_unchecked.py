"""What `trace.checks` and the overview say that `verify` checked, and did not."""

import contextlib
from collections import Counter

import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge

import graphscope as gs
from tests.analysis.rules import pipelines as p
from tests.verify.stories import copy_last_input


def recorded(run, verify=True):
    with gs.record(verify=verify) as trace, contextlib.suppress(RuntimeError):
        run()
    return trace


def notes(trace):
    return str(trace.summary).partition("###")[0].replace("\\", "")


def ends(trace):
    rows = (row for row in trace.checks if row.kind != "values")
    return [(row.step.name, row.method, row.kind, row.outcome) for row in rows]


def sine():
    return p.exported(lambda _, x: x.sin())


def test_an_export_alone_is_checked_against_the_eager_model():
    trace = recorded(sine)
    (row,) = trace.checks
    assert (row.step.name, row.outcome, row.detail) == (
        "export",
        "same",
        "the results are identical",
    )
    assert row.inputs == "the example and a second call"
    assert (
        "verify checked 1 of 1 link. Values were checked in 1 of 1 changing step. "
        "The eager model was compared with the first graph."
    ) in notes(trace)


def test_without_verify_nothing_is_said_of_checks():
    trace = recorded(sine, verify=False)
    assert "checked" not in notes(trace)
    assert trace.checks == []
    assert "Record with verify=True" in trace.checks._repr_html_()


def test_both_counts_of_changing_steps_agree():
    text = notes(recorded(lambda: p.as_named_steps(sine(), [copy_last_input, p.do_nothing])))
    assert "2 of 4 steps changed the graph" in text
    assert "Values were checked in 2 of 2 changing steps." in text


def test_a_step_that_raised_is_a_link_that_was_not_checked():
    def half_done(module):
        copy_last_input(module)
        raise RuntimeError("no further")

    trace = recorded(lambda: p.as_named_steps(sine(), [half_done]))
    last = trace.checks[-1]
    assert (last.step.name, last.outcome) == ("half_done", "not checked")
    assert "Not checked: it did not finish (1 step)." in notes(trace)


def test_a_compiled_training_step_is_checked_at_both_ends():
    torch.compiler.reset()
    compiled = torch.compile(lambda x: x.cos() * 2, backend="aot_eager")
    trace = recorded(lambda: compiled(torch.ones(2, requires_grad=True)).sum().backward())
    assert ends(trace) == [
        ("Dynamo", None, "eager", "same"),
        *[("aot_eager", None, "final", "same")] * 4,  # Results and gradients, on two inputs.
    ]
    missed = [row.detail for row in trace.checks if row.outcome == "not checked"]
    assert missed == ["it only says where to split the graph"]
    assert "compared with the first graph and what really runs." in notes(trace)


@pytest.mark.slow
def test_a_delegate_that_never_reached_the_runtime_is_a_link_too():
    trace = recorded(lambda: p.in_a_backend(sine(), []))
    assert ends(trace)[-1] == ("ToyBackend", "forward", "runtime", "not checked")
    assert "The runtime was not checked: that takes a to_executorch" in notes(trace)


@pytest.mark.slow
def test_the_overview_counts_the_rows_of_checks_also_in_a_loaded_trace(tmp_path):
    def lower():
        methods = {"noisy": p.exported(lambda _, x: x + torch.rand(2, 4)), "sine": sine()}
        to_edge(methods, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()

    recorded(lower).save(tmp_path / "run.gscope")
    trace = gs.load(tmp_path / "run.gscope")
    assert ("to_executorch", "noisy", "runtime", "not checked") in ends(trace)
    assert ("to_executorch", "sine", "final", "same") in ends(trace)
    total = len(trace.checks)
    made = total - Counter(row.outcome for row in trace.checks)["not checked"]
    assert f"verify checked {made} of {total} links." in notes(trace)
    assert (
        "The runtime was not checked in 1 of 2 links. "
        "Not checked: it draws random numbers (1 link)."
    ) in notes(trace)


def test_an_overview_of_several_exports_is_not_titled_after_the_first():
    def export_both():
        for model in (torch.nn.ReLU(), torch.nn.Tanh()):
            torch.export.export(model, (torch.ones(2),))

    assert notes(recorded(export_both)).startswith("## 2 models")
