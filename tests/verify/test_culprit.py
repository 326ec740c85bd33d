"""A finding names what the step changed, with that node's own error."""

import torch
from torch import nn
from torch.export import export

import graphscope as gs
from tests.cases.faults import Apply
from tests.verify.stories import Branches, aten, calling, drop

X = torch.tensor([-3.0, 4.0])


def finding_of(model, edit, inputs=(X,)):
    with gs.record(verify=True) as trace:
        module = export(model, inputs).module()
        with gs.step("mine", module):
            edit(module)
    (finding,) = (found for found in trace.findings if found.rule == "values-changed")
    return finding


def drop_relu(module):
    drop(calling(module, "aten.relu"))


def test_the_nodes_own_error_stands_beside_the_outputs():
    def halve(module):
        calling(module, "aten.mul").update_arg(1, 1)

    finding = finding_of(Apply(lambda x: (x * 2 + 100) / 8), halve)

    assert finding.message == (
        "mine changed the results: the output differs by up to 0.5 (SQNR 29.1 dB). "
        "The first node that differs is mul. Its own value differs by up to 4 (SQNR 6.0 dB)."
    )


def test_a_dropped_last_node_is_named_and_not_the_output():
    finding = finding_of(Apply(torch.relu), drop_relu)

    assert finding.nodes == ["relu"]
    assert finding.message.endswith(
        "It dropped relu. In its place is x, whose value differs by up to 3 (SQNR 2.5 dB)."
    )


def test_so_is_one_in_a_branch():
    def drop_in_branch(module):
        drop(calling(module.true_graph_0, "aten.sub"))

    finding = finding_of(Branches(), drop_in_branch, (torch.ones(2), X))

    assert finding.nodes == ["true_graph_0/sub"]


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(2))

    def forward(self, x):
        self.last.copy_(x)
        return x.sin()


def test_a_dropped_write_is_named():
    finding = finding_of(Remembers(), lambda module: drop(calling(module, "aten.copy_")))

    assert finding.nodes == ["copy_"]
    assert finding.message.endswith(
        "It dropped the write copy_. Without it, last differs by up to 4 (SQNR 0.0 dB)."
    )


def test_the_op_behind_a_getitem_is_named():
    def take_the_other(module):
        calling(module, "aten.neg").args[0].update_arg(1, 1)

    assert finding_of(Apply(lambda x: -x.aminmax()[0]), take_the_other).nodes == ["aminmax"]


def test_swapped_outputs_name_what_is_returned():
    def swap(module):
        output = module.graph.output_node()
        output.args = (output.args[0][::-1],)

    finding = finding_of(Apply(lambda x: (x.relu(), x.abs())), swap)

    assert finding.nodes == ["abs_1"]
    assert "It returns abs_1 in place of relu, and that differs by up to 3" in finding.message


def test_a_node_that_reads_another_is_named():
    def read_the_input(module):
        exp = calling(module, "aten.exp")
        exp.args = exp.args[0].args

    def model(x):
        positive = x.relu()
        return positive.exp() + positive

    finding = finding_of(Apply(model), read_the_input)

    assert finding.nodes == ["exp"]
    assert "exp reads x in place of relu, and that differs by up to 3" in finding.message


def test_a_harmless_removal_beside_the_fault_is_not_named():
    def edit(module):
        drop(calling(module, "aten.clone"))
        calling(module, "aten.relu").target = aten.abs.default

    assert finding_of(Apply(lambda x: x.clone().relu()), edit).nodes == ["relu"]
