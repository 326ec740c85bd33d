"""Static int8 lowerings through Arm's TOSA backend, and through Cortex-M's passes."""

import torch
from torch import nn
from torch.export import export

from tests.cases.questions import _quantize


class InvertedResidual(nn.Module):
    """MobileNetV2 in small: each of its kinds of op, once or twice."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 8, 3, 2), nn.ReLU6())
        self.block = nn.Sequential(
            nn.Conv2d(8, 16, 1, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU6(),
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.ReLU6(),
            nn.Conv2d(16, 8, 1),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))


def small_mobilenet():
    torch.manual_seed(0)
    return InvertedResidual().eval(), (torch.randn(1, 3, 16, 16),)


def lower_to_tosa(model, inputs, profile="INT"):
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
    from executorch.exir import to_edge_transform_and_lower

    spec = TosaCompileSpec(f"TOSA-1.0+{profile}")
    if profile == "INT":
        quantizer = TOSAQuantizer(spec)
        quantizer.set_global(get_symmetric_quantization_config())
        model = _quantize(model, inputs, quantizer)
    program = export(model, inputs)
    return to_edge_transform_and_lower(program, partitioner=[TOSAPartitioner(spec)]).to_executorch()


def lower_to_cortex_m(model, inputs):
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
    from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
    from executorch.exir import EdgeCompileConfig, EdgeProgramManager, to_edge

    inputs = tuple(x.to(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs)
    program = export(_quantize(model, inputs, CortexMQuantizer()), inputs)
    kept = [torch.ops.aten.linear.default]
    config = EdgeCompileConfig(preserve_ops=kept, _check_ir_validity=False)
    lowered = CortexMPassManager(to_edge(program, compile_config=config).exported_program())
    return EdgeProgramManager(lowered.transform(), compile_config=config).to_executorch()
