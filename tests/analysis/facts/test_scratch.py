"""The memory that delegates and kernels work in counts, wherever the file states it."""

import struct

import pytest
import torch
from executorch.exir import EdgeCompileConfig, EdgeProgramManager, to_edge
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch import nn
from torch.export import export

import graphscope as gs
from tests.cases import lowerings
from tests.formats.samples import FIXTURES

pytestmark = pytest.mark.slow

X = (torch.ones(4),)


class Compiled(BackendDetails):
    """Gives the result that a test has put in `results`, under the number in its compile spec."""

    results = ()

    @staticmethod
    def preprocess(program, specs):
        return Compiled.results[int(specs[0].value)]


def lowered(backend, *results):
    """A program that calls one delegate of that backend for each result."""
    Compiled.results = results
    delegates = []
    for number in range(len(results)):
        edge = to_edge(export(nn.ReLU(), X)).exported_program()
        delegates.append(to_backend("Compiled", edge, [CompileSpec("n", b"%d" % number)]))
        delegates[-1]._backend_id = backend
    return to_edge(export(nn.Sequential(*delegates), X)).to_executorch()


def vela(external=(), **blocks):
    """A blob as `arm_vela.py` writes it."""
    blob = b""
    for name, data in {"vela_bin_stream": b"", **blocks, "vela_end_stream": b""}.items():
        content = struct.pack("<I", data) if isinstance(data, int) else data
        blob += struct.pack("<16sI?11x", name.encode(), len(content), name in external)
        blob += content + bytes(-len(content) % 16)
    return blob


@pytest.fixture
def opened(tmp_path):
    def open_files(manager):
        (tmp_path / "model.pte").write_bytes(manager.buffer)
        manager.write_tensor_data_to_file(str(tmp_path))
        return gs.load(tmp_path / "model.pte")

    return open_files


def memory_card(trace):
    (section,) = trace._analysis.sections
    return next(card for card in section.cards if card.topic == "memory")


def test_an_ethos_u_delegate_states_its_scratch_and_its_weights(recorded, opened, tmp_path):
    recording, manager = recorded("backend_ethos_u")
    pte = manager.buffer
    (scratch,) = struct.unpack_from("<I", pte, pte.index(b"scratch_size") + 32)
    (weights,) = struct.unpack_from("<I", pte, pte.index(b"weight_data") + 16)
    recording.save(tmp_path / "run.gscope")
    for trace in (recording, opened(manager), gs.load(tmp_path / "run.gscope")):
        (figures,) = trace.figures
        assert figures.scratch_bytes == scratch > 0
        assert [(row.kind, row.bytes) for row in trace.memory] == [
            ("arena", figures.arena_bytes),
            ("scratch", scratch),
        ]
        assert [(row.name, row.bytes) for row in trace.size if row.kind == "weight"] == [
            ("weights of forward/lowered_module_0", weights)
        ]
        assert sum(row.bytes for row in trace.size) == len(pte)


def test_delegates_take_turns_in_one_scratch_but_each_keeps_its_state(opened):
    blobs = [vela(scratch_size=size, persistent_size=50_000) for size in (300_000, 1_200_000)]
    trace = opened(lowered("EthosUBackend", *map(PreprocessResult, blobs)))
    assert trace.figures[0].scratch_bytes == 1_300_000
    card = memory_card(trace)
    assert (card.headline, card.note) == ("1.3 MB", "")
    assert "1.2 MB of delegate scratch and 100.0 kB of delegate state" in card.caption
    assert card.rows[0].cells[0].path == "executorch_call_delegate_1"


@pytest.mark.parametrize("blob", [b"unknown", vela(cmd_data=bytes(99), scratch_size=7)[:90]])
def test_one_delegate_that_states_nothing_makes_the_scratch_unknown(opened, blob):
    results = PreprocessResult(vela(scratch_size=2_000_000)), PreprocessResult(blob)
    trace = opened(lowered("EthosUBackend", *results))
    assert trace.figures[0].scratch_bytes is None
    card = memory_card(trace)
    assert card.headline == "2.0 MB"
    assert card.note == "Not counted: the scratch of 1 delegate, which is unknown."


def test_a_program_without_delegates_needs_no_scratch(opened):
    assert opened(to_edge(export(nn.ReLU(), X)).to_executorch()).figures[0].scratch_bytes == 0


def test_a_neutron_delegate_states_its_scratch_and_its_weights(opened):
    microcode = struct.pack("<I20xII4xI", 0x64434D6E, 40, 500, 70_000)
    blob = bytes(16) + microcode + bytes(8) + bytes(512) + b"kernels"
    trace = opened(lowered("NeutronBackend", PreprocessResult(blob)))
    assert trace.figures[0].scratch_bytes == 70_000
    assert [row.bytes for row in trace.size if row.kind == "weight"] == [500]


def test_scratch_that_was_planned_is_live_in_the_arena_and_counts_once():
    """The file is from ExecuTorch 1.6, the first that plans a delegate's scratch."""
    trace = gs.load(FIXTURES / "runtime" / "scratch.pte")
    (arena,) = trace.memory
    assert (arena.bytes, arena.live_bytes) == (2**20 + 32, 2**20 + 32)
    assert (arena.peak, trace.figures[0].scratch_bytes) == ("executorch_call_delegate", 0)
    assert (memory_card(trace).headline, memory_card(trace).note) == ("1.0 MB", "")


SO, WEIGHTS = "1" * 64 + "_so_blob", "2" * 64 + "_weights_blob"
NAMED = "cuda_fqn_weight:cuda:fc.weight"
SIZED = struct.pack(
    f"<I{len(SO)}sI{len(NAMED)}sQ", len(SO), SO.encode(), len(NAMED), NAMED.encode(), 0x6161
)
EXTERNAL = vela(("cmd_data", "weight_data"), cmd_data=b"1" * 64, weight_data=b"2" * 64)


@pytest.mark.parametrize(
    ("backend", "blob", "keys"),
    [
        ("CudaBackend", f"{SO}\n{WEIGHTS}".encode(), (SO, WEIGHTS)),
        ("CudaBackend", SIZED, (SO, NAMED)),
        ("EthosUBackend", EXTERNAL, ("1" * 64, "2" * 64)),
    ],
    ids=["in lines", "after their lengths", "in blocks"],
)
def test_a_delegate_finds_its_ptd_however_it_writes_its_keys(opened, tmp_path, backend, blob, keys):
    code, weights = keys
    store = NamedDataStore()
    store.add_named_data(code, b"c" * 5000, 1, None)
    store.add_named_data(weights, b"w" * 100_000, 1, "weights")
    result = PreprocessResult(blob, data_store_output=store.get_named_data_store_output())
    trace = opened(lowered(backend, result))
    assert trace.figures[0].bytes == sum(file.stat().st_size for file in tmp_path.iterdir())
    assert [row.bytes for row in trace.size if row.kind == "weight"] == [100_000]

    (tmp_path / "weights.ptd").unlink()
    assert gs.load(tmp_path / "model.pte").figures[0].bytes is None


def test_the_scratch_of_a_cortex_m_kernel_lives_for_that_kernel_alone(opened):
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
    from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer

    model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.Conv2d(8, 16, 3), nn.Conv2d(16, 4, 3)).eval()
    inputs = (torch.ones(1, 8, 10, 10).to(memory_format=torch.channels_last),)
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = lowerings._export_quantized(model, inputs, CortexMQuantizer())
    edge = CortexMPassManager(to_edge(program, compile_config=config).exported_program())
    with gs.record() as recording:
        manager = EdgeProgramManager(edge.transform(), compile_config=config).to_executorch()
    bare = opened(manager)
    assert not any(row.mutated for row in bare.constants)
    lives = []
    for trace in (recording, bare):
        (plan,) = trace._analysis.recording.ptes[0].plans
        lives.append(sorted((tensor.first, tensor.last) for tensor in plan.arenas[0].tensors))
        assert trace.memory[0].live_bytes == 3200 + 800
    results_and_scratch = [(0, 1), (1, 1), (1, 2), (2, 2), (2, 3), (3, 3), (3, 4), (4, 4)]
    assert lives == [[(0, 0), *results_and_scratch]] * 2
