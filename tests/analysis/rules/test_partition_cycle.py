import random

import pytest
import torch

from tests.analysis.rules import pipelines as p

pytestmark = pytest.mark.slow

RULE = "partition-cycle"


def tagging(**tags):
    def tag(program):
        for module in program.graph_module.modules():
            if not isinstance(module, torch.fx.GraphModule):
                continue
            for word, name in tags.items():
                for node in p.calls(module, word):
                    node.meta["delegation_tag"] = name

    return p.partitioner(tag)


def lower(program, *partitioners):
    from executorch.exir import to_edge_transform_and_lower

    def run():
        to_edge_transform_and_lower(program, partitioner=list(partitioners))

    return p.record(run, raises=Exception)


def chain(_, x):
    return x.sin().cos().exp()


def test_the_round_with_the_cycle_is_found_among_others():
    position = random.Random(0).randrange(3)
    partitioners = [tagging(relu="tag0"), tagging(neg="tag0")]
    partitioners.insert(position, tagging(sin="tag0", exp="tag0"))
    trace = lower(p.exported(lambda m, x: chain(m, x.relu()).neg()), *partitioners)
    finding, raised = sorted(p.faults(trace), key=lambda finding: finding.rule)
    rounds = [step.index for step in trace.steps if step.kind == "round"]
    assert (finding.step.kind, finding.step.parent.index) == ("tagging", rounds[position])
    assert finding.nodes == ["aten_sin_default", "aten_cos_default", "aten_exp_default"]
    assert finding.message == (
        "ToyPartitioner made a partition 'tag0' that cannot be fused. The value of "
        "aten_sin_default leaves it, passes through aten_cos_default and comes back at "
        "aten_exp_default."
    )
    assert finding.message in raised.message


def test_two_partitions_that_each_need_the_other_are_a_cycle():
    program = p.exported(lambda _, x: (x.sin().exp(), x.cos().neg()))
    (finding,) = p.faults(lower(program, tagging(sin="a", neg="a", cos="b", exp="b")), RULE)
    assert sorted(finding.nodes) == [f"aten_{op}_default" for op in ["cos", "exp", "neg", "sin"]]


def test_a_cycle_inside_a_branch_is_found():
    def model(m, x):
        return torch.cond(x.sum() > 0, lambda x: chain(m, x), lambda x: x.neg(), (x,))

    (finding,) = p.faults(lower(p.exported(model), tagging(sin="a", exp="a")), RULE)
    assert finding.nodes[1] == "submodule_0/aten_cos_default"


def test_a_partition_of_unconnected_ops_is_no_cycle():
    program = p.exported(lambda _, x: (x.sin().cos(), x.exp()))
    assert p.faults(lower(program, tagging(sin="a", exp="a", cos="b"))) == []
