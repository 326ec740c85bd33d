"""Small lowerings that each pose a question with a known answer, which their docstrings give."""

import math
from collections import OrderedDict
from unittest import mock

import torch
from torch import fx, nn
from torch.export import export

aten = torch.ops.aten


# Shared steps


def _quantize(model, inputs, quantizer):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    observed = prepare_pt2e(export(model, inputs).module(check_guards=False), quantizer)
    observed(*inputs)
    return convert_pt2e(observed)


def _to_executorch(model, inputs, *, xnnpack):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    partitioners = [XnnpackPartitioner()] if xnnpack else []
    edge = to_edge_transform_and_lower(export(model, inputs), partitioner=partitioners)
    return edge.to_executorch()


def sqnr(expected, actual):
    """The ratio of signal to error, in dB."""
    error = (expected.double() - actual.double()).square().sum()
    return float(10 * torch.log10(expected.double().square().sum() / error))


# Which layer does quantization ruin?

LAYERS = ("stem", "blocks.0.up", "blocks.0.down", "blocks.1.up", "blocks.1.down", "head")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(32, 48)
        self.down = nn.Linear(48, 32)

    def forward(self, x):
        return self.down(self.up(x).relu())


class SpareChannelNet(nn.Module):
    """Six linear layers. Channel 0 is zero everywhere and is never read: room for an outlier."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(16, 32)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(32, 10)
        with torch.no_grad():
            for layer in map(self.get_submodule, LAYERS):
                layer.weight.mul_(2)
                layer.weight[0] = layer.weight[:, 0] = layer.bias[0] = 0

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))


def _lower_with_outlier(layer, where):
    from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
        XNNPACKQuantizer,
        get_symmetric_quantization_config,
    )

    torch.manual_seed(0)
    model, inputs = SpareChannelNet().eval().requires_grad_(False), (torch.randn(64, 16),)
    inputs[0][:, 0] = 0
    if where == "weight":
        weight = model.get_submodule(layer).weight
        weight[1, 0] = 150 * weight.abs().max()
    elif where == "activation":
        model.get_submodule(layer).bias[0] = 300
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    quantized = _quantize(model, inputs, quantizer)
    pte = _to_executorch(quantized, inputs, xnnpack=True).buffer
    return {"culprit": layer, "model": model, "quantized": quantized, "inputs": inputs, "pte": pte}


def outlier_layer(layer="blocks.0.down"):
    """One weight of `layer`, 150 times the largest of the rest, ruins its per-tensor int8 scale.

    The culprit is `layer`: any of LAYERS, each of which was checked. The outlier multiplies a
    zero, so the float results are the control's, bit for bit. One XNNPACK delegate runs
    everything. In dB, for the default, by `measure_layers` and by quantizing one layer alone, by
    hand:

        layer           control   with outlier   model's output, if only this layer is quantized
        stem               38.8           38.8   43.3
        blocks.0.up        37.6           37.6   46.6
        blocks.0.down      36.3            4.5    3.0
        blocks.1.up        35.7            4.5   43.5
        blocks.1.down      34.7            4.1   41.2
        head               34.3            4.1   41.8

    The runtime's output is at 4.1 dB. The lowest SQNR is not the culprit's; the largest fall is.
    """
    return _lower_with_outlier(layer, "weight")


def outlier_activation(layer="blocks.0.down"):
    """A bias of 300 in a channel of `layer` that nothing reads ruins the scale of its output.

    The culprit is `layer`: any of LAYERS but the head, each of which was checked. The outlier
    counts as signal, so the culprit looks best and the fall shows one layer late. For the default,
    `measure_layers` gives 38.8, 37.6, 43.3, 11.6, 11.9 and 12.2 dB, and the runtime 12.3 dB.
    Quantizing blocks.0.down alone leaves the model's output at 12.1 dB; any other, above 41 dB.
    """
    return _lower_with_outlier(layer, "activation")


def outlier_layer_control():
    """No outlier, no culprit: no layer loses 2 dB on the one before. The runtime gives 34.1 dB."""
    return _lower_with_outlier(None, None)


def measure_layers(case):
    """For each layer, the SQNR of the int8 tensor that it hands on, against the float model's."""
    model, (x,) = case["model"], case["inputs"]
    run = fx.Interpreter(case["quantized"], garbage_collect_values=False)
    run.run(x)
    linears = run.graph.find_nodes(op="call_function", target=aten.linear.default)
    result = {}
    for name, node in zip(LAYERS, linears, strict=True):
        x = model.get_submodule(name)(x)
        x = x.relu() if name.endswith("up") else x
        while "dequantize" not in node.name:
            (node,) = node.users
        result[name] = round(sqnr(x, run.env[node]), 1)
    return result


# Why is the file so large?


class TiedHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(512, 64)
        self.mix = nn.Linear(64, 64)
        self.head = nn.Linear(64, 512, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.mix(self.embed(tokens)))


def _lower_tied_head(xnnpack):
    torch.manual_seed(0)
    model, inputs = TiedHead().eval(), (torch.randint(512, (1, 8)),)
    pte = _to_executorch(model, inputs, xnnpack=xnnpack).buffer
    return {"pte": pte, "inputs": inputs, "weight": model.embed.weight.detach().numpy().tobytes()}


def weight_stored_twice():
    """The tied embed.weight and head.weight, 131,072 bytes, are twice in a 282,112-byte file.

    `pte.count(weight)` is 2. The copy at offset 1,920 is the constant segment, for the portable
    embedding. The copy at 151,040 is named data (its key is its sha256, 314e575b...), for the
    second of two XNNPACK delegates. The rest: flatbuffer 1,896, delegate blobs 720 and 576,
    mix.weight 16,384, mix.bias 256, padding 136.
    """
    return _lower_tied_head(xnnpack=True)


def weight_stored_twice_control():
    """Undelegated, the weight is stored once, at offset 19,200 of 150,272 bytes.

    The flatbuffer takes 2,560 and the constant segment 147,712. The price is in the arena, 149,504
    bytes instead of 18,496: permute_copy transposes the weight on every run.
    """
    return _lower_tied_head(xnnpack=False)


# What fills the arena?


class GatedBottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 1)
        self.expand = nn.Conv2d(8, 64, 1)
        self.project = nn.Conv2d(64, 8, 1)

    def forward(self, x):
        skip = self.stem(x)
        wide = self.expand(skip)
        return (self.project(wide * wide.sigmoid()) + skip).mean((2, 3))


def memory_peak():
    """One arena (mem_id 1) of 204,800 bytes, full at aten_mul_tensor: instruction 3, from 0.

        live at the peak             module     bytes    offset
        aten_mul_tensor                        65,536         0
        aten_sigmoid_default                   65,536    65,536
        aten_convolution_default_1   expand    65,536   131,072
        aten_convolution_default     stem       8,192   196,608   (waits for the add)

    Live bytes at the seven instructions: 11,264, 73,728, 139,264, 204,800, 81,920, 24,576, 8,224.
    The specs agree with the first and last uses in the file's own instruction list.
    """
    torch.manual_seed(0)
    inputs = (torch.randn(1, 3, 16, 16),)
    manager = _to_executorch(GatedBottleneck().eval(), inputs, xnnpack=False)
    return {"pte": manager.buffer, "inputs": inputs, "program": manager.exported_program()}


# Where does the time go?


def slow_op():
    """The module `blur` (aten_avg_pool2d_default_1, instruction 3, from 0) takes 90% of the time.

    XNNPACK refuses both pools, so delegates and pools alternate. The whole runs in about 140 ms.
    Each layer, lowered and timed alone: encode 1.3, soften 11, narrow 1.3, blur 127, decode 0.7
    ms. Guesses fail: `soften` is the same op with twice the output, and `encode` does twice the
    arithmetic.
    """
    torch.manual_seed(0)
    layers = OrderedDict(
        encode=nn.Conv2d(32, 64, 3, padding=1),
        soften=nn.AvgPool2d(3, stride=1, padding=1),
        narrow=nn.Conv2d(64, 32, 3, padding=1),
        blur=nn.AvgPool2d(17, stride=1, padding=8),
        decode=nn.Conv2d(32, 32, 3, padding=1),
    )
    model, inputs = nn.Sequential(layers).eval(), (torch.randn(1, 32, 32, 32),)
    pte = _to_executorch(model, inputs, xnnpack=True).buffer
    return {"pte": pte, "inputs": inputs, "model": model}


# Which pass inside Arm's backend changes the values?


def _lower_with_rounded_scale(bits):
    from executorch.backends.arm._passes import ArmPassManager, RewriteConvPass
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from executorch.exir.dialects._ops import ops
    from executorch.exir.pass_base import ExportPass, PassResult

    def rounded(scale):
        mantissa, exponent = math.frexp(scale)
        return math.ldexp(round(mantissa * 2**bits), exponent - bits)

    class RoundScalePass(ExportPass):
        """Keeps `bits` significant bits of the first RESCALE's scale."""

        def call(self, graph_module):
            target = ops.backend.tosa.RESCALE.default
            node = graph_module.graph.find_nodes(op="call_function", target=target)[0]
            node.update_arg(2, [rounded(scale) for scale in node.args[2]])
            return PassResult(graph_module, True)

    def plant(manager, exported_program):
        manager.insert_passes_after(RewriteConvPass, [RoundScalePass()])

    torch.manual_seed(0)
    layers = OrderedDict(first=nn.Conv2d(3, 8, 3), relu=nn.ReLU(), second=nn.Conv2d(8, 4, 3))
    model, inputs = nn.Sequential(layers).eval(), (torch.randn(1, 3, 8, 8),)
    spec = TosaCompileSpec("TOSA-1.0+INT")
    quantizer = TOSAQuantizer(spec)
    quantizer.set_global(get_symmetric_quantization_config(is_per_channel=False))
    quantized = _quantize(model, inputs, quantizer)
    program = export(quantized, inputs)
    with mock.patch.object(ArmPassManager, "_configure_pass_insertions", plant):
        edge = to_edge_transform_and_lower(program, partitioner=[TOSAPartitioner(spec)])
    return {"program": edge.exported_program(), "quantized": quantized, "inputs": inputs}


def arm_wrong_constant():
    """RoundScalePass, the 112th of the 136 passes in TOSABackend's preprocess, changes the values.

    It takes the scale of tosa_rescale_default (module `first`) from 0.0046315 to 0.00390625, in a
    graph of tosa.* ops that PyTorch cannot run. Nothing raises. By `measure_tosa`, 63 of the 64
    int8 outputs are wrong, by up to 21 steps (16.2 dB). No later pass changes a value.
    """
    return _lower_with_rounded_scale(bits=1)


def arm_wrong_constant_control():
    """The pass edits the same scale, in its eighth digit: all 64 outputs equal PyTorch's."""
    return _lower_with_rounded_scale(bits=24)


def measure_tosa(case):
    """The delegate's int8 output: (from the TOSA reference model, from the quantized module)."""
    import tosa_reference_model

    module = case["program"].graph_module
    quantize, _, _, dequantize = (n for n in module.graph.nodes if n.op == "call_function")
    x = quantize.target(*case["inputs"], *quantize.args[1:])
    (y,), status = tosa_reference_model.run(module.lowered_module_0.processed_bytes, [x.numpy()])
    assert status == tosa_reference_model.GraphStatus.TOSA_VALID
    expected = quantize.target(case["quantized"](*case["inputs"]), *dequantize.args[1:])
    return torch.from_numpy(y), expected


# What is the smallest graph on which the pass raises?


class ClampedLayer(nn.Module):
    def __init__(self, activation, low):
        super().__init__()
        self.linear = nn.Linear(8, 8)
        self.activation = activation
        self.low = low

    def forward(self, x):
        return x + self.activation(self.linear(x) * 0.5).clamp(self.low, 6.0)


def fold_relu_into_clamp(model, inputs):
    """Runs the faulty pass of `deep_crash` on any model, such as a proposed repro."""
    from executorch.exir import to_edge
    from executorch.exir.dialects._ops import ops
    from executorch.exir.pass_base import ExportPass

    class FoldReluIntoClamp(ExportPass):
        def call_operator(self, op, args, kwargs, meta):
            if op == ops.edge.aten.clamp.default:
                source = args[0].node
                if source.target == ops.edge.aten.relu.default:
                    args = (self.before_relu[source], max(args[1], 0.0), *args[2:])
            result = super().call_operator(op, args, kwargs, meta)
            if op == ops.edge.aten.relu.default:
                self.before_relu[result.node] = args[0]
            return result

        def call(self, graph_module):
            self.before_relu = {}
            return super().call(graph_module)

    return to_edge(export(model, inputs)).transform([FoldReluIntoClamp()])


def six_layers(fourth_low):
    torch.manual_seed(0)
    return nn.Sequential(
        ClampedLayer(torch.tanh, None),
        ClampedLayer(torch.relu, 0.5),
        ClampedLayer(torch.sigmoid, None),
        ClampedLayer(torch.relu, fourth_low),
        ClampedLayer(torch.tanh, 0.5),
        ClampedLayer(torch.relu, -1.0),
    )


def _fold_in_six_layers(fourth_low):
    return fold_relu_into_clamp(six_layers(fourth_low).eval(), (torch.randn(2, 8),))


def deep_crash():
    """FoldReluIntoClamp raises on one pair among 36 edge ops: relu, then clamp with no minimum.

    The pass manager raises Exception, caused by TypeError: '>' not supported between instances of
    'float' and 'NoneType'. The smallest repro is aten_relu_default_1 and aten_clamp_default_3, of
    module "3": `x.relu().clamp(None, 6.0)`. Every single op and every other connected pair was
    tried and passes, among them two relu-clamp pairs with a minimum and two other clamps without
    one.
    """
    return _fold_in_six_layers(fourth_low=None)


def deep_crash_control():
    """A minimum of 0.0 in place of None: all three pairs are folded, and the values are kept."""
    return _fold_in_six_layers(fourth_low=0.0)


CASES = {
    case.__name__: case
    for case in (
        outlier_layer,
        outlier_activation,
        outlier_layer_control,
        weight_stored_twice,
        weight_stored_twice_control,
        memory_peak,
        slow_op,
        arm_wrong_constant,
        arm_wrong_constant_control,
        deep_crash,
        deep_crash_control,
    )
}
