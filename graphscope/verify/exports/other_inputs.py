"""Makes up the inputs on which a fix has to agree with the eager model: other values and sizes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.frontends.failed_export.call import Dimension, ExportCall
from graphscope.verify.calls import made_up

LARGEST_SIZE = 2**14
_LARGEST_END = 512
"""The end of a range is tried only up to this, since a model may take hours there."""
_MOST_ALONE = 4
"""How many of several tensors are also changed one at a time."""
_DRAWS = 3

Change = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True, eq=False)
class OtherInput:
    words: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    resized: Collection[Dimension] = field(default=())


def example_of(call: ExportCall) -> OtherInput:
    return OtherInput("the example", call.args, call.kwargs)


def other_values(call: ExportCall) -> Iterator[OtherInput]:
    """Besides noise, the extremes that make a count, a mask or a comparison come out otherwise."""
    tensors = [given for given in call.inputs() if _has_values(given.value)]
    for words, change in _CHANGES:
        values = {id(given.value): change(given.value) for given in tensors}
        yield _with(call, values, f"all values {words}")
        if len(tensors) > 1:
            for given in tensors[:_MOST_ALONE]:
                yield _with(call, {id(given.value): change(given.value)}, f"{given.name} {words}")


def other_sizes(
    call: ExportCall, dimensions: Sequence[Dimension], numbers: Collection[int]
) -> Iterator[OtherInput]:
    """Sizes from the declared ranges: their ends, and those around the example and `numbers`."""
    for group in _varied_together(dimensions):
        leader = group[0]
        for root in _roots(leader, numbers):
            sizes = {one: _size_with(one, leader, root) for one in group}
            if all(size > 0 and one.allows(one.root_at(size)) for one, size in sizes.items()):
                yield resized(call, sizes)


def resized(call: ExportCall, sizes: Mapping[Dimension, int]) -> OtherInput:
    examples = {id(one.input.value): one.input.value for one in sizes}
    shapes = {key: list(example.shape) for key, example in examples.items()}
    for dimension, size in sizes.items():
        shapes[id(dimension.input.value)][dimension.index] = size
    values = {
        key: made_up.resized(example.detach(), shapes[key], counts_on=False)
        for key, example in examples.items()
    }
    words = dict.fromkeys(f"{dimension.name} = {size}" for dimension, size in sizes.items())
    other = _with(call, values, ", ".join(words))
    return OtherInput(other.words, other.args, other.kwargs, tuple(sizes))


def _varied_together(dimensions: Sequence[Dimension]) -> list[tuple[Dimension, ...]]:
    """Those of one Dim, and those that are equal in the example, as the model may need them."""
    groups = []
    for leader in dimensions:
        roots = {one.root for one in dimensions if one.example == leader.example}
        if leader.hint != "AUTO":  # That lets export make the size static.
            groups.append(tuple(one for one in dimensions if one.root == leader.root))
            groups.append(tuple(one for one in dimensions if one.root in roots))
    return list(dict.fromkeys(groups))


def _size_with(dimension: Dimension, leader: Dimension, root: int) -> int:
    """Its size while the leader's Dim has that value. Another Dim moves as far as that one."""
    moved = root - leader.root_at(leader.example)
    return dimension.size_at(dimension.root_at(dimension.example) + moved)


def _roots(dimension: Dimension, numbers: Collection[int]) -> list[int]:
    example = dimension.root_at(dimension.example)
    roots = {max(dimension.least_root, 1), 2 * example, 3 * example}
    for centre in (example, *map(dimension.root_at, numbers)):
        roots |= {centre - 1, centre, centre + 1}
    if dimension.most_root is not None:
        roots.add(min(dimension.most_root, _LARGEST_END))
    return sorted(root for root in roots - {example} if dimension.size_at(root) <= LARGEST_SIZE)


def _with(call: ExportCall, values: Mapping[int, torch.Tensor], words: str) -> OtherInput:
    """`values` are by the id of the tensor that each replaces."""
    args, kwargs = pytree.tree_map(
        lambda leaf: values.get(id(leaf), leaf), (call.args, call.kwargs)
    )
    return OtherInput(words, args, kwargs)


def _has_values(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() > 0


def _drawn(tensor: torch.Tensor) -> torch.Tensor:
    """Random values from about the range of its own."""
    if tensor.numel() == 0 or tensor.is_complex():
        return torch.randn_like(tensor)
    if tensor.dtype == torch.bool:
        return torch.rand(tensor.shape) < 0.5
    if not tensor.is_floating_point():
        return torch.randint_like(tensor, min(int(tensor.min()), 0), int(tensor.max()) + 1)
    least, most = tensor.detach().float().nan_to_num(0.0, 0.0, 0.0).aminmax()
    spread = most - least if most > least else 1.0
    return (least + spread * torch.rand(tensor.shape)).to(tensor.dtype)


def _scaled(factor: float) -> Change:
    return lambda tensor: (tensor.detach() * factor).to(tensor.dtype)


def _in_turn(*changes: Change) -> Change:
    return lambda tensor: reduce(lambda changed, change: change(changed), changes, tensor)


def _negated(tensor: torch.Tensor) -> torch.Tensor:
    """Integers are left as they are: a count or an index is never negative in real input."""
    return -tensor.detach() if tensor.is_floating_point() else tensor


def _huge(tensor: torch.Tensor) -> torch.Tensor:
    """It stays finite, since a loop that scales a value down would never end otherwise."""
    if not tensor.is_floating_point():
        return tensor
    return _scaled(torch.finfo(tensor.dtype).max ** 0.25)(tensor)


def _with_nan(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        return tensor
    is_first = torch.arange(tensor.numel()).reshape(tensor.shape) == 0
    return tensor.detach().masked_fill(is_first, torch.nan)


_CHANGES: tuple[tuple[str, Change], ...] = (
    *[("drawn at random", _drawn)] * _DRAWS,
    ("set to 0", torch.zeros_like),
    ("set to 1", torch.ones_like),
    ("negated", _negated),
    ("doubled", _scaled(2)),
    ("times 100", _scaled(100)),
    ("times -100", _in_turn(_negated, _scaled(100))),
    ("set to 100", _in_turn(torch.ones_like, _scaled(100))),
    ("set to -100", _in_turn(torch.ones_like, _negated, _scaled(100))),
    *[("drawn at random, times 100", _in_turn(_drawn, _scaled(100)))] * _DRAWS,
    ("divided by 100", _scaled(0.01)),
    ("made tiny", _scaled(1e-12)),
    ("made huge", _huge),
    ("with one NaN", _with_nan),
)
