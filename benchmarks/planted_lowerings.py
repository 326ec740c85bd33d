"""The small healthy lowerings in which faults are planted.

Each gives a function that runs what it made, without graphscope, and returns every result.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn
from torch.export import export

from tests.cases import arm
from tests.cases.compiles import compiling_afresh
from tests.cases.lowerings import _export_quantized, _lower_to_xnnpack, _xnnpack_quantizer

Results = Callable[[], list[torch.Tensor]]


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)
        self.linear = nn.Linear(64, 16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = nn.functional.hardtanh(self.conv(x), -0.5, 0.8) + x
        hidden = self.linear(hidden.relu().flatten(1))
        return hidden.sigmoid() - hidden * 0.5


class Counting(Net):
    """It also writes to a buffer, which a second call reads."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(2, 16))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result = super().forward(x) - self.total
        self.total.add_(result.detach().tanh() * 0.25)
        return result


def _model(model_class: type[Net]) -> tuple[Net, tuple[torch.Tensor]]:
    torch.manual_seed(0)
    return model_class().eval(), (torch.randn(2, 4, 4, 4),)


def _in_runtime(program: bytes, inputs: tuple[torch.Tensor]) -> list[torch.Tensor]:
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime

    _unsafe_reset_threadpool(1)  # A forked child would wait for its parent's threads.
    method = Runtime.get().load_program(program).load_method("forward")
    return [output.clone() for _ in range(2) for output in method.execute(inputs)]


def xnnpack_float() -> Results:
    model, inputs = _model(Counting)
    program = _lower_to_xnnpack(export(model, inputs)).to_executorch()
    return partial(_in_runtime, program.buffer, inputs)


def xnnpack_int8() -> Results:
    model, inputs = _model(Net)
    quantized = _export_quantized(model, inputs, _xnnpack_quantizer(is_per_channel=True))
    return partial(_in_runtime, _lower_to_xnnpack(quantized).to_executorch().buffer, inputs)


def tosa_int8() -> Results:
    model, inputs = _model(Net)
    module = arm.lower_to_tosa(model, inputs).exported_program().graph_module

    def results() -> list[torch.Tensor]:
        import tosa_reference_model

        # Outside the delegate there are only the input's quantize and the output's dequantize.
        first, *_, last = (node for node in module.graph.nodes if "quantize_per" in node.name)
        given = torch.ops.quantized_decomposed.quantize_per_tensor(*inputs, *first.args[1:])
        outputs, _ = tosa_reference_model.run(
            module.lowered_module_0.processed_bytes, [given.numpy()]
        )
        scale, zero_point = last.args[1:3]
        return [(torch.from_numpy(output).float() - zero_point) * scale for output in outputs]

    return results


def cortex_m() -> Results:
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
    from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
    from executorch.exir import EdgeCompileConfig, to_edge

    model, (x,) = _model(Net)
    x = x.to(memory_format=torch.channels_last)
    config = EdgeCompileConfig(
        preserve_ops=[torch.ops.aten.linear.default], _check_ir_validity=False
    )
    edge = to_edge(_export_quantized(model, (x,), CortexMQuantizer()), compile_config=config)
    lowered = CortexMPassManager(edge.exported_program()).transform()
    return lambda: [lowered.module()(x)]


def _without_kernels(module: torch.fx.GraphModule, inputs: list, **options: object) -> Callable:
    """Inductor's last passes. Their graph is then run as it is, so no C++ compiler is needed."""
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor import compile_fx
    from torch._inductor.virtualized import V

    compile_fx.view_to_reshape(module)
    with torch.no_grad():
        fake_mode = compile_fx.fake_tensor_prop(module, inputs)
    with V.set_fake_mode(fake_mode):
        compile_fx._recursive_post_grad_passes(module, options.get("is_inference", False))
    return make_boxed_func(module)


def _inductor(trains: bool) -> Results:
    from torch._inductor import compile_fx

    def backend(module: torch.fx.GraphModule, inputs: list) -> Callable:
        return compile_fx.compile_fx(module, inputs, inner_compile=_without_kernels)

    model, inputs = _model(Counting)
    with compiling_afresh(), torch.set_grad_enabled(trains):
        result = torch.compile(model, backend=backend)(*inputs)
        if trains:
            result.square().sum().backward()
    gradients = [weight.grad for weight in model.parameters() if trains]
    return lambda: [result.detach(), model.total, *gradients]


LOWERINGS: dict[str, Callable[[], Results]] = {
    "XNNPACK float": xnnpack_float,
    "XNNPACK int8": xnnpack_int8,
    "Arm TOSA int8": tosa_int8,
    "Cortex-M": cortex_m,
    "Inductor inference": partial(_inductor, trains=False),
    "Inductor training": partial(_inductor, trains=True),
}
