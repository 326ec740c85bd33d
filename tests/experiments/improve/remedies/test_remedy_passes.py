"""Each pass that a user may paste, run on a real edge program."""

import pytest
import torch
from executorch.exir import to_edge
from torch import nn
from torch.export import Dim, export
from torch.nn import functional

from graphscope.experiments.improve.remedies.screening import written_elsewhere
from graphscope.experiments.improve.remedies.table import passes_of, remedies

pytestmark = pytest.mark.slow


class Function(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def passes(name, written=()):
    return passes_of([remedy for remedy in remedies(written) if remedy.name == name])


def edited(name, model, inputs, **options):
    program = export(model.eval(), inputs, **options)
    return to_edge(program).transform(passes(name)).exported_program()


def ops(program):
    schemas = [getattr(node.target, "_schema", None) for node in program.graph.nodes]
    return sorted(schema.name.partition("::")[2] for schema in schemas if schema)


def test_every_kind_of_idle_copy_is_dropped_though_a_size_is_dynamic():
    def idle(_, x):
        y = x.sin().expand(x.shape[0], 4).view(-1, 4).permute(0, -1).clone().repeat(1, 1)
        y = functional.dropout(torch.cat([y[:, :4]]), training=False).to(torch.float32, copy=True)
        return functional.pad(y, (0, 0)).squeeze(1).cos().clone()

    x = torch.randn(3, 4)
    program = edited("DropIdleCopies", Function(idle), (x,), dynamic_shapes=(({0: Dim("n")},),))
    assert set(ops(program)) - {"sym_size"} == {"cos", "sin"}


def test_copies_that_only_look_idle_stay():
    def busy(module, square, image, row):
        old_count = module.count.clone()
        module.count.add_(1)
        return (
            square.permute(1, 0).sin(),
            functional.pad(square, (1, -1)).sin(),
            square.to(torch.int32).neg(),
            image.contiguous(memory_format=torch.channels_last).sin(),
            row.repeat(2).sin(),
            square.clone(),
            old_count,
        )

    model = Function(busy, count=torch.zeros(1))
    inputs = (torch.randn(4, 4), torch.randn(1, 2, 3, 3), torch.randn(4))
    assert ops(edited("DropIdleCopies", model, inputs)) == ops(
        to_edge(export(model, inputs)).exported_program()
    )


@torch.library.custom_op("remedy_tests::double_", mutates_args=("x",))
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_a_clone_that_a_custom_op_writes_to_stays():
    def doubled(_, x):
        twin = x.clone()
        double_(twin)
        return x + twin

    program = edited("DropIdleCopies", Function(doubled), (torch.ones(4),))
    assert ops(program) == ["_clone_dim_order", "add"]


def test_a_slice_that_is_whole_only_for_the_example_stays():
    model = Function(lambda _, x, y: x[: y.shape[0]].sin())
    sizes = ((None, {0: Dim("n", max=7)}),)
    program = edited("DropIdleCopies", model, (torch.ones(8), torch.ones(7)), dynamic_shapes=sizes)
    assert "slice_copy" in ops(program)


def test_constants_are_folded_but_not_state_or_chance_or_what_would_grow():
    def mixed(module, x):
        module.count.add_(1)
        table = (torch.arange(4) * module.scale).cos()
        large = module.scale.expand(10_000, 4)
        return x + table + module.count.neg() + torch.rand(4) + large

    model = Function(mixed, scale=torch.full((4,), 2.0), count=torch.zeros(4))
    exported = export(model, (torch.randn(4),))
    constants = list(exported.constants)
    program = to_edge(exported).transform(passes("FoldConstants")).exported_program()
    assert set(ops(program)) == {"add", "expand_copy", "neg", "rand"}
    assert list(exported.constants) == constants
    assert set(exported.state_dict) == {"scale", "count"}


def test_a_large_result_is_folded_where_it_takes_the_place_of_a_weight():
    def adapted(module, x):
        return x @ (module.weight + module.up @ module.down)

    parts = {"weight": (200, 200), "up": (200, 2), "down": (2, 200)}
    model = Function(adapted, **{name: torch.randn(size) for name, size in parts.items()})
    program = edited("FoldConstants", model, (torch.randn(1, 200),))
    assert ops(program) == ["mm"]
    assert len(program.graph_signature.input_specs) == 2


def test_a_buffer_that_another_method_writes_is_not_folded():
    cache, x = torch.zeros(4), (torch.ones(4),)
    edge = to_edge(
        {
            "write": export(Function(lambda module, x: module.cache.add_(x) * 2, cache=cache), x),
            "read": export(Function(lambda module, x: module.cache.cos() + x, cache=cache), x),
        }
    )
    folded = edge.transform(passes("FoldConstants", written_elsewhere([edge])))
    assert ops(folded.exported_program("read")) == ["add", "cos"]


def test_attention_gives_equal_results_with_a_row_that_is_all_masked():
    def attend(_, x, mask):
        masked = functional.scaled_dot_product_attention(x, x, x, mask)
        return masked, functional.scaled_dot_product_attention(masked, x, x)

    mask = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    inputs = (torch.randn(1, 2, 3, 4), mask)
    edge = to_edge(export(Function(attend), inputs))
    expected = edge.exported_program().module()(*inputs)
    both = [*passes("ScalarsAsTensors"), *passes("FindMaskedRowsInMask")]
    program = edge.transform(both).exported_program()
    assert not {"eq", "full_like"} & set(ops(program))
    assert "mul.Scalar" not in str([node.target for node in program.graph.nodes])
    torch.testing.assert_close(program.module()(*inputs), expected, rtol=0, atol=0)
