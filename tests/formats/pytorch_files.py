"""Small programs for torch and ExecuTorch to write files of.

`python -m tests.formats.pytorch_files` adds the installed versions' files to the fixtures.
"""

import copy
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim, export

from tests.cases import lowerings
from tests.formats.samples import FIXTURES, members, write_zip


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 6), nn.ReLU())
        self.register_buffer("calls", torch.zeros(1))
        self.offset = torch.ones(3)

    def forward(self, x):
        self.calls.add_(1)
        left, _ = self.layers(x).split(3, dim=1)
        best, _ = torch.max(torch.cat([left, left + self.offset]), dim=1)
        return best.clamp(min=-float("inf")) + torch.ones(x.shape[0] * 2, dtype=torch.float16)


class Assorted(nn.Module):
    def forward(self, image, rows, scale, nothing, mode):
        with torch.no_grad():
            level = image.mean()
        image = image.contiguous(memory_format=torch.channels_last)
        picked = image[:, :, rows].to(torch.int8)
        count = rows.sum().item()
        torch._check(count > 0)
        gelu = nn.functional.gelu(image * scale, approximate=mode)
        return picked, gelu.flatten(1) + level, torch.add(level, level, alpha=2) * count, None


class Sizes(nn.Module):
    def forward(self, x, y):
        joined = torch.cat([x, y, x])
        return joined[1:], x[::2], x.reshape(-1, 1) * x, x[:, None] * y, y[:3].sum() / x.shape[0]


class Split(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 2)

    def forward(self, x):
        return self.second(torch.erf(self.first(x).relu()))


def block():
    return export(Block(), (torch.ones(5, 4),), dynamic_shapes=({0: Dim("batch", max=64)},))


def assorted():
    return export(Assorted(), (torch.ones(1, 2, 3, 4), torch.tensor([1, 2]), 2, None, "tanh"))


def sizes():
    dynamic = ({0: Dim.AUTO}, {0: Dim.AUTO})
    return export(Sizes(), (torch.ones(6), torch.ones(9)), dynamic_shapes=dynamic)


def branches():
    return lowerings._export_sine_in_branch()


def split():
    return export(Split().eval(), (torch.ones(1, 4),))


def edge(program):
    from executorch.exir import to_edge

    return to_edge(program).exported_program()


def save_etrecord(path, programs, partitioner, **options):
    """Gives the lowered program, for a test to compare with."""
    from executorch.exir import to_edge_transform_and_lower

    lowered = to_edge_transform_and_lower(
        programs, partitioner=[partitioner], generate_etrecord=True, **options
    )
    before = copy.deepcopy(lowered)
    lowered.to_executorch().get_etrecord().save(path)
    return before


def xnnpack():
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    return XnnpackPartitioner()


def _copy_without_local_paths(source, target):
    """Stack traces name the folders of the machine that wrote the file."""
    folders = re.compile(rb'(?<=File \\")/[^"]*/(?=tests/|site-packages/)')
    write_zip(target, {name: folders.sub(b"", data) for name, data in members(source).items()})


def write_fixtures():
    torch.manual_seed(0)
    versions = (version(package).partition("+")[0] for package in ("torch", "executorch"))
    folder = FIXTURES / "torch-{}-executorch-{}".format(*versions)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        torch.export.save(block(), f"{scratch}/block.pt2")
        torch.export.save(edge(branches()), f"{scratch}/edge.pt2")
        save_etrecord(f"{scratch}/split.etrecord", split(), xnnpack())
        for path in Path(scratch).iterdir():
            _copy_without_local_paths(path, folder / path.name)


if __name__ == "__main__":
    write_fixtures()
