"""The rows of the Size card say whose bytes they are, and of what dtype."""

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from torch import nn
from torch.export import export
from torchao.quantization import IntxWeightOnlyConfig, PerAxis, PerGroup, quantize_

import graphscope as gs
from tests.formats.samples import FIXTURES

pytestmark = pytest.mark.slow


class Table(nn.Module):
    def __init__(self, length, dtype):
        super().__init__()
        self.register_buffer("table", (torch.rand(length) * 100).to(dtype))

    def forward(self, x):
        return x + self.table.sum()


def size_rows(trace, section=0):
    card = next(card for card in trace._analysis.sections[section].cards if card.topic == "size")
    return {row.cells[0].text: row.cells for row in card.rows}


def test_the_bytes_of_other_methods_are_under_their_names():
    lengths = {"encode": 1000, "decode": 2000, "score": 4000}
    with gs.record() as trace:
        tables = {name: Table(length, torch.float32) for name, length in lengths.items()}
        to_edge({name: export(tables[name], (torch.ones(1),)) for name in tables}).to_executorch()
    number = [section.method for section in trace._analysis.sections].index("encode")
    rows = size_rows(trace, number)
    assert rows["table"][1].text == "4.0 kB · f32"
    assert rows["used only by decode and score"][1].text == "24.0 kB"


def test_a_row_of_several_dtypes_has_that_of_most_of_its_bytes():
    tables = [Table(9000 + number, torch.float32) for number in range(5)]
    tables += [Table(1100, torch.float32), *(Table(4000, torch.int8) for _ in range(4))]
    model = nn.Sequential()
    for name, table in zip("abcdefghij", tables, strict=True):
        model.add_module(name, table)
    with gs.record() as trace:
        to_edge(export(model, (torch.ones(1),))).to_executorch()
    assert size_rows(trace)["other weights"][1].text == "20.4 kB · mostly i8"


def test_a_files_unnamed_weights_lead_to_their_delegates_call():
    rows = size_rows(gs.load(FIXTURES / "runtime" / "delegated.pte"))
    link, size = rows["weights of forward/lowered_module_0"]
    assert (link.path, size.text) == ("executorch_call_delegate", "80 B")
    assert next(iter(rows)) == "delegate code"
    assert rows["program and padding"][0].step is None


@pytest.mark.parametrize(
    ("dtype", "granularity", "size", "sharing"),
    [
        (torch.int4, PerGroup(32), 2048, ("group", None, 32)),
        (torch.int2, PerGroup(32), 1024, ("group", None, 32)),
        (torch.int8, PerAxis(0), 4096, ("channel", 0, None)),
    ],
)
def test_a_fused_embedding_keeps_its_granularity_and_its_module(dtype, granularity, size, sharing):
    model = nn.Sequential(nn.Embedding(64, 64)).eval()
    config = IntxWeightOnlyConfig(dtype, granularity)
    quantize_(model, config, lambda module, _: isinstance(module, nn.Embedding))
    with gs.record() as trace:
        edge = to_edge(export(model, (torch.tensor([[1, 2, 3]]),)))
        program = edge.to_executorch(ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True))
    ((args,),) = (node.quant for node in gs.snapshot(program).nodes if "embedding_" in node.target)
    assert (args.granularity, args.axis, args.group_size) == sharing
    assert [row.module for row in trace.size if (row.kind, row.bytes) == ("weight", size)] == ["0"]
