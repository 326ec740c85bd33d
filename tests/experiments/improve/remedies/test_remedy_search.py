"""`gs.improve` on lowerings that can be made better without a change of their results."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge, to_edge_transform_and_lower
from executorch.exir.pass_base import ExportPass
from executorch.exir.pass_manager import PassManager
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope.experiments.improve.edit import defined_by
from tests.cases import fixes as cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fix():
    (found,) = gs.improve(*cases.idle_copies())
    return found


def delegates(manager):
    return [len(plan.delegates) for plan in manager.executorch_program.execution_plan]


def gated():
    return cases.idle_copies()[0]


def test_idle_copies_are_dropped_and_the_delegates_join(fix):
    assert fix.topic == "delegation"
    assert fix.message.startswith("One pass takes the delegates from 5 to 1")
    assert "The results of 2 calls are equal, bit for bit, in the runtime." in fix.message
    assert [step.name for step in fix.after.steps].count("DropIdleCopies") == 1


def test_the_pasted_code_gives_the_figures_of_the_fix(fix):
    assert "graphscope" not in fix.code
    assert fix.code.startswith("# Run PASSES on the edge program")
    program, lower, _ = cases.idle_copies(defined_by(fix.code)["PASSES"])
    manager = lower(program)
    (after,) = fix.after.figures
    arenas = manager.executorch_program.execution_plan[0].non_const_buffer_sizes
    assert delegates(manager) == [after.delegates]
    assert (len(manager.buffer), sum(arenas)) == (after.bytes, after.arena_bytes)


def test_a_block_that_lowers_nothing_is_warned_of(fix):
    told = pytest.warns(RuntimeWarning, match="the fix changed nothing")
    with told, fix.applied():
        gated()


@pytest.mark.filterwarnings("error:graphscope")
def test_it_applies_beside_the_users_own_passes_and_to_each_method(fix):
    xnnpack = [XnnpackPartitioner()]
    with fix.applied():
        managed = to_edge_transform_and_lower(gated(), PassManager([ExportPass()]), xnnpack)
        by_method = to_edge_transform_and_lower(
            {"a": gated(), "b": gated()},
            transform_passes={"a": [ExportPass()]},
            partitioner=xnnpack,
        )
    assert delegates(managed.to_executorch()) == [1]
    assert delegates(by_method.to_executorch()) == [1, 1]


def test_it_applies_once_to_an_edge_program_that_is_lowered_twice(fix):
    with gs.record() as trace, fix.applied():
        edge = to_edge(gated())
        delegated = edge.to_backend(XnnpackPartitioner()).transform([]).to_executorch()
        portable = edge.to_executorch()
    assert delegates(delegated) == [1]
    assert "expand" not in str(portable.executorch_program.execution_plan[0].operators)
    assert [step.name for step in trace.steps].count("DropIdleCopies") == 1


class Tables(nn.Module):
    """It works out a table in every run, and turns its input twice where once would do."""

    def forward(self, x):
        table = torch.arange(4096.0).flip(0)
        return x.permute(1, 0, 2).permute(0, 2, 1) + table.amax()


def test_a_constant_subgraph_and_a_shipped_transform_help_without_any_partitioner():
    program = export(Tables(), (torch.randn(8, 16, 32),))
    (fix,) = gs.improve(program, lambda program: to_edge(program).to_executorch(), max_lowerings=2)
    assert fix.code.endswith("PASSES = [FoldConstants(), FuseCascadedTransposeOrPermuteOps()]\n")
    assert fix.after.figures[0].ops_outside == 2


def test_a_lowering_that_nothing_improves_gets_no_fix_and_is_lowered_once():
    _, lower, data = cases.idle_copies()
    fixes = gs.improve(export(nn.Linear(32, 32), data[0]), lower)
    assert (list(fixes), fixes.lowerings) == ([], 1)
    assert "changes the graph. Tried: DropIdleCopies, " in fixes.notes[-1]
