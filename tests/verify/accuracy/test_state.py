"""Both sides of an SQNR start from the same state, whatever has filled or cleared a cache."""

import copy

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.runtime import Runtime
from torch import nn
from torch.export import export
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, quantize_
from torchao.quantization.granularity import PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import graphscope as gs
from tests.cases.questions import sqnr

pytestmark = pytest.mark.slow


class Cached(nn.Module):
    """It keeps its own place, so after four calls its cache is full and a fifth call fails."""

    def __init__(self, slots=4, fill=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.key = nn.Linear(32, 32)
        self.register_buffer("cache", torch.full((slots, 32), fill))
        self.register_buffer("place", torch.zeros(1, dtype=torch.long))
        self.eval().requires_grad_(False)

    def forward(self, x):
        self.cache.index_copy_(0, self.place, self.key(x))
        # convert_pt2e would run an add of constants, and so move the place.
        self.place.add_(x.new_ones(1, dtype=torch.long))
        return self.cache * 2


def batches():
    torch.manual_seed(1)
    return [(torch.randn(1, 32),) for _ in range(4)]


def converted(model, data):
    quantizer = xnnpack.XNNPACKQuantizer()
    quantizer.set_module_type(nn.Linear, xnnpack.get_symmetric_quantization_config())
    prepared = prepare_pt2e(export(model, data[0]).module(), quantizer)
    for batch in data:
        prepared(*batch)
    return convert_pt2e(prepared)


def finished(program, stored):
    passes = [InitializedMutableBufferPass(["cache", "place"])] if stored else []
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    return edge.to_executorch(ExecutorchBackendConfig(passes=passes))


def in_the_runtime(program, exact, data):
    loaded = Runtime.get().load_program(program.buffer)
    method = loaded.load_method("forward")
    actual = [method.execute(list(batch))[0].clone() for batch in data]
    return sqnr(torch.cat([exact(*batch) for batch in data]), torch.cat(actual))


def faults(trace):
    return [finding.rule for finding in trace.findings if finding.severity != "note"]


def test_a_cache_that_is_cleared_after_calibration_is_clear_in_the_float_model_too():
    data = batches()
    with gs.record(data=data) as trace:
        quantized = converted(Cached(4), data)
        quantized.cache.zero_()
        quantized.place.zero_()
        program = finished(export(quantized, data[0]), stored=True)
    measured = in_the_runtime(program, Cached(4), data)
    assert (faults(trace), measured > 35) == ([], True)
    assert trace.figures[0].sqnr == pytest.approx(measured, abs=0.01)
    assert f"the quantized graph, which has {measured:.1f} dB" in str(trace.summary)


def test_contents_that_the_file_lacks_are_a_warning_and_no_loss_of_quantization():
    data = batches()
    with gs.record(data=data) as trace:
        quantized = converted(Cached(16, fill=0.5), data)
        program = finished(export(quantized, data[0]), stored=False)
    assert faults(trace) == ["empty-buffer"]
    measured = in_the_runtime(program, Cached(16), data)
    assert trace.figures[0].sqnr == pytest.approx(measured, abs=0.01)


def test_a_cache_that_is_filled_after_quantize_is_filled_in_the_float_model_too():
    model, data = Cached(16), batches()
    exact = copy.deepcopy(model)
    config = Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(32))
    with gs.record(data=data) as trace:
        quantize_(model, config)
        exported = export(model, data[0])
        model.cache.fill_(3)
        program = finished(exported, stored=True)
    exact.cache.fill_(3)
    assert faults(trace) == []
    assert trace.figures[0].sqnr == pytest.approx(in_the_runtime(program, exact, data), abs=0.01)
