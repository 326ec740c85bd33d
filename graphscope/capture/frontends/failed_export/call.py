"""What `export` was given: the model, its inputs by name, and their dynamic dimensions."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import dynamic_shapes as shapes
from torch.utils import _pytree as pytree

_UNBOUNDED = 2**62


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    """As `forward` reaches it: `x`, `batch['ids']`."""
    value: Any


@dataclass(frozen=True, eq=False)
class Dimension:
    """A dimension of an input that is declared dynamic. Its size is `scale * root + offset`."""

    input: Input
    index: int
    name: str
    """Its Dim's, or for a hint such as `Dim.DYNAMIC` an expression: `x.shape[0]`."""
    hint: str | None
    """`AUTO` or `DYNAMIC`; None for a named Dim."""
    root: str
    """The name of the Dim that it is derived from, or else its own."""
    least_root: int
    most_root: int | None
    scale: int = 1
    offset: int = 0

    @property
    def example(self) -> int:
        return int(self.input.value.shape[self.index])

    def size_at(self, root: int) -> int:
        return self.scale * root + self.offset

    def root_at(self, size: int) -> int:
        return (size - self.offset) // self.scale

    def allows(self, root: int) -> bool:
        return self.least_root <= root and (self.most_root is None or root <= self.most_root)


@dataclass(frozen=True, eq=False)
class ExportCall:
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dynamic_shapes: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other keyword arguments, such as `strict`."""

    @property
    def declared_shapes(self) -> Any:
        """`dynamic_shapes` as plain containers, also if it was given as a builder."""
        if isinstance(self.dynamic_shapes, shapes.ShapesCollection | shapes.AdditionalInputs):
            builder: Any = self.dynamic_shapes
            return builder.dynamic_shapes(self.module, self.args, self.kwargs)
        return self.dynamic_shapes

    def inputs(self) -> list[Input]:
        """In the order of the graph's placeholders."""
        positional = inspect.signature(self.module.forward).bind_partial(*self.args).arguments
        return [
            Input(name + pytree.keystr(path), leaf)
            for name, value in (positional | self.kwargs).items()
            for path, leaf in pytree.tree_leaves_with_path(value)
        ]

    def dimensions(self) -> list[Dimension]:
        """It raises if the inputs or `dynamic_shapes` do not fit `forward`."""
        declared = self.declared_shapes
        if not declared:
            return []
        dims: dict[int, dict[int, Any]] = {}

        def note_dims(value: Any, shape: Any) -> None:
            dims.setdefault(id(value), {}).update(_dynamic_dims(value, shape))

        self.map_shapes(note_dims)
        return [
            _dimension(given, index, dim)
            for given in self.inputs()
            for index, dim in dims.get(id(given.value), {}).items()
        ]

    def map_shapes(self, change: Callable[[Any, Any], Any]) -> Any:
        """`dynamic_shapes` with `change(input, entry)` in place of each input's entry."""
        declared = self.declared_shapes
        by_name = shapes._combine_args(self.module, self.args, self.kwargs)

        def changed(_path: Any, value: Any, shape: Any) -> Any:
            return change(value, shape)

        if isinstance(declared, dict):
            return shapes._tree_map_with_path(changed, dict(by_name), declared)
        return tuple(shapes._tree_map_with_path(changed, list(by_name.values()), list(declared)))


def export_call(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> ExportCall | None:
    """From the arguments of `export` itself. None if those are not a module and its inputs."""
    options = dict(zip(("mod", "args", "kwargs"), args, strict=False)) | dict(kwargs)
    module = options.pop("mod", None)
    inputs = options.pop("args", None)
    named_inputs = options.pop("kwargs", None)
    if not isinstance(module, torch.nn.Module) or not isinstance(inputs, tuple):
        return None
    if not isinstance(named_inputs, Mapping | None):
        return None
    dynamic_shapes = options.pop("dynamic_shapes", None)
    return ExportCall(module, inputs, dict(named_inputs or {}), dynamic_shapes, options)


def is_dynamic(dim: Any) -> bool:
    """Whether an entry of `dynamic_shapes` is a Dim, or a hint other than `Dim.STATIC`."""
    if isinstance(dim, shapes._DimHint):
        return dim.type.name != "STATIC"
    return isinstance(dim, shapes.Dim)


def bounds(dim: Any) -> tuple[int, int | None]:
    """The least and the most that a Dim or a hint allows."""
    has_most = dim.max is not None and dim.max < _UNBOUNDED
    return int(dim.min or 0), int(dim.max) if has_most else None


def by_index(shape: Any) -> dict[int, Any]:
    """A tensor's entry in `dynamic_shapes` is None, a sequence or a dict."""
    return dict(shape if isinstance(shape, dict) else enumerate(shape or ()))


def _dynamic_dims(value: Any, shape: Any) -> dict[int, Any]:
    if not isinstance(value, torch.Tensor):
        return {}
    return {index: dim for index, dim in by_index(shape).items() if is_dynamic(dim)}


def _dimension(given: Input, index: int, dim: Any) -> Dimension:
    if isinstance(dim, shapes._DimHint):
        name = f"{given.name}.shape[{index}]"
        return Dimension(given, index, name, dim.type.name, name, *bounds(dim))
    if isinstance(dim, shapes._DerivedDim):
        offset = int(dim.fn(0))
        scale = int(dim.fn(1)) - offset
        root = dim.root
        return Dimension(
            given, index, dim.__name__, None, root.__name__, *bounds(root), scale, offset
        )
    return Dimension(given, index, dim.__name__, None, dim.__name__, *bounds(dim))
