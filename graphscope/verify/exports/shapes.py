"""Proposes another `dynamic_shapes`, as the code that the user would write."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from torch.export import Dim
from torch.export.dynamic_shapes import (
    _DerivedDim,
    _DimHint,
    refine_dynamic_shapes_from_suggested_fixes,
)
from torch.utils import _pytree as pytree

from graphscope.capture.frontends.failed_export.call import ExportCall, bounds, by_index
from graphscope.model import DynamicSize


@dataclass(frozen=True, repr=False)
class _Code:
    text: str

    def __repr__(self) -> str:
        return self.text


def as_torch_suggests(shapes: Any, error: BaseException) -> str | None:
    """None if the error's message has no suggestion that can be used."""
    message, _, _ = str(error).partition("\n\nThe error above occurred")
    try:
        return _code_of(refine_dynamic_shapes_from_suggested_fixes(message, copy.deepcopy(shapes)))
    except Exception:  # noqa: BLE001 - it has no error of its own for a message that it cannot read
        return None


def with_ranges_left_open(shapes: Any, names: Collection[str]) -> str:
    """Those Dims become `Dim.DYNAMIC`, for which export checks at run time what it cannot prove."""

    def left_open(dim: Any) -> Any:
        if isinstance(dim, Dim) and dim.__name__ in names:
            least, most = bounds(dim)
            return Dim.DYNAMIC(min=least or None, max=most)
        return dim

    return _code_of(pytree.tree_map(left_open, shapes))


def with_ranges(shapes: Any, ranges: Mapping[str, tuple[int, int | None]]) -> str:
    """`ranges` has the least and the most, by a Dim's name."""
    shapes = shapes_from(_code_of(shapes))
    for dim in pytree.tree_leaves(shapes):
        root = getattr(dim, "root", dim)
        if isinstance(root, Dim) and root.__name__ in ranges:
            root.min, root.max = ranges[root.__name__]
    return _code_of(shapes)


def with_same_dim(call: ExportCall, leader: DynamicSize, others: Collection[DynamicSize]) -> str:
    """Those sizes get the leader's Dim, and so do all that share a Dim with one of them."""
    entries: dict[int, Any] = {}
    call.map_shapes(lambda value, shape: entries.update({id(value): shape}))
    values = {given.name: given.value for given in call.inputs()}
    dim = by_index(entries[id(values[leader.input])])[leader.dimension]
    names = {size.name for size in others}
    places = {(size.input, size.dimension) for size in others}
    places |= {(one.input.name, one.index) for one in call.dimensions() if one.name in names}
    for name, index in sorted(places):
        key = id(values[name])
        entries[key] = by_index(entries[key]) | {index: dim}
    return _code_of(call.map_shapes(lambda value, _shape: entries[id(value)]))


def no_lower_than(shapes: Any, leasts: Mapping[str, int]) -> str:
    """torch's suggestion of a derived Dim forgets the user's `min`. `leasts` is by a Dim's name."""
    for dim in pytree.tree_leaves(shapes):
        root = getattr(dim, "root", dim)
        if isinstance(root, Dim):
            root.min = max(root.min, leasts.get(root.__name__, 0))
    return _code_of(shapes)


def shapes_from(code: str) -> Any:
    """What is tried is the very text that is offered."""
    return eval(code, {"Dim": Dim})


def _code_of(shapes: Any) -> str:
    return repr(pytree.tree_map(lambda dim: _Code(_dim_code(dim)), shapes))


def _dim_code(dim: Any) -> str:
    if isinstance(dim, _DerivedDim):
        offset = int(dim.fn(0))
        scale = int(dim.fn(1)) - offset
        code = _dim_code(dim.root) if scale == 1 else f"{scale} * {_dim_code(dim.root)}"
        if offset:
            code += f" {'+' if offset > 0 else '-'} {abs(offset)}"
        return code
    if isinstance(dim, Dim):
        return f"Dim({', '.join([repr(dim.__name__), *_range_code(dim)])})"
    if isinstance(dim, _DimHint):
        limits = ", ".join(_range_code(dim))
        return f"Dim.{dim.type.name}({limits})" if limits else f"Dim.{dim.type.name}"
    return repr(dim)


def _range_code(dim: Any) -> list[str]:
    least, most = bounds(dim)
    limits = [f"min={least}"] if least else []
    return limits if most is None else [*limits, f"max={most}"]
