"""Tells whether an object that a pass works with leads to a graph, and so needs a copy."""

import enum
import functools
import logging
import types
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

NEVER_EDITED = (
    type,
    types.ModuleType,
    enum.Enum,
    logging.Logger,
    torch._ops.OperatorBase,
    torch._ops.OpOverloadPacket,
    pytree.TreeSpec,
    fx.traceback.NodeSource,
)
_OF_A_GRAPH = (fx.Graph, fx.Node, fx.GraphModule, ExportedProgram, FakeTensorMode, ShapeEnv)
_MOST_HOPS = 6
"""Much further on, anything leads to everything."""


class Holders:
    def __init__(self) -> None:
        self.pass_: Any = None
        """It has a copy in any case, so what refers to it needs one too."""
        self._harmless: dict[int, Any] = {}
        """By their ids, the objects from which no graph was reached."""

    def leads_to_a_graph(self, value: Any) -> bool:
        seen = {id(value): value}
        reached = [value]
        for _ in range(_MOST_HOPS):
            if any(map(self._has_a_copy, reached)):
                return True
            further = {id(inner): inner for part in reached for inner in _parts(part)}
            new = further.keys() - seen.keys() - self._harmless.keys()
            reached = [further[address] for address in new]
            seen |= further
        if not reached:
            self._harmless |= seen
        return False

    def _has_a_copy(self, value: Any) -> bool:
        return issubclass(type(value), _OF_A_GRAPH) or (value is self.pass_ and value is not None)


def attributes(value: Any) -> dict[str, Any] | None:
    """As `vars`, but no code of the object's class runs. None if it has no such dict."""
    with suppress(AttributeError):
        fields = object.__getattribute__(value, "__dict__")
        return fields if isinstance(fields, dict) else None
    return None


def filled_cells(function: types.FunctionType) -> dict[int, Any]:
    """By their positions, the values that a function closes over."""
    values = {}
    for position, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):
            values[position] = cell.cell_contents
    return values


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, (*NEVER_EDITED, torch.Tensor)):
        return ()
    if issubclass(kind, dict):
        return (*dict.keys(value), *dict.values(value))
    if issubclass(kind, list | tuple | set | frozenset):
        return tuple(value)
    if kind is types.FunctionType:
        return (*filled_cells(value).values(), *(value.__defaults__ or ()))
    if kind is types.MethodType:
        return value.__self__, value.__func__
    if kind is functools.partial:
        return value.func, *value.args, *value.keywords.values()
    return tuple((attributes(value) or {}).values())
