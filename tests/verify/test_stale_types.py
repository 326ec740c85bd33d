"""`stale-val` names the step after which a stated type is no longer the op's."""

import random

import pytest
import torch
from torch.export import Dim, export
from torch.fx import subgraph_rewriter
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.fx.passes.infra.pass_manager import PassManager

import graphscope as gs
from tests.cases.faults import Apply
from tests.verify.stories import (
    Branches,
    among_right_passes,
    as_pass,
    aten,
    calling,
    faults,
)


def exported(**options):
    model = Apply(lambda x: (x.sum(1) * 2).relu())
    return export(model, (torch.randn(3, 4),), **options)


def other_axis(module):
    calling(module, "aten.sum").update_arg(1, [0])


def cast_without_val(module):
    mul = calling(module, "aten.mul")
    with module.graph.inserting_before(mul):
        cast = module.graph.call_function(aten.to.dtype, (mul.args[0], torch.float64))
    mul.update_arg(0, cast)


def other_op(module):
    calling(module, "aten.mul").target = aten.gt.Scalar


def wrong_val(module):
    mul = calling(module, "aten.mul")
    mul.meta["val"] = mul.meta["val"].half()


@pytest.mark.parametrize(
    ("wrong", "node"),
    [(other_axis, "sum_1"), (cast_without_val, "mul"), (other_op, "mul"), (wrong_val, "mul")],
)
def test_a_stale_val_is_pinned_on_its_pass_and_first_node(wrong, node):
    position = random.Random(wrong.__name__).randrange(5)
    with gs.record() as trace:
        PassManager(among_right_passes(wrong, position))(exported().graph_module)

    assert faults(trace, "stale-val") == [("wrong", node)]


def test_the_quantizer_that_turns_integers_into_floats(recorded):
    trace, measured = recorded("dtype_drift")

    # Newer releases of ExecuTorch have mended this.
    drifts = measured["returns"] != measured["meta"]
    culprit = ("XNNPACKQuantizer.transform_for_annotation", "mul")
    assert faults(trace, "stale-val") == ([culprit] if drifts else [])
    assert faults(recorded("dtype_drift_control")[0], "stale-val") == []


def test_the_finding_gives_both_types():
    with gs.record() as trace:
        PassManager([as_pass(other_axis)])(exported().graph_module)

    assert [f.message for f in trace.findings if f.rule == "stale-val"] == [
        'wrong left meta["val"] stale. sum_1 says f32[3], but aten.sum.dim_IntList gives f32[4].'
    ]


def test_a_val_that_a_later_pass_mends_is_not_reported():
    def propagate(module):
        x = module.graph.find_nodes(op="placeholder")[0].meta["val"]
        FakeTensorProp(module, x.fake_mode).propagate_dont_convert_inputs(x)

    with gs.record() as trace:
        PassManager([as_pass(other_axis), as_pass(propagate, "mend")])(exported().graph_module)

    assert faults(trace, "stale-val") == []


def test_the_types_that_a_replacement_pattern_brings_along_are_a_note():
    def pattern(x):
        return aten.relu.default(x)

    replacement = export(Apply(lambda x: x.clamp(min=0)), (torch.ones(1),))
    with gs.record() as trace:
        subgraph_rewriter.replace_pattern(
            exported().graph_module, pattern, replacement.graph_module
        )

    assert [f.severity for f in trace.findings if f.rule == "stale-val"] == ["note"]


def test_a_missing_val_is_no_finding():
    with gs.record() as trace:
        forget = as_pass(lambda module: calling(module, "aten.mul").meta.pop("val"))
        PassManager([forget])(exported().graph_module)

    assert list(trace.findings) == []


def test_symbolic_sizes_are_checked_without_a_guard():
    program = exported(dynamic_shapes=({0: Dim("rows")},))
    shapes = calling(program, "aten.sum").meta["val"].fake_mode.shape_env
    guards = list(shapes.guards)
    with gs.record(verify=True) as trace:
        PassManager(among_right_passes(other_axis, 2))(program.graph_module)

    assert faults(trace, "stale-val") == [("wrong", "sum_1")]
    assert shapes.guards == guards and not shapes.replacements


def test_a_stale_val_in_a_branch():
    def in_branch(module):
        wrong_val(module.false_graph_0)

    with gs.record() as trace:
        program = export(Branches(), (torch.ones(3), torch.ones(3)))
        PassManager([as_pass(in_branch)])(program.graph_module)

    assert faults(trace, "stale-val") == [("wrong", "false_graph_0/mul")]
