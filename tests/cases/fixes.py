"""Lowerings that can be made better, each with a fix that was found without graphscope.

A case gives `(program, lower, data)`: an ExportedProgram, the user's function that lowers it, and
batches of inputs.
"""

import functools

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.pass_base import ExportPass
from executorch.runtime import Runtime
from torch import nn
from torch.export import export
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs


def sqnr(program, lowered, data):
    """In dB, of the .pte in ExecuTorch's runtime against the float program, over all batches."""
    loaded = Runtime.get().load_program(lowered.buffer)
    method, module = loaded.load_method("forward"), program.module()
    got = torch.cat([method.execute(list(batch))[0].clone() for batch in data])
    want = torch.cat([module(*batch).detach() for batch in data])
    return float(20 * torch.log10(want.norm() / (got - want).norm()))


def delegates(lowered):
    return len(lowered.executorch_program.execution_plan[0].delegates)


def int8_weights(lowered):
    """How many matrices the delegates hold in int8."""
    graph = lowered.exported_program().graph_module
    inner = [
        child.original_module for child in graph.children() if hasattr(child, "original_module")
    ]
    held = [
        weight
        for program in inner
        for weight in (*program.state_dict.values(), *program.constants.values())
    ]
    return sum(weight.dtype == torch.int8 and weight.dim() == 2 for weight in held)


class FeedForward(nn.Module):
    """BERT's feed-forward block. `outlier` is a channel that is huge until the norm damps it."""

    def __init__(self, width, outlier=None):
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(width)
        if outlier is not None:
            self.down.bias.data[outlier] = 300
            self.norm.weight.data.fill_(300 / width**0.5)
            self.norm.bias.data.fill_(300 / width)
            self.norm.weight.data[outlier] = self.norm.bias.data[outlier] = 0

    def forward(self, x):
        return self.norm(x + self.dropout(self.down(self.up(x).relu())))


class Encoder(nn.Module):
    def __init__(self, depth, outliers, width=32):
        super().__init__()
        self.blocks = nn.Sequential(*(FeedForward(width, outliers.get(at)) for at in range(depth)))

    def forward(self, x):
        return self.blocks(x)


def _module(node):
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return paths[-1] if paths else ""


def static_int8(model, in_float=()):
    """The case for one model. `in_float` names modules whose own ops are not quantized."""
    data = [(torch.randn(16, 32),) for _ in range(6)]

    def lower(program):
        quantizer = xnnpack.XNNPACKQuantizer()
        quantizer.set_global(xnnpack.get_symmetric_quantization_config(is_per_channel=True))
        quantizer.set_filter_function(lambda node: _module(node) not in in_float)
        prepared = prepare_pt2e(program.module(), quantizer)
        for batch in data:
            prepared(*batch)
        quantized = export(convert_pt2e(prepared), data[0])
        return to_edge_transform_and_lower(
            quantized, partitioner=[XnnpackPartitioner()]
        ).to_executorch()

    return export(model.eval(), data[0]), lower, data


def outliers_in_the_stream(in_float=()):
    """Blocks 1 and 4 of six carry an outlier through `down`, the dropout and the residual add.

    The outlier counts as signal, so those layers have the best SQNR of their own, and no one
    tensor in float helps. The fix leaves `down` and the add of both blocks in float, and ten
    matrices in int8.
    """
    torch.manual_seed(0)
    return static_int8(Encoder(6, {1: 7, 4: 19}), in_float)


def outliers_in_the_stream_control():
    """No outlier: nothing needs to stay in float."""
    torch.manual_seed(0)
    return static_int8(Encoder(6, {}))


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(32, 32) for _ in range(4))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).expand(16, 32).tanh()
        return x


class DropIdleExpand(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        if "expand_copy" in str(op) and args[0].data.shape == meta["val"].shape:
            return args[0]
        return super().call_operator(op, args, kwargs, meta)


def idle_copies(passes=()):
    """An `expand` to the shape that a tensor already has parts the delegates, as in attention.

    The fix is a pass that drops such copies, with the same results.
    """
    torch.manual_seed(0)
    data = [(torch.randn(16, 32),) for _ in range(2)]

    def lower(program):
        edge = to_edge_transform_and_lower(program, list(passes), [XnnpackPartitioner()])
        return edge.to_executorch()

    return export(Gated().eval(), data[0]), lower, data


@functools.cache
def with_and_without_idle_copies():
    """The traces of `idle_copies` before and after its fix."""
    traces = []
    for passes in ([], [DropIdleExpand()]):
        program, lower, _ = idle_copies(passes)
        with gs.record() as trace:
            lower(program)
        traces.append(trace)
    return tuple(traces)
