"""A copy of a program lowers as the program does, and no edit of it reaches the program."""

import threading

import pytest
import torch
from torch import nn
from torch.export import Dim, export

from graphscope.experiments.program_copy import program_copy
from tests.experiments.programs import Calls, aten, four_layer_program, ops_of, retarget


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2))
        self.register_buffer("kept", torch.ones(2))
        self.register_buffer("not_kept", torch.ones(2), persistent=False)
        self.constant = torch.ones(2)

    def forward(self, input):
        total = input + self.weight + self.kept + self.not_kept + self.constant
        return torch.cond(total.sum() > 0, torch.tanh, torch.sin, (total,))


def everything_of(program):
    tensors = {**program.state_dict, **program.constants, "input": program.example_inputs[0][0]}
    metas = [repr(node.meta) for node in program.graph.nodes]
    return str(program), metas, {name: tensor.tolist() for name, tensor in tensors.items()}


def test_a_copy_equals_its_program_and_no_edit_of_it_reaches_the_program():
    program = export(Stateful(), (torch.ones(2),))
    first, *_, last, _ = program.graph.nodes
    first.meta["custom"] = {"tags": []}
    before = everything_of(program)

    twin = program_copy(program)
    assert everything_of(twin) == before
    assert twin.graph_signature.user_inputs == ("input",) and "input: " in str(twin)
    twin.validate()

    for tensor in (*twin.state_dict.values(), *twin.constants.values(), twin.example_inputs[0][0]):
        tensor.data.zero_()
    retarget(twin.graph, aten.add.Tensor, aten.sub.Tensor)
    retarget(twin.graph_module.true_graph_0.graph, aten.tanh.default, aten.cos.default)
    twin.graph_module.true_graph_0.recompile()
    nodes = {node.name: node for node in twin.graph.nodes}
    nodes[first.name].meta["custom"]["tags"].append("edited")
    nodes[last.name].meta["val"].unsqueeze_(0)
    twin.graph_signature.input_specs[0].arg.name = "renamed"
    twin.graph_signature.output_specs.clear()
    twin.constants.clear()
    twin.state_dict.clear()
    assert everything_of(program) == before


def test_weights_that_share_memory_still_do():
    both = torch.ones(4)
    halves = {"low": nn.Parameter(both[:3]), "high": nn.Parameter(both[1:])}
    model = Calls(lambda self, x: x * self.low * self.high, **halves)
    twin = program_copy(export(model, (torch.ones(3),)))
    twin.state_dict["low"].data.zero_()
    assert twin.state_dict["high"].tolist() == [0, 0, 1]
    assert both.tolist() == [1, 1, 1, 1]


def test_an_input_that_autograd_made_and_meta_that_cannot_be_copied_are_no_trouble():
    program = export(nn.ReLU(), (torch.ones(2, requires_grad=True) * 2,))
    lock = program.graph_module.meta["lock"] = threading.Lock()
    twin = program_copy(program)
    assert twin.example_inputs[0][0].tolist() == [2, 2]
    assert twin.graph_module.meta["lock"] is lock


def test_meta_that_names_a_node_names_the_copy_of_it():
    program = four_layer_program()
    first, second, *_ = program.graph.nodes
    second.meta["partner"] = {first: "tag"}
    new_first, new_second, *_ = program_copy(program).graph.nodes
    assert new_second.meta["partner"] == {new_first: "tag"}


def test_a_pass_that_fixes_a_dynamic_size_fixes_it_in_its_own_copy_only():
    def batch_of(program):
        return next(iter(program.graph.nodes)).meta["val"].shape[0]

    program = export(nn.ReLU(), (torch.ones(3, 2),), dynamic_shapes=({0: Dim("n", max=8)},))
    symbol = str(batch_of(program))
    twin = program_copy(program)
    assert int(batch_of(twin)) == 3 and str(batch_of(twin)) == "3"
    assert str(batch_of(program)) == str(batch_of(program_copy(program))) == symbol != "3"


@pytest.mark.slow
@pytest.mark.parametrize("batch", [Dim.STATIC, Dim("n", max=8)], ids=["static", "dynamic"])
def test_a_copy_lowers_to_the_same_file(batch):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    def forward(self, x):
        rows = self.linear(x).relu().view(x.shape[0] * 2, -1)
        return rows.cumsum(0) + rows[rows > 0].sum()

    def file_of(program):
        lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        return lowered.to_executorch().buffer

    model = Calls(forward, linear=nn.Linear(4, 4))
    program = export(model, (torch.ones(3, 4),), dynamic_shapes=({0: batch},))
    assert "aten.index.Tensor" in ops_of(program)
    assert file_of(program_copy(program)) == file_of(program)
