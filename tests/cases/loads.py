"""Programs that lower without complaint and then do not load, each with a control that does.

Each case gives the ExecuTorch program that it made.
"""

import torch
from torch import nn
from torch.export import Dim, export


def lower(exported, partitioner=None, kept=(), **options):
    """`kept` are ops outside Core ATen that the lowering is told to let through."""
    from executorch.exir import (
        EdgeCompileConfig,
        ExecutorchBackendConfig,
        to_edge_transform_and_lower,
    )

    edge = to_edge_transform_and_lower(
        exported,
        partitioner=[partitioner] if partitioner else None,
        compile_config=EdgeCompileConfig(_core_aten_ops_exception_list=list(kept)),
    )
    return edge.to_executorch(ExecutorchBackendConfig(**options))


def xnnpack():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return XnnpackPartitioner()


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 6)

    def forward(self, x):
        return self.score(x).argsort(1, descending=True)


class TopRanker(Ranker):
    def forward(self, x):
        return self.score(x).topk(6, 1).indices


def no_kernel():
    """`run_decompositions` turns `argsort` into `sort`, which no library has."""
    return lower(export(Ranker(), (torch.ones(2, 4),)))


def no_kernel_control():
    """`topk` of the whole row gives the same order."""
    return lower(export(TopRanker(), (torch.ones(2, 4),)))


class Bins(nn.Module):
    def forward(self, x, edges):
        return torch.bucketize(x.abs(), edges)


class CountedBins(nn.Module):
    def forward(self, x, edges):
        return (x.abs().unsqueeze(-1) > edges).sum(-1)


def _lower_bins(model):
    exported = export(model, (torch.ones(2, 5), torch.linspace(-1, 1, 3)))
    return lower(exported, kept=[torch.ops.aten.bucketize.Tensor])


def kernel_missing():
    """The model's own `bucketize` has a kernel only from ExecuTorch 1.6 on."""
    return _lower_bins(Bins())


def kernel_missing_control():
    return _lower_bins(CountedBins())


def _lower_quantized(partitioner):
    import executorch.kernels.quantized  # noqa: F401 - to_executorch needs its out variants
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    inputs = (torch.linspace(-1, 1, 8).view(2, 4),)
    config = xnnpack_quantizer.get_symmetric_quantization_config()
    quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    prepared = prepare_pt2e(export(nn.Linear(4, 3), inputs).module(), quantizer)
    prepared(*inputs)
    return lower(export(convert_pt2e(prepared), inputs), partitioner)


def quantized_library():
    """Its quantize ops stay outside, so the app must link `quantized_ops_lib`. That is no fault."""
    return _lower_quantized(None)


def quantized_library_control():
    """XNNPACK takes every quantize op."""
    return _lower_quantized(xnnpack())


def _lower_layer(partitioner):
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU())
    return lower(export(model, (torch.ones(2, 4),)), partitioner)


def backend_not_linked():
    """The wheel's runtime lacks Vulkan, so the app must link it. That is no fault."""
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return _lower_layer(VulkanPartitioner())


def backend_not_linked_control():
    return _lower_layer(xnnpack())


class PoolOrNegate(nn.Module):
    def forward(self, x):
        def pool(x):
            return nn.functional.avg_pool3d(x, 1)

        return torch.cond(x.sum() > 0, pool, lambda x: x.neg(), (x,))


def no_kernel_in_branch():
    """One branch has the model's own `avg_pool3d`, which no library has."""
    return lower(export(PoolOrNegate(), (torch.ones(1, 1, 2, 2, 2),)))


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 4)

    def forward(self, ids, image, scale):
        return self.table(ids) * scale, image.relu()


def lookup_inputs(length=8):
    image = torch.ones(1, 2, 3, 3).to(memory_format=torch.channels_last)
    return torch.zeros(1, length, dtype=torch.int64), image, 3


def demanding_inputs():
    """It loads, and takes up to 16 ids, a channels-last image and the number 3."""
    shapes = ({1: Dim("length", min=2, max=16)}, None, None)
    return lower(export(Lookup(), lookup_inputs(), dynamic_shapes=shapes))


CASES = {
    case.__name__: case
    for case in (
        no_kernel,
        no_kernel_control,
        kernel_missing,
        kernel_missing_control,
        quantized_library,
        quantized_library_control,
        backend_not_linked,
        backend_not_linked_control,
        no_kernel_in_branch,
        demanding_inputs,
    )
}
