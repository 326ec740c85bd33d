"""Why is the file large, and what fills the arena?"""

import random
import subprocess
import sys

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir._serialize._program import deserialize_pte_binary
from torch import nn

import graphscope as gs
from tests.cases import questions


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(4))
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        self.count.add_(1)
        y = torch.cond(x.sum() > 0, lambda x: x.sin() + x, lambda x: x.cos().view(-1, 4) * 2, (x,))
        return self.linear(y) + self.count


def planned(pte, method="forward"):
    """The sizes that the runtime allocates. Its Python metadata leaves them out."""
    plans = deserialize_pte_binary(pte).program.execution_plan
    return next(plan for plan in plans if plan.name == method).non_const_buffer_sizes[1:]


def written(tmp_path, pte):
    path = tmp_path / "model.pte"
    path.write_bytes(pte)
    return path


@pytest.mark.slow
def test_a_tied_weight_is_named_for_each_module_and_found_twice(asked):
    trace, case = asked("weight_stored_twice")
    assert sum(row.bytes for row in trace.size) == len(case["pte"])
    first, copy = (row for row in trace.size if row.bytes == len(case["weight"]))
    assert (first.name, first.module, first.delegate) == ("embed.weight", "embed", None)
    assert (copy.name, copy.delegate) == ("head.weight", "forward/lowered_module_1")
    assert copy.same_as is first and first.same_as is None
    (finding,) = (finding for finding in trace.findings if finding.rule == "stored-twice")
    assert finding.message.startswith("embed.weight is stored twice, which wastes 131.1 kB.")
    assert trace.delegates[1].weights == len(case["weight"])


@pytest.mark.slow
def test_a_weight_that_is_stored_once_is_no_finding(asked):
    trace, case = asked("weight_stored_twice_control")
    assert sum(row.bytes for row in trace.size) == len(case["pte"])
    assert [row for row in trace.size if row.same_as] == [] == trace.findings


@pytest.mark.slow
def test_a_quantized_weight_has_the_name_of_its_layer(asked):
    trace, _ = asked("outlier_layer_control")
    sizes = {row.name: row.bytes for row in trace.size if row.kind == "weight"}
    assert {f"{layer}.weight" for layer in questions.LAYERS} <= sizes.keys()
    assert sizes["blocks.0.up.weight"] == 32 * 48


def test_the_peak_and_what_is_live_there(asked):
    trace, case = asked("memory_peak")
    (arena,) = trace.memory
    assert [arena.bytes] == planned(case["pte"]) == [arena.live_bytes]
    assert (arena.method, arena.peak) == ("forward", "aten_mul_tensor")
    assert sorted(arena.live) == [
        *("aten_convolution_default", "aten_convolution_default_1"),
        *("aten_mul_tensor", "aten_sigmoid_default"),
    ]


@pytest.mark.slow
def test_branches_buffers_dynamic_shapes_and_methods(tmp_path):
    shapes = ({0: torch.export.Dim("rows", max=64)},)
    with gs.record(profile=True) as trace:
        programs = {
            "branches": torch.export.export(Branches(), (torch.ones(3, 4),), dynamic_shapes=shapes),
            "plain": torch.export.export(nn.Linear(4, 8), (torch.ones(2, 4),)),
        }
        pte = to_edge(programs, constant_methods={"version": 3}).to_executorch().buffer
    for each in (trace, gs.load(written(tmp_path, pte))):
        assert sum(row.bytes for row in each.size) == len(pte)
        for method in programs:
            arenas = [row for row in each.memory if row.method == method]
            assert [row.bytes for row in arenas] == planned(pte, method)
            assert all(0 < row.live_bytes <= row.bytes for row in arenas)
        assert [row.method for row in each.figures] == ["branches", "plain"]
    assert {row.path.partition("/")[0] for row in trace.timing} == set(programs)


@pytest.mark.slow
def test_weights_in_a_ptd_are_counted(tmp_path):
    with gs.record() as trace:
        edge = to_edge_transform_and_lower(
            torch.export.export(nn.Linear(64, 64), (torch.ones(64),))
        )
        manager = edge.to_executorch(ExecutorchBackendConfig(external_constants=True))
    path = written(tmp_path, manager.buffer)
    manager.write_tensor_data_to_file(tmp_path)
    whole = sum(file.stat().st_size for file in tmp_path.iterdir())
    for each in (trace, gs.load(path)):
        assert sum(row.bytes for row in each.size) == whole
        assert max(each.size, key=lambda row: row.bytes).name == "weight"


def test_a_bare_pte_opens_without_torch(asked, tmp_path):
    pte = asked("memory_peak")[1]["pte"]
    path = written(tmp_path, pte)
    script = (
        "import sys; sys.modules['torch'] = None; import graphscope as gs;"
        "t = gs.load(sys.argv[1]); t.to_html(sys.argv[1] + '.html');"
        "print(sum(r.bytes for r in t.size), t.memory[0].live_bytes,"
        " sum('convolution' in n.target for n in t.steps[0].after.nodes))"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True)
    assert done.stdout.split() == [b"%d" % len(pte), b"204800", b"3"]


def test_a_cut_pte_is_refused_with_the_cause(asked, tmp_path):
    pte = asked("memory_peak")[1]["pte"]
    for length in (9, 100, len(pte) // 2, len(pte) - 1):
        with pytest.raises(gs.GraphscopeError, match=r"model\.pte: it is cut short"):
            gs.load(written(tmp_path, pte[:length]))


def test_a_damaged_pte_is_refused_or_read_whole(asked, tmp_path):
    pte = asked("memory_peak")[1]["pte"]
    chance = random.Random(0)
    refused = 0
    for _ in range(300):
        data = bytearray(pte)
        for _ in range(3):
            data[chance.randrange(8, 3700)] = chance.randrange(256)
        try:
            trace = gs.load(written(tmp_path, data))
        except gs.GraphscopeError:
            refused += 1
        else:
            assert sum(row.bytes for row in trace.size) == len(pte)
            assert "Memory" in str(trace.summary)
    assert 50 < refused < 300
