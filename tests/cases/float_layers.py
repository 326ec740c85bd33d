"""Tiny quantized lowerings in which a known layer must stay in float.

Most stop at the converted graph, since `gs.improve` then measures that and needs no runtime.
"""

import torch
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import nn
from torch.export import export
from torchao import quantization
from torchao.quantization.pt2e import quantize_pt2e

DATA = [(batch,) for batch in torch.randn(3, 16, 32, generator=torch.Generator().manual_seed(0))]


class Spiked(nn.Module):
    """`first` gives one huge channel, which `second` ignores. So both need that tensor in float."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.first, self.second, self.last = (nn.Linear(32, 32) for _ in range(3))
        self.first.bias.data[3] = 200
        self.second.weight.data[:, 3] = 0

    def forward(self, x):
        return self.last(self.second(self.first(x).relu()))


def spiked(seed=0):
    return export(Spiked(seed), DATA[0])


class _Quantizer(xnnpack.XNNPACKQuantizer):
    """It looks for no batch norm, since it would export those patterns anew, for two seconds."""

    SUPPORTED_PATTERNS = tuple(
        pattern
        for pattern in xnnpack.XNNPACKQuantizer.SUPPORTED_PATTERNS
        if "bn" not in pattern.name
    )


def quantizer(**options):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, **options)
    return _Quantizer().set_global(config)


def calibrated(program, chosen=None, data=DATA, prepare="prepare_pt2e"):
    prepared = getattr(quantize_pt2e, prepare)(program.module(), chosen or quantizer())
    for batch in data:
        prepared(*batch)
    return prepared


def convert(program, **options):
    return quantize_pt2e.convert_pt2e(calibrated(program, **options))


def quantize_weights(model, filter_fn=None):
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_granularity=quantization.PerAxis(0)
    )
    quantization.quantize_(model, config, filter_fn)


def decibels(module, float_module, data=DATA):
    with torch.no_grad():
        got = torch.cat([module(*batch) for batch in data])
        want = torch.cat([float_module(*batch) for batch in data])
    return float(20 * torch.log10(want.norm() / (got - want).norm()))


def int8_matrices(converted):
    buffers = converted.buffers()
    return sum(buffer.dtype == torch.int8 and buffer.dim() > 1 for buffer in buffers)


def pasted(fix):
    """The names that the fix's code defines when it is run alone."""
    names = {}
    exec(fix.code, names)
    return names
