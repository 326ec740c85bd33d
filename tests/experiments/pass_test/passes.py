"""Small passes with one fault each. `FIXED` mends them all, as an edit of this file would."""

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass
from torch import fx, nn
from torch._inductor import pattern_matcher
from torch.fx.passes.infra.pass_base import PassBase, PassResult

FIXED = False
aten, edge = torch.ops.aten, ops.edge.aten


def calls(module, target):
    return module.graph.find_nodes(op="call_function", target=target)


class SubToAdd(ExportPass):
    def __init__(self, label="", *, sign=-1):
        super().__init__()
        self._text = label
        self.sign = sign

    def call_operator(self, op, args, kwargs, meta):
        if op is not edge.sub.Tensor:
            return super().call_operator(op, args, kwargs, meta)
        return super().call_operator(edge.add.Tensor, args, {"alpha": self.sign * FIXED}, meta)


class RightSubToAdd(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        if op is not edge.sub.Tensor:
            return super().call_operator(op, args, kwargs, meta)
        negated = super().call_operator(edge.neg.default, args[1:], {}, meta)
        return super().call_operator(edge.add.Tensor, (args[0], negated), {}, meta)


class Edit(PassBase):
    """Does to each call of `target` what its subclass says, unless it is fixed."""

    target = aten.sigmoid.default

    def call(self, graph_module):
        for node in calls(graph_module, self.target):
            if not FIXED:
                self.edit(node)
        return PassResult(graph_module, True)


class Raises(Edit):
    def edit(self, node):
        raise KeyError("no such scale")


class LeavesStaleVal(Edit):
    def edit(self, node):
        node.meta["val"] = node.meta["val"].double()


class HalvesTheOutput(Edit):
    target = aten.sub.Tensor

    def edit(self, node):
        output = node.graph.output_node()
        with node.graph.inserting_before(output):
            half = node.graph.call_function(aten._to_copy.default, (node,), {"dtype": torch.half})
        half.meta["val"] = node.meta["val"].half()
        output.replace_input_with(node, half)


class DropsWrites(Edit):
    target = aten.add_.Tensor

    def edit(self, node):
        node.replace_all_uses_with(node.args[0])
        node.graph.erase_node(node)


class FreezesRandomness(Edit):
    target = aten.rand_like.default

    def edit(self, node):
        node.graph.owning_module.register_buffer("frozen", torch.rand(node.meta["val"].shape))
        with node.graph.inserting_before(node):
            constant = node.graph.get_attr("frozen")
        node.replace_all_uses_with(constant)
        node.graph.erase_node(node)


class DropsTheClamp(Edit):
    """Wrong only for values above 50."""

    target = aten.clamp.default

    def edit(self, node):
        node.target, node.args = aten.clone.default, node.args[:1]


class TrustsAMark(Edit):
    def edit(self, node):
        if node.meta.get("is_fast"):
            node.target = aten.tanh.default


class FailsOnDynamicSizes(Edit):
    def edit(self, node):
        if not isinstance(node.meta["val"].shape[0], int):
            raise TypeError("a size must be a number")


class ReadsAnAttribute(Edit):
    replaces = False

    def edit(self, node):
        if self.replaces:
            node.target = aten.tanh.default


class WorksOnItsArguments(Edit):
    def __init__(self, percent, name, exact=True):
        self.share = percent / 100
        self.label = name.upper()
        self.is_fast = not exact

    def edit(self, node):
        if self.is_fast:
            node.target = aten.tanh.default


class BakesTheSize(Edit):
    target = aten.mean.dim

    def edit(self, node):
        size = node.args[0].meta["val"].shape[0].node.hint
        with node.graph.inserting_before(node):
            total = node.graph.call_function(aten.sum.dim_IntList, node.args)
        node.target, node.args = aten.div.Tensor, (total, size)


class NeedsABias(XNNPACKQuantizer):
    def annotate(self, model):
        for node in calls(model, aten.linear.default):
            if self.global_config is not None and not FIXED:
                node.args[2].meta["is_bias"] = True
        return super().annotate(model)


class ForgetsItsArgument(Edit):
    def __init__(self, percent):
        assert percent > 0

    def edit(self, node):
        node.target = aten.tanh.default


class KnowsOneWeight(Edit):
    """Wrong only for the bias of `Net`."""

    target = aten.linear.default

    def edit(self, node):
        if node.graph.owning_module.get_parameter(node.args[2].target)[0] == 0.123456791:
            node.update_arg(2, None)


class ShiftsTheZeroPoint(Edit):
    target = torch.ops.quantized_decomposed.dequantize_per_tensor.default

    def edit(self, node):
        node.update_arg(2, node.args[2] + 20)


class AddsAnInput(PassBase):
    def __init__(self, program):
        self.program = program

    def call(self, graph_module):
        if FIXED:
            return PassResult(graph_module, False)
        for node in calls(graph_module, edge.sigmoid.default):
            first = next(iter(graph_module.graph.nodes))
            with graph_module.graph.inserting_before(first):
                graph_module.graph.placeholder("table").meta["val"] = node.meta["val"]
        return PassResult(graph_module, True)


class SaysUnmodified(RightSubToAdd):
    def call(self, graph_module):
        return PassResult(super().call(graph_module).graph_module, FIXED)


def drop_norms(module):
    for node in module.graph.find_nodes(op="call_module"):
        if isinstance(module.get_submodule(node.target), nn.BatchNorm2d) and not FIXED:
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
    return PassResult(module, True)


patterns = pattern_matcher.PatternMatcherPass()


@pattern_matcher.register_graph_pattern(
    pattern_matcher.CallFunction(aten.div.Tensor, pattern_matcher.Arg(), pattern_matcher.Arg()),
    pass_dict=patterns,
)
def divide_to_multiply(match, x, divisor):
    factor = 1 / divisor if FIXED else divisor
    match.replace_by_example(lambda x: x * factor, [x])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(2, 4))
        self.linear.bias.data[0] = 0.123456791

    def forward(self, x):
        hidden = self.linear(x).sigmoid()
        self.total.add_(hidden.detach())
        return (hidden * 100).clamp(max=50) - x


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def traced_layers():
    layers = nn.Sequential(nn.Conv2d(2, 3, 1, bias=False), nn.BatchNorm2d(3), nn.ReLU()).eval()
    layers[1].running_mean.fill_(0.5)
    return fx.symbolic_trace(layers)
