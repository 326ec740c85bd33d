"""Models that `torch.export` refuses, after public reports.

Each has a healthy `_control` twin with the fix applied. The docstrings give what was observed,
without graphscope, on torch 2.13.0. A model is written from the kind of fault in its report, and is
not the reporter's own.

A trailing comment marks the right answer. "needed" is the line that asked for something that export
cannot know. "made" is the line that computed the value in question; there is none if it is a size
of an input, or if no value is at fault. `EXPECTED[name]` has both as line numbers of this file, in
the order of the file, for every blocker.

`CASES[name]()` exports, and raises unless it is a control. `build(name)` gives `(model, args,
dynamic_shapes, strict)`.
"""

import functools
import re
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim, export

CASES = {}


def case(setup):
    """Enters a function that gives what `build` gives, as one that exports it and compares with
    eager.
    """

    @functools.wraps(setup)
    def run():
        model, args, dynamic_shapes, strict = build(setup.__name__)
        program = export(model, args, dynamic_shapes=dynamic_shapes, strict=strict)
        torch.testing.assert_close(program.module()(*args), model(*args))
        return {"nodes": len(program.graph.nodes)}

    CASES[setup.__name__] = run
    return run


def build(name):
    """The case's model, args, dynamic_shapes and strict, made afresh."""
    torch.manual_seed(0)
    return CASES[name].__wrapped__()


class PaddingFinder(nn.Module):
    def forward(self, ids):
        padding = ids == 0
        return padding, padding.any()  # made


class PaddedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.finder = PaddingFinder()
        self.embed = nn.Embedding(8, 4)

    def forward(self, ids):
        padding, is_padded = self.finder(ids)
        hidden = self.embed(ids)
        if is_padded:  # needed
            hidden = hidden.masked_fill(padding[..., None], 0.0)
        return hidden


class AlwaysMaskedEncoder(PaddedEncoder):
    def forward(self, ids):
        padding, _ = self.finder(ids)
        return self.embed(ids).masked_fill(padding[..., None], 0.0)


@case
def branch_on_padding():
    """An `if` tests a tensor that another module computed (pytorch/pytorch#135630).

    Export raises GuardOnDataDependentSymNode. The symbol is born on the line of the `if`, in a
    hidden `item`, but the value is the finder's `any`. A `torch._check` would export, and then
    refuse every input without padding.
    """
    return PaddedEncoder(), (torch.tensor([[3, 5, 0]]),), None, False


@case
def branch_on_padding_control():
    """Masking nothing is harmless, so the branch can go."""
    return AlwaysMaskedEncoder(), (torch.tensor([[3, 5, 0]]),), None, False


class GridReader(nn.Module):
    def forward(self, grid):
        return grid[0].item()  # made


class RowPositions(nn.Module):
    def forward(self, rows):
        return torch.linspace(0.0, 1.0, rows)  # needed


class CountedRowPositions(nn.Module):
    def forward(self, rows):
        return torch.arange(rows) / torch.sym_max(rows - 1, 1)


@case
def item_as_size():
    """A number read from a tensor is the length of a `linspace` (llvm/torch-mlir#4436).

    Export raises GuardOnDataDependentSymNode, since `linspace` wants a plain int for u0. No
    `torch._check` short of fixing the value helps. The line that read it is in a sibling module,
    and has left the stack.
    """
    return nn.Sequential(GridReader(), RowPositions()), (torch.tensor([5, 3]),), None, False


@case
def item_as_size_control():
    """`arange` takes a length that is known only at run time."""
    return nn.Sequential(GridReader(), CountedRowPositions()), (torch.tensor([5, 3]),), None, False


def confident(boxes):
    return boxes[boxes[:, 4] > 0.5]  # made


class BoxFilter(nn.Module):
    def forward(self, boxes):
        return confident(boxes)[:, :4] * 32


class BoxAreas(nn.Module):
    def forward(self, corners):
        if corners.numel() > 400:  # needed
            return torch.cat([self.areas(part) for part in corners.chunk(2)])
        return self.areas(corners)

    def areas(self, corners):
        return (corners[:, 2:] - corners[:, :2]).prod(1)


class OneWayBoxAreas(BoxAreas):
    def forward(self, corners):
        return self.areas(corners)


@case
def filtered_boxes():
    """The number of boxes that pass a mask picks an algorithm; strict (google-ai-edge/litert-
    torch#408).

    Export raises UserError on `4*u0 > 400`. The count is made in a plain function below another
    module's `forward`, and two more ops carry it before it is tested.
    """
    return nn.Sequential(BoxFilter(), BoxAreas()), (torch.rand(200, 5),), None, True


@case
def filtered_boxes_control():
    """One algorithm for every count."""
    return nn.Sequential(BoxFilter(), OneWayBoxAreas()), (torch.rand(200, 5),), None, True


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(4, 3)
        self.experts = nn.Parameter(torch.randn(3, 4, 4))

    def forward(self, x):
        chosen = nn.functional.one_hot(self.gate(x).argmax(1), 3)
        busy = chosen.sum(0).nonzero()  # made
        total = torch.zeros_like(x)
        for expert in busy:  # needed
            total = total + chosen[:, expert] * (x @ self.experts[expert][0])
        return total


class DenseMixture(Mixture):
    def forward(self, x):
        chosen = nn.functional.one_hot(self.gate(x).argmax(1), 3)
        return sum(chosen[:, expert, None] * (x @ self.experts[expert]) for expert in range(3))


@case
def loop_over_busy():
    """A Python loop runs once for each expert that got a token (huggingface/transformers#38518).

    Export raises GuardOnDataDependentSymNode from the `unbind` that iterating over a tensor hides.
    """
    return Mixture(), (torch.randn(5, 4),), None, False


@case
def loop_over_busy_control():
    """A loop over all experts; the idle ones add zero."""
    return DenseMixture(), (torch.randn(5, 4),), None, False


class ClassToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 4))

    def forward(self, x):
        count = len(x)  # needed
        return torch.cat([self.token.expand(count, 1, 4), x], 1)


class ShapedClassToken(ClassToken):
    def forward(self, x):
        return torch.cat([self.token.expand(x.shape[0], 1, 4), x], 1)


def _with_token(token):
    model = nn.Sequential(nn.Linear(4, 4), token, nn.Linear(4, 2))
    return model, (torch.randn(3, 5, 4),), ({0: Dim("batch", max=16)},), False


@case
def len_fixes_batch():
    """`len` turns a dynamic batch into a plain int (pytorch/pytorch#185804).

    Export raises UserError after `forward` has returned: `batch` was fixed at 3. The line adds no
    node to the graph. torch's suggestion, `batch = 3`, exports, but gives up what was asked for.
    With strict=True there is no error.
    """
    return _with_token(ClassToken())


@case
def len_fixes_batch_control():
    """`x.shape[0]` stays symbolic."""
    return _with_token(ShapedClassToken())


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(16, 4))

    def forward(self, x):
        return x + self.table[: x.shape[1]]  # needed


def _with_positions(longest):
    model = nn.Sequential(nn.Embedding(8, 4), Positions(), nn.Linear(4, 8))
    return model, (torch.randint(8, (1, 6)),), ({1: Dim("length", max=longest)},), False


@case
def table_too_short():
    """The declared length reaches past a table that is sliced by it (after
    pytorch/executorch#11611).

    Export raises UserError after `forward` has returned: `length` may be 64, but the table has 16
    rows. Here torch's suggestion, `max=16`, is the right fix.
    """
    return _with_positions(64)


@case
def table_too_short_control():
    """The maximum is the table's."""
    return _with_positions(16)


class Loudness(nn.Module):
    def forward(self, wave):
        energy = wave.square().cumsum(0)  # made
        return torch.from_numpy(energy.numpy() ** 0.5)  # needed


class Limiter(nn.Module):
    def forward(self, level):
        peak = level.max()  # made
        if peak > 1:  # needed
            return level / peak
        return level


class TorchLoudness(nn.Module):
    def forward(self, wave):
        return wave.square().cumsum(0).sqrt()


class ClampingLimiter(nn.Module):
    def forward(self, level):
        return level / level.max().clamp(min=1)


@case
def numpy_then_branch():
    """Two blockers: a detour through numpy (pytorch/pytorch#148779) hides an `if` on a value.

    Export raises a RuntimeError about tensor subclasses, and says nothing of the limiter. With only
    the first fixed, it raises GuardOnDataDependentSymNode.
    """
    return nn.Sequential(Loudness(), Limiter()), (torch.randn(8),), None, False


@case
def numpy_then_branch_control():
    """torch's own square root, and a clamp in place of the branch."""
    return nn.Sequential(TorchLoudness(), ClampingLimiter()), (torch.randn(8),), None, False


@torch.library.custom_op("refused_exports::smooth", mutates_args=())
def smooth(x: torch.Tensor) -> torch.Tensor:
    return (x + x.roll(1, -1)) / 2


@torch.library.custom_op("refused_exports::smooth_with_fake", mutates_args=())
def smooth_with_fake(x: torch.Tensor) -> torch.Tensor:
    return (x + x.roll(1, -1)) / 2


smooth_with_fake.register_fake(torch.empty_like)


class Smoother(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, x):
        return self.op(x.relu()) + 1  # needed


@case
def no_fake_kernel():
    """A custom op does not say what shape it returns (pytorch/pytorch#150809).

    Export raises a RuntimeError that names `refused_exports::smooth`. Only the traceback has the
    line that calls it.
    """
    return Smoother(smooth), (torch.randn(2, 4),), None, False


@case
def no_fake_kernel_control():
    """The same op with `register_fake`."""
    return Smoother(smooth_with_fake), (torch.randn(2, 4),), None, False


def marked_lines(file, cases):
    """Each marked line belongs to the first case that is defined below it."""
    expected, marks = {}, {"needed": [], "made": []}
    for number, line in enumerate(Path(file).read_text().splitlines(), 1):
        if mark := re.search(r"  # (needed|made)$", line):
            marks[mark[1]].append(number)
        elif (start := re.match(r"def (\w+)\(", line)) and start[1] in cases and marks["needed"]:
            expected[start[1]], marks = marks, {"needed": [], "made": []}
    return expected


EXPECTED = marked_lines(__file__, CASES)
