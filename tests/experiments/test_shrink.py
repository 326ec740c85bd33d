"""From a finding to a bug report: `gs.shrink`, `Repro.save` and `trace.check`."""

import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.experiments.shrink.search import minimized
from tests.cases import missed, questions
from tests.explorer.asking import ask

HOSTILE = "x'\"\n__import__('os').abort() #"


def targets(repro):
    return [str(node.target) for node in repro.program.graph.nodes if node.op == "call_function"]


def run(repro, tmp_path):
    repro.save(path := tmp_path / "repro.py")
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    return path.read_text(), done.stderr


def layers():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.ReLU())
    return export(model, (torch.randn(2, 4),))


@pytest.mark.parametrize("needed", [{0}, {3, 4}, {1, 18}, {5, 6, 7, 19}])
def test_the_search_ends_on_just_what_is_needed(needed):
    assert minimized(list(range(20)), needed.issubset) == sorted(needed)


@pytest.mark.slow
def test_a_crash_is_cut_to_two_ops_and_a_script_shows_it(tmp_path):
    program = export(questions.six_layers(None), (torch.randn(2, 8),))
    repro = gs.shrink(
        program, lambda p: questions.fold_relu_into_clamp(p.module(), p.example_inputs[0])
    )
    assert targets(repro) == ["aten.relu.default", "aten.clamp.default"] and repro.trials < 12
    assert (repro.finding.rule, repro.finding.step.name) == ("pass-raised", "FoldReluIntoClamp")
    script, said = run(repro, tmp_path)
    assert "'>' not supported" in said and "are random" in script and len(script) < 1500


@pytest.mark.slow
def test_a_wrong_value_is_cut_down_too(tmp_path):
    def lower(program):
        module = program.module()
        with gs.step("swap", module):
            for node in module.graph.find_nodes(
                op="call_function", target=torch.ops.aten.tanh.default
            ):
                node.target = torch.ops.aten.sigmoid.default

    repro = gs.shrink(layers(), lower)
    assert targets(repro) == ["aten.tanh.default"] and repro.finding.rule == "values-changed"
    assert "swap changed the results" in run(repro, tmp_path)[1]


@pytest.mark.slow
def test_branches_are_kept_whole():
    def model(x):
        first = torch.cond(x.sum() > 0, lambda v: v * 2, lambda v: v * 3, (x.exp(),))
        return (first - torch.cond(x.sum() > 1, torch.sin, torch.cos, (x,))).relu()

    from executorch.exir import to_edge

    repro = gs.shrink(
        export(missed.Unary(model), (torch.ones(4),)), lambda p: to_edge(p).to_executorch()
    )
    assert repro.finding.rule == "memory-overlap" and targets(repro).count("cond") == 2
    assert "aten.relu.default" not in targets(repro)


@pytest.mark.slow
def test_weights_are_in_the_script_only_if_the_fault_needs_them_and_text_stays_text(tmp_path):
    program = layers()
    program.state_dict["2.bias"].data[0] = 1e9

    def lower(program):
        if any(weight.max() > 1e6 for weight in program.state_dict.values()):
            raise ValueError(HOSTILE)

    repro = gs.shrink(program, lower)
    assert targets(repro) == ["aten.linear.default"] and repro.finding is None
    with pytest.warns(UserWarning, match="holds weights"):
        script, said = run(repro, tmp_path)
    assert "It holds weights" in script and said.endswith(f"ValueError: {HOSTILE}\n")


def test_an_interrupt_gives_the_best_cut_so_far():
    sizes = []

    def lower(program):
        sizes.append(len(program.graph.nodes))
        raise KeyboardInterrupt if len(sizes) == 4 else ValueError("always")

    assert len(gs.shrink(layers(), lower).program.graph.nodes) == sizes[2] < sizes[0]


def test_a_fault_that_does_not_reproduce_and_bad_input_are_told():
    with pytest.raises(gs.GraphscopeError, match="does not reproduce"):
        gs.shrink(layers(), lambda program: program.module())
    with pytest.raises(gs.GraphscopeError, match="takes an ExportedProgram, not a ReLU"):
        gs.shrink(nn.ReLU(), print)


def test_an_own_rule_is_blamed_on_the_step_after_which_it_lasts():
    def no_tanh(graph):
        return [node for node in graph.nodes if node.target == "aten.tanh.default"]

    with gs.record() as trace:
        module = export(nn.ReLU(), (torch.ones(2),)).module()
        (node,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.relu.default)
        for name, target in (
            ("first", "tanh"),
            ("mend", "sin"),
            ("again", "tanh"),
            ("keep", "tanh"),
        ):
            with gs.step(name, module):
                node.target = getattr(torch.ops.aten, target).default
    assert [(f.rule, f.step.name, f.nodes) for f in trace.check(no_tanh)] == [
        ("no_tanh", "again", ["relu"])
    ]
    (old,) = trace.check(lambda graph: [n for n in graph.nodes if n.op == "placeholder"])
    assert old.step.name == "export"
    with pytest.raises(gs.GraphscopeError, match="must give Nodes, not True"):
        trace.check(lambda graph: True)


def test_a_bug_report_has_the_versions_the_step_the_nodes_and_the_diff(saved):
    report = ask(saved("constant_lift_faulty"), "report", finding=0)
    expected = f"torch {torch.__version__}", "lift_each_read", "c_table_1", "```diff\n--- before"
    assert [words for words in (*expected, "gs.shrink(") if words not in report] == []
