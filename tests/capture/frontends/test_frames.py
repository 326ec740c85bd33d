"""The steps of a compiled frame, and why Dynamo broke or recompiled it."""

import _thread
import inspect
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import BackendCompilerFailed, Unsupported
from torch._functorch.partitioners import default_partition

import graphscope as gs
from tests.cases.compiles import BrokenInTwo, ScaledTanh, multiply_for_divide
from tests.explorer.asking import ask, sections

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("afresh")]
X = torch.arange(32.0).reshape(4, 8) / 10 - 1


def names(steps):
    return [step.name for step in steps]


def frames(trace):
    return [step for step in trace.steps if step.parent is None]


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return first + next(offset for offset, line in enumerate(lines) if words in line)


def errors(trace):
    return [(f.rule, f.step.name, f.nodes) for f in trace.findings if f.severity != "note"]


def test_each_frame_is_a_subtree_and_a_late_backward_goes_under_its_own(tmp_path):
    with gs.record(save=tmp_path / "run.gscope") as live:
        torch.compile(BrokenInTwo(), backend="aot_eager")(X).backward()
    start, end = line_of(BrokenInTwo, "def forward"), line_of(BrokenInTwo, "graph_break")
    for trace in (live, gs.load(tmp_path / "run.gscope")):
        first, second = frames(trace)
        assert first.name == f"forward (compiles.py:{start})"
        assert second.name == f"forward, resumed (compiles.py:{end})"
        for frame, op in ((first, "aten.cos.default"), (second, "aten.tanh_backward.default")):
            assert names(frame.children) == ["Dynamo", "aot_eager"]
            traced, split, forward, backward = frame.children[1].children
            assert (traced.name, split.kind) == ("AOTAutograd", "round")
            assert (forward.method, backward.method) == ("forward", "backward")
            assert op in [node.target for node in backward.after.nodes]
            assert list(frame.after.subgraphs) == ["forward", "backward"]
        assert first.children[1].children[-1].index == len(trace.steps) - 1
        assert errors(trace) == []
        (row,) = trace.graph_breaks
        assert (row.source, row.step) == (f"compiles.py:{end}", first.index)
        assert "graph_break()" in row.reason


def test_dynamos_graph_has_types_modules_and_weights():
    with gs.record() as trace:
        torch.compile(ScaledTanh(), backend="eager")(X)
    graph = trace.find("Dynamo").after
    assert (graph["linear"].type, graph["linear"].module) == ("f32[4,8]", "linear")
    assert [row.name for row in trace.constants] == ["linear.weight", "linear.bias"]


def test_a_backward_is_recorded_without_its_forward_and_only_once():
    loss = torch.compile(ScaledTanh(), backend="aot_eager")(X).sum()
    with gs.record() as trace:
        loss.backward(retain_graph=True)
        loss.backward()
    assert [(step.name, step.parent) for step in trace.steps] == [("backward", None)]


@pytest.mark.filterwarnings("error:graphscope")
def test_a_backward_in_a_native_thread_is_recorded_as_a_gpu_runs_it():
    done = threading.Event()
    with gs.record() as trace:
        loss = torch.compile(ScaledTanh(), backend="aot_eager")(X).sum()
        _thread.start_new_thread(lambda: (loss.backward(), done.set()), ())
        assert done.wait(60)
    assert trace.find("backward").parent.name == "aot_eager"


def test_saved_tensors_have_their_bytes():
    with gs.record() as trace:
        torch.compile(BrokenInTwo(), backend="aot_eager")(X)
    first = [row for row in trace.saved_for_backward if row.step < frames(trace)[1].index]
    assert [(row.kind, row.bytes, row.type) for row in first] == [
        ("activation", 4 * 16 * 4, "f32[4,16]"),
        ("input", 4 * 8 * 4, "f32[4,8]"),
    ]
    weights = [(row.name, row.bytes) for row in trace.saved_for_backward if row.kind == "parameter"]
    assert weights == [("second.weight", 16 * 4 * 4)]
    assert "**320 B** in 2 activations; it also keeps 640 B" in str(trace.summary)


def test_saved_tensors_of_frames_add_up_and_those_of_versions_do_not(tmp_path):
    compiled = torch.compile(BrokenInTwo(), backend="aot_eager", dynamic=False)
    with gs.record() as trace:
        for rows in (4, 6, 5):
            compiled(torch.ones(rows, 8)).backward()
    trace.save(tmp_path / "bare.gscope", source=False)
    for shown in (trace, gs.load(tmp_path / "bare.gscope")):
        assert "**480 B** in 2 activations; it also keeps 832 B" in str(shown.summary)
        assert "the one that saves most counts" in str(shown.summary)


def test_two_layers_that_share_their_code_both_count():
    first, second = BrokenInTwo(), BrokenInTwo().double()
    with gs.record() as trace:
        torch.compile(first, backend="aot_eager")(X)
        torch.compile(second, backend="aot_eager")(X.double())
    assert "**960 B** in 4 activations" in str(trace.summary)


def test_a_saved_view_keeps_all_of_its_base():
    with gs.record() as trace:
        compiler = aot_autograd(fw_compiler=lambda module, _: make_boxed_func(module))
        torch.compile(lambda x: (x + 1)[:1].sin(), backend=compiler)(X.clone().requires_grad_())
    assert [(row.type, row.bytes) for row in trace.saved_for_backward] == [("f32[1,8]", 128)]


def awkward(x):
    if x.sum() > 0:
        x = x + 1
    for _ in range(2):
        x = x * x.max().item()
    return x.sin()


def test_breaks_and_recompiles_have_their_reason_and_line(tmp_path):
    with gs.record() as trace:
        compiled = torch.compile(awkward, backend="eager")
        compiled(X), compiled(X.double())
    branch, item = (f"test_frames.py:{line_of(awkward, words)}" for words in ("if x", ".item()"))
    reasons = {row.source: row.reason for row in trace.graph_breaks}
    assert list(reasons) == [branch, item]
    assert "Data-dependent branching" in reasons[branch]
    assert "item()" in reasons[item]
    (again,) = trace.recompiles
    assert again.source == f"test_frames.py:{line_of(awkward, 'def awkward')}"
    assert "dtype mismatch" in again.reason
    assert [step.error for step in trace.steps if step.error] == []
    assert f"{branch} ×2: Data-dependent" in str(trace.summary).replace("\\", "")
    trace.save(tmp_path / "bare.gscope", source=False)
    bare = gs.load(tmp_path / "bare.gscope")
    assert "test_frames" not in f"{bare.summary} {bare.graph_breaks} {bare.steps}".replace("\\", "")


def test_a_break_has_its_reason_and_hints_apart_from_dynamos_dump():
    with gs.record() as trace:
        torch.compile(awkward, backend="eager")(X)
    row = trace.graph_breaks[0]
    assert row.reason.endswith("Dynamo does not support tracing dynamic control flow.")
    assert "Use `torch.cond` to express dynamic control flow." in row.detail.splitlines()
    assert row.effect == ""
    panel = ask(trace, "picture", step=row.step, view={})["about"]
    first, dump, *_ = panel["sections"]
    line, code, reason, *hints = sections(panel)["Graph break"]
    assert (first["title"], first["folded"]) == ("Graph break", False)
    assert (line, code, reason) == (("line", row.source), ("", "if x.sum() > 0:"), ("", row.reason))
    assert hints == [("", f"Hint: {hint}") for hint in row.detail.splitlines()]
    assert (dump["title"], dump["folded"]) == ("Dynamo's message", True)
    assert "Data-dependent branching\n  Explanation: " in sections(panel)[dump["title"]][0][1]


def prints_in_a_loop(x):
    x = x.sin()
    for _ in range(2):
        print(end="")
    return x


def cannot_resume(x):
    x = x.sin() + 1
    torch._dynamo.step_unsupported()
    return x.cos()


@pytest.mark.parametrize(
    ("function", "words", "effect"),
    [
        (prints_in_a_loop, "print(", "Dynamo skips this frame, so its own code runs eagerly."),
        (
            cannot_resume,
            "step_unsupported",
            "Dynamo cannot resume here, so the rest of this frame runs eagerly.",
        ),
    ],
)
def test_a_break_says_what_runs_eagerly(function, words, effect):
    with gs.record() as trace:
        torch.compile(function, backend="eager")(X)
    (row,) = trace.graph_breaks
    assert (row.source, row.effect) == (f"test_frames.py:{line_of(function, words)}", effect)
    assert effect in str(trace.summary)


def test_a_recompile_names_the_guard_of_the_version_that_came_nearest():
    def step(**inputs):
        return inputs["x"] + len(inputs)

    with gs.record() as trace:
        compiled = torch.compile(step, backend="eager")
        compiled(x=torch.ones(3)), compiled(x=torch.ones(3), decode=True), compiled(x=torch.ones(5))
    last = trace.recompiles[-1]
    assert last.reason.endswith("size mismatch at index 0. expected 3, actual 5")
    assert "len(inputs) == 2" in last.detail


def test_a_guard_on_a_size_has_the_line_that_asked():
    def by_length(x):
        x = x.sin()
        if x.shape[0] > 4:
            return x * 2
        return x + 1

    with gs.record() as trace:
        compiled = torch.compile(by_length, backend="eager", dynamic=True)
        compiled(torch.ones(3)), compiled(torch.ones(8))
    assert trace.recompiles[0].source == f"test_frames.py:{line_of(by_length, 'if x')}"


def test_a_recompile_has_dynamos_hint():
    class Counting(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with gs.record() as trace:
        compiled = torch.compile(Counting(), backend="eager")
        compiled(X), compiled(X), compiled(X)
    row = trace.recompiles[-1]
    panel = sections(ask(trace, "picture", step=row.step, view={})["about"])
    _line, code, reason, hint = (text for _, text in panel["Recompile"])
    assert (code, reason) == ("self.calls += 1", "self.calls == 1")
    assert hint.startswith("Hint: torch.compile considers integer attributes")


def test_a_compile_ahead_of_time_is_a_frame_like_another():
    with gs.record(verify=True) as trace:
        compiled = torch.compile(lambda x: x.sin(), fullgraph=True, backend="eager")
        compiled.aot_compile(((X,), {}))
    (frame,) = frames(trace)
    assert frame.name.startswith("<lambda> (test_frames.py:")
    assert names(frame.children) == ["Dynamo", "eager"]
    assert errors(trace) == []


def test_giving_up_on_a_frame_is_no_failure():
    with gs.record() as trace, torch._dynamo.config.patch(recompile_limit=1):
        compiled = torch.compile(lambda x, text: x + len(text), backend="eager")
        compiled(X, "a"), compiled(X, "b")
    assert [row.reason for row in trace.recompiles] == ["text == 'a'"]
    assert "recompile limit" in trace.graph_breaks[0].reason
    assert trace.findings == []


@pytest.mark.filterwarnings("error:graphscope")
def test_a_restart_is_no_failure():
    def scaled(x, p):
        return torch.nn.functional.dropout(x, p) * p

    with gs.record() as trace:
        torch.compile(scaled, backend="aot_eager", dynamic=True)(X, 0.3)
    assert names(frames(trace)[0].children) == ["Dynamo", "aot_eager"] * 2
    assert trace.findings == []


def test_a_break_that_the_user_forbade_is_a_failure():
    with pytest.raises(Unsupported), gs.record() as trace:
        torch.compile(awkward, backend="eager", fullgraph=True)(X)
    assert errors(trace) == [("pass-raised", trace.steps[0].name, [])]


def test_a_backend_that_raises_is_named_with_its_own_exception():
    def picky(module, inputs):
        raise ValueError("no tanh here")

    with pytest.raises(BackendCompilerFailed), gs.record() as trace:
        torch.compile(ScaledTanh(), backend=picky)(X)
    assert errors(trace) == [("pass-raised", "picky", [])]
    assert trace.findings[0].message == "picky raised ValueError: no tanh here."


def test_an_eager_cond_is_no_frame():
    with gs.record() as trace:
        torch.cond(X.sum() > 0, torch.sin, torch.cos, (X,))
        torch.export.export(ScaledTanh(), (X,), strict=True)
    assert names(trace.steps) == ["export"]


def hasty(module, inputs):
    multiply_for_divide(module.graph)
    module.recompile()
    return module.forward


def hasty_then_aot(module, inputs):
    hasty(module, inputs)
    return torch._dynamo.lookup_backend("aot_eager")(module, inputs)


def boxed(module, inputs):
    return make_boxed_func(module.forward)


def hasty_boxed(module, inputs):
    return make_boxed_func(hasty(module, inputs))


def hasty_joint_pass(module, inputs):
    hasty(module, inputs)
    return module


@pytest.mark.parametrize(
    ("backend", "step", "node"),
    [
        (hasty, "hasty", "truediv"),
        (hasty_then_aot, "hasty_then_aot", "truediv"),
        (aot_autograd(fw_compiler=hasty_boxed, bw_compiler=boxed), "hasty_boxed", "div"),
        (aot_autograd(fw_compiler=boxed, bw_compiler=hasty_boxed), "hasty_boxed", "div_1"),
    ],
    ids=["backend", "before AOTAutograd", "forward compiler", "backward compiler"],
)
def test_a_users_compiler_that_changes_values_is_named(backend, step, node):
    with gs.record(verify=True) as trace:
        torch.compile(ScaledTanh(), backend=backend)(X).sum().backward()
    assert errors(trace) == [("values-changed", step, [node])]


def test_a_users_joint_pass_and_partitioner_have_their_own_names():
    def my_split(module, inputs, **options):
        return default_partition(module, inputs, **options)

    backend = aot_autograd(fw_compiler=boxed, partition_fn=my_split)
    options = torch._functorch.config.patch(joint_custom_pass=hasty_joint_pass)
    with options, gs.record(verify=True) as trace:
        torch.compile(ScaledTanh(), backend=backend)(X)
    assert errors(trace) == [("values-changed", "hasty_joint_pass", ["div"])]
    assert [step.name for step in trace.steps if step.kind == "round"] == ["my_split"]


def test_a_wrong_decomposition_is_put_down_to_the_tracing():
    wrong = {torch.ops.aten.tanh.default: torch.sigmoid}
    with gs.record(verify=True) as trace, torch.no_grad():
        torch.compile(ScaledTanh(), backend=aot_autograd(fw_compiler=boxed, decompositions=wrong))(
            X
        )
    assert errors(trace) == [("values-changed", "AOTAutograd", ["sigmoid"])]


def test_a_users_own_rule_is_blamed_across_the_tracing():
    with gs.record() as trace:
        torch.compile(ScaledTanh(), backend="aot_eager")(X)
    found = trace.check(lambda graph: [n for n in graph.nodes if n.target == "aten.div.Tensor"])
    assert [(finding.step.name, finding.nodes) for finding in found] == [
        ("AOTAutograd", ["div", "div_1"])
    ]


KILLED = """
import os, signal, sys, torch, graphscope as gs
from torch._dynamo.backends.common import aot_autograd
from tests.cases.compiles import BrokenInTwo

def fatal(module, inputs):
    os.kill(os.getpid(), signal.SIGKILL)

backend = aot_autograd(fw_compiler=lambda module, _: module.forward, bw_compiler=fatal)
with gs.record(save=sys.argv[1]):
    torch.compile(BrokenInTwo(), backend=backend)(torch.ones(4, 8)).backward()
"""


def test_a_crash_in_a_late_backward_loses_nothing(tmp_path):
    command = [sys.executable, "-c", KILLED, tmp_path / "run.gscope"]
    assert subprocess.run(command, cwd=Path(__file__).parents[3]).returncode == -9
    trace = gs.load(tmp_path / "run.gscope")
    assert errors(trace) == [("crashed", "fatal", [])]
    assert len(trace.graph_breaks) == 1
    assert {row.step for row in trace.saved_for_backward} == {
        step.index for step in trace.steps if step.kind == "round"
    }


def test_compiled_autograd_is_recorded_with_no_gap_or_stray_step():
    model = ScaledTanh()
    with gs.record() as trace, torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda x: model(x).sum().backward(), backend="aot_eager")(X)
    assert [step.kind for step in frames(trace)] == ["stage"] * len(frames(trace))
    assert names(trace.steps).count("AOTAutograd") == 2
    assert "gap" not in repr(trace)
