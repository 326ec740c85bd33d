"""Correct lowerings that do things which look like faults."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export

from tests.analysis.rules.pipelines import Apply
from tests.cases import lowerings

HEALTHY = {}


def healthy(function):
    def seeded():
        torch.manual_seed(0)
        return function()

    HEALTHY[function.__name__] = seeded
    return function


def to_xnnpack(program, **config):
    from executorch.exir import ExecutorchBackendConfig

    return lowerings._lower_to_xnnpack(program).to_executorch(ExecutorchBackendConfig(**config))


def to_tosa(model, inputs, profile):
    from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
    from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
    from executorch.backends.arm.tosa.partitioner import TOSAPartitioner

    spec = TosaCompileSpec(f"TOSA-1.0+{profile}")
    if profile == "INT":
        quantizer = TOSAQuantizer(spec)
        quantizer.set_global(get_symmetric_quantization_config())
        program = lowerings._export_quantized(model, inputs, quantizer)
    else:
        program = export(model, inputs)
    return lowerings._lower(program, TOSAPartitioner(spec))


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Linear(4, 4)
        self.register_buffer("cache", torch.zeros(6, 4))
        self.register_buffer("steps", torch.zeros(1), persistent=False)

    def forward(self, x, position):
        self.cache.index_copy_(0, position, self.key(x))
        self.steps += 1
        return (x @ self.cache.t()).softmax(-1) * self.steps


def cached():
    return export(Cached().eval().requires_grad_(False), (torch.randn(1, 4), torch.tensor([2])))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = F.relu(self.norm(self.conv(F.pad(x, (0, 1, 0, 1)))))
        x = F.adaptive_avg_pool2d(x, 1).flatten(1)
        return self.head(F.dropout(x, 0.2, self.training))


def image():
    return (torch.randn(2, 3, 6, 6),)


@healthy
def kv_cache_written_in_place():
    to_xnnpack(cached(), run_reinplace_pass=True)


@healthy
def state_kept_by_vulkan():
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    model = Apply(lambda m, x: m.total.add_(x) * 2, total=torch.zeros(2, 4))
    lowerings._lower(export(model, (torch.randn(2, 4),)), VulkanPartitioner()).to_executorch()


@healthy
def input_mutation():
    program = export(Apply(lambda _, x, y: x.mul_(y).sigmoid()), (torch.ones(4), torch.ones(4)))
    to_xnnpack(export(program.run_decompositions().module(), (torch.ones(4), torch.ones(4))))


@healthy
def quantization_aware_training():
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e

    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))
    module = export(model.train(), image()).module()
    prepared = prepare_qat_pt2e(module, lowerings._xnnpack_quantizer(is_qat=True))
    prepared(*image())
    to_xnnpack(export(convert_pt2e(prepared), image()))


@healthy
def static_quantization_around_pad_and_dropout():
    quantizer = lowerings._xnnpack_quantizer()
    to_xnnpack(lowerings._export_quantized(Classifier().eval(), image(), quantizer))


@healthy
def quantization_per_group():
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8)).eval()
    quantize_(model, Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32)))
    to_xnnpack(export(model, (torch.randn(2, 64),)))


@healthy
def quantized_inputs_and_outputs():
    from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs

    edge = to_tosa(Classifier().eval(), image(), "INT")
    edge.transform([QuantizeInputs(edge, [0]), QuantizeOutputs(edge, [0])]).to_executorch()


@healthy
def int64_on_arm():
    model = Apply(lambda m, x, ids: (F.embedding(ids, m.w) + x).argmax(-1), w=torch.randn(8, 4))
    to_tosa(model, (torch.randn(3, 4), torch.tensor([1, 5, 2])), "INT")


@healthy
def shared_weights_on_arm():
    to_tosa(lowerings.LinearAppliedTwice().eval(), (torch.randn(2, 8),), "FP")


@healthy
def randomness_in_training():
    from executorch.exir import EdgeCompileConfig, to_edge

    model = Apply(lambda _, x: F.dropout(x, 0.5) + torch.randn_like(x) * torch.rand(4).bernoulli())
    config = EdgeCompileConfig(_check_ir_validity=False)
    to_edge(export(model, (torch.randn(4),)), compile_config=config)


@healthy
def branches_with_dynamic_shapes():
    def model(m, x):
        return torch.cond(x.sum() > 0, lambda r: r.sigmoid(), lambda r: r + r, (x * m.w,))

    shapes = (({0: Dim("batch", min=2, max=8)},),)
    to_xnnpack(export(Apply(model, w=torch.ones(4)), (torch.randn(3, 4),), dynamic_shapes=shapes))


@healthy
def mapped_rows():
    from torch._higher_order_ops import map

    model = Apply(lambda m, x: map(lambda row, w: row * w, x.sigmoid(), m.w), w=torch.ones(4))
    to_xnnpack(export(model, (torch.randn(3, 4),)))


@healthy
def channels_last_with_planned_memory():
    from executorch.exir.passes import MemoryPlanningPass

    inputs = (image()[0].contiguous(memory_format=torch.channels_last),)
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    to_xnnpack(export(Classifier().eval(), inputs), memory_planning_pass=planning)


@healthy
def folded_constants_and_literal_outputs():
    from executorch.exir import to_edge
    from executorch.exir.passes.constant_prop_pass import constant_prop_pass

    model = Apply(lambda m, x, n: (x @ m.w.t() + n, m.w.t() * 2, x, None), w=torch.ones(4, 4))
    edge = to_edge(export(model, (torch.randn(2, 4), 3)))
    edge.to_executorch()
    constant_prop_pass(to_edge(export(Classifier().eval(), image())).exported_program())


@healthy
def one_program_lowered_twice():
    program = export(lowerings.TiedEmbedding().eval(), (torch.randint(16, (3,)),))
    to_xnnpack(program)
    to_tosa(program.module(check_guards=False), program.example_inputs[0], "FP")


@healthy
def two_methods_with_state():
    to_xnnpack({"prefill": cached(), "decode": cached()})


@healthy
def a_whole_program_handed_to_a_backend():
    from executorch.backends.xnnpack.xnnpack_preprocess import XnnpackBackend
    from executorch.exir import to_edge
    from executorch.exir.backend.backend_api import to_backend

    edge = to_edge(export(Apply(lambda _, x: (x + x).sigmoid()), (torch.randn(4),)))
    lowered = to_backend(XnnpackBackend.__name__, edge.exported_program(), [])
    outer = nn.Sequential(lowered, nn.ReLU())
    to_edge(export(outer, (torch.randn(4),))).to_executorch()


@healthy
def training_graph():
    from executorch.exir import to_edge
    from torch.export.experimental import _export_forward_backward

    class Loss(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(4, 2)

        def forward(self, x):
            return self.linear(x).square().sum()

    to_edge(_export_forward_backward(export(Loss(), (torch.randn(3, 4),)))).to_executorch()


@healthy
def state_that_is_also_the_result():
    def model(m, x, options):
        return {"total": m.total.add_(x * options["gain"]), "none": None, "same": x.mul_(2)}

    inputs = (torch.randn(4), {"gain": 3, "unused": torch.ones(1)})
    program = export(Apply(model, total=torch.zeros(4)), inputs)
    export(program.run_decompositions().module(), inputs).run_decompositions()
