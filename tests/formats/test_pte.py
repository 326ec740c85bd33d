"""A `.pte` takes its weights from its own `.ptd` files, and an ETDump goes on its own program."""

from pathlib import Path

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools.etdump import schema_flatcc as etdump
from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted
from torch import nn
from torch.export import export

import graphscope as gs
from graphscope import formats

pytestmark = pytest.mark.slow

X = (torch.ones(2, 8),)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(manager, pte, ptd):
    Path(pte).write_bytes(manager.buffer)
    (data,) = manager._tensor_data.values()
    Path(ptd).write_bytes(bytes(data))


def write_external(model, pte, ptd, inputs=X):
    config = ExecutorchBackendConfig(external_constants=True)
    write(to_edge(export(model, inputs)).to_executorch(config), pte, ptd)


def files_and_missing(path):
    (pte,) = formats.load(path).ptes
    return {part.file for part in pte.parts if part.file}, pte.missing


def test_each_model_of_a_family_finds_its_own_ptd():
    write_external(nn.Linear(8, 4, bias=False), "small.pte", "c.ptd")
    write_external(nn.Linear(8, 512, bias=False), "wide.pte", "a.ptd")
    write_external(nn.Linear(4, 8, bias=False), "turned.pte", "b.ptd", (torch.ones(4),))
    write_external(nn.Linear(8, 4), "biased.pte", "bb.ptd")
    assert files_and_missing("small.pte") == ({"c.ptd"}, ())
    assert files_and_missing("wide.pte") == ({"a.ptd"}, ())
    assert files_and_missing("turned.pte") == ({"b.ptd"}, ())
    assert files_and_missing("biased.pte") == ({"bb.ptd"}, ())
    assert len(gs.load("small.pte").gaps) == 1

    Path("c.ptd").unlink()
    assert "'bb.ptd' also holds ['bias']" in gs.load("small.pte").gaps[1]

    Path("bb.ptd").rename("elsewhere")
    Path("a.ptd").rename("small.ptd")
    assert files_and_missing("small.pte") == (set(), ("weight",))
    assert "'small.ptd', beside it, is another model's" in gs.load("small.pte").gaps[1]


def test_the_weights_of_a_delegate_are_unknown_without_their_ptd():
    module = export(nn.Linear(8, 4), X).module()
    delegate_external_constants_pass_unlifted(module, lambda _: "weights")
    edge = to_edge_transform_and_lower(export(module, X), partitioner=[XnnpackPartitioner()])
    write(edge.to_executorch(), "model.pte", "weights.ptd")
    assert files_and_missing("model.pte") == ({"weights.ptd"}, ())
    assert gs.load("model.pte").delegates[0].weights == (8 * 4 + 4) * 4

    Path("weights.ptd").unlink()
    files, missing = files_and_missing("model.pte")
    assert (files, len(missing)) == (set(), 2)
    assert gs.load("model.pte").delegates[0].weights is None


def test_constants_inside_the_flatbuffer_are_weights():
    program = to_edge(export(nn.Linear(8, 4), X)).to_executorch()._emitter_output.program
    Path("model.pte").write_bytes(_program_to_flatbuffer(program).data)
    (pte,) = formats.load("model.pte").ptes
    assert sorted(part.bytes for part in pte.parts if part.kind == "weight") == [16, 128]


def dump_of(operator):
    event = etdump.ProfileEvent(f"native_call_{operator}.out", 0, 0, -1, "", b"", 1000, 3000)
    run = etdump.RunData("Execute", -1, [], [etdump.Event(event, None, None)])
    path = Path(f"{operator}.etdump")
    path.write_bytes(bytes(serialize_to_etdump_flatcc(etdump.ETDumpFlatCC(0, [run]))))
    return path


def test_an_etdump_goes_on_the_program_that_it_fits():
    with gs.record(save="run.gscope"):
        for model in (nn.ReLU(), nn.Tanh(), nn.Tanh()):
            to_edge(export(model, X)).to_executorch()
    relu, _, last_tanh = (pte.step for pte in formats.load("run.gscope").ptes)
    formats.save(formats.load("run.gscope", dump_of("relu")), "timed.gscope")
    metrics = formats.load("timed.gscope", dump_of("tanh")).metrics
    times = [(m.step, list(m.notes.values())) for m in metrics if m.name == "time"]
    assert times == [
        (relu, []),
        (last_tanh, ["the ETDump names no program, and fits several equally well"]),
    ]
    with pytest.raises(gs.GraphscopeError, match="of another program"):
        formats.load("run.gscope", dump_of("sigmoid"))
