"""The partitioners of torch.fx, as rounds."""

import pytest
import torch
from torch import fx, nn
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support
from torch.fx.passes.split_module import split_module
from torch.fx.passes.split_utils import split_by_tags

import graphscope as gs
from tests.cases import compiles
from tests.cases.compiles import ScaledTanh

X = torch.arange(32.0).reshape(4, 8) / 10 - 1


def groups(step):
    found = {}
    for node in step.after.nodes:
        if node.tag:
            found.setdefault(node.tag, []).append(node.name)
    return found


def tagging(trace, name):
    round_ = trace.find(name)
    (step,) = round_.children
    assert (round_.kind, step.kind) == ("round", "tagging")
    return step


def test_both_cuts_of_one_graph_are_rounds_with_their_groups():
    with gs.record(verify=(torch.randn(4), torch.randn(4))) as trace:
        case = compiles.fx_partitioned()
    first, last = ["add", "relu"], ["mul", "sub", "relu_1"]
    fused, split = tagging(trace, "CapabilityBasedPartitioner"), tagging(trace, "split_module")
    assert groups(fused) == {"fused_1": first, "fused_0": last}
    assert groups(split) == {"submod_0": first, "submod_1": ["cumsum"], "submod_2": last}
    assert all(name in fused.diff.to_svg() for name in ("fused_0", "fused_1"))
    assert [check.outcome for check in trace._analysis.recording.checks] == ["same", "same"]
    assert trace.findings == trace.not_delegated == trace.delegates == []
    assert "**3 partitions** by split_module; none stays outside" in str(trace.summary)
    history = trace.history("split_module", "submod_2/relu_1")
    assert [node.name for node in history.origins] == ["relu_1"]
    assert [(event.kind, event.detail) for event in history.events] == [
        ("tagged", "submod_2"),
        ("moved", "into submod_2"),
    ]
    assert not any("delegation_tag" in node.meta for node in case["fused"].graph.nodes)


def test_partitions_that_are_proposed_and_then_fused():
    support = create_op_support(lambda _, node: node.name in ("add", "neg"))
    partitioner = CapabilityBasedPartitioner(
        fx.symbolic_trace(lambda x: (x + 1).tanh().neg()),
        support,
        allows_single_node_partition=True,
    )
    with gs.record() as trace:
        proposed = partitioner.propose_partitions()
    assert sorted(groups(trace.steps[0]).values()) == [["add"], ["neg"]]
    assert "1 op: tanh — the partitioner's support check said no" in str(trace.summary)
    with gs.record() as trace:
        partitioner.fuse_partitions(proposed)
    assert sorted(groups(tagging(trace, "CapabilityBasedPartitioner"))) == ["fused_0", "fused_1"]


def test_split_by_tags():
    module = fx.symbolic_trace(ScaledTanh())
    for node in module.graph.nodes:
        node.tag = "first" if node.name in ("linear", "truediv") else "second"
    with gs.record(verify=X) as trace:
        split_by_tags(module, ["first", "second"])
    assert groups(tagging(trace, "split_by_tags")) == {
        "first": ["linear", "truediv"],
        "second": ["tanh", "add"],
    }
    assert trace.findings == []


@pytest.mark.slow
def test_a_pipelines_stages_are_its_partitions():
    from torch.distributed.pipelining import SplitPoint, pipeline

    model = nn.Sequential(ScaledTanh(), ScaledTanh())
    with gs.record(verify=True) as trace:
        pipeline(model, (X,), split_spec={"1": SplitPoint.BEGINNING})
    assert list(groups(tagging(trace, "Pipe")).values()) == [
        ["linear", "div", "tanh", "add"],
        ["linear_1", "div_1", "tanh_1", "add_1"],
    ]
    assert trace.findings == []


@pytest.mark.slow
@pytest.mark.usefixtures("afresh")
def test_a_backend_may_split_its_graph_and_compile_each_piece():
    class Compiling(fx.Interpreter):
        def call_module(self, target, args, kwargs):
            torch._dynamo.lookup_backend("aot_eager")(self.fetch_attr(target), list(args))
            return super().call_module(target, args, kwargs)

    def piecewise(module, inputs):
        late = ("tanh", "add")
        split = split_module(module, None, lambda node: int(node.name in late), tuple_return=True)
        with torch._guards.detect_fake_mode(inputs) as mode:
            Compiling(split).run(*map(mode.from_tensor, inputs))
        return split

    with gs.record(verify=True) as trace, torch.no_grad():
        torch.compile(ScaledTanh(), backend=piecewise)(X)
    split, *pieces = trace.find("piecewise").children
    assert split.kind == "round"
    ops = [[n.name for n in piece.after.nodes if n.op == "call_function"] for piece in pieces]
    assert ops == [["t", "addmm", "div"], ["tanh", "add"]]
    assert [node.name for node in trace.history(pieces[1], "tanh").origins] == ["tanh"]
    assert trace.findings == []
