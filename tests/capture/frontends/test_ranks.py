"""Two CPU ranks under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import graphscope as gs
from graphscope.formats.paths import for_rank

SCRIPT = """
import contextlib, sys, torch, torch.distributed as dist, graphscope as gs
from tests.cases.compiles import ScaledTanh, compiling_afresh, multiply_for_divide

def only_on_rank_one(graph):
    if dist.get_rank() == 1:
        multiply_for_divide(graph)

dist.init_process_group("gloo")
torch.manual_seed(0)
model = ScaledTanh()

def summed(x):
    y = model(x)
    dist.all_reduce(y)
    return y

block = gs.record(verify=True, save=sys.argv[1]) if sys.argv[1:] else contextlib.nullcontext()
with block, compiling_afresh(post_grad_custom_post_pass=only_on_rank_one), torch.no_grad():
    torch.compile(summed)(torch.full((4, 8), float(dist.get_rank())))
dist.destroy_process_group()
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["command", "save"])
def test_each_rank_has_a_file_and_compare_finds_where_they_diverge(how, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    run = ["train.py"]
    if how == "command":
        run = ["-m", "graphscope", "record", "-o", "run.gscope", *run]
    else:
        run.append("run.gscope")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    given = {"PYTHONPATH": str(Path(__file__).parents[3]), "GLOO_SOCKET_IFNAME": loopback}
    ran = subprocess.run(
        [*torchrun, *run],
        cwd=tmp_path,
        env=os.environ | given,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert ran.returncode == 0, ran.stderr
    files = sorted(tmp_path.glob("*.gscope"))
    assert [file.name for file in files] == ["run.rank0.gscope", "run.rank1.gscope"]
    a, b = map(gs.load, files)
    assert [step.name for step in gs.compare(a, b).first_difference] == ["only_on_rank_one"] * 2
    assert gs.compare(a, a).first_difference is None
    if how == "save":
        assert "would communicate with other processes" in str(b.summary)


@pytest.mark.parametrize(
    ("world", "name", "expected"),
    [
        ("1", "run.gscope", "run.gscope"),
        ("4", "out/run.gscope", "out/run.rank3.gscope"),
        ("4", "resnet34.gscope", "resnet34.rank3.gscope"),
        ("4", "rank_03.gscope", "rank_03.gscope"),
        ("4", os.devnull, os.devnull),
    ],
)
def test_a_file_is_named_for_its_rank_unless_it_is_already(world, name, expected, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", world)
    assert Path(for_rank(name)) == Path(expected)
