"""Reads the specs that ExecuTorch's last passes put in meta: each tensor's layout and place."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

from graphscope.model import Graph, Node

TensorSpec: TypeAlias = Mapping[str, Any]


class PlannedBytes(NamedTuple):
    """Where the memory plan puts a tensor."""

    arena: int
    start: int
    end: int
    """The offset past its last byte."""


def specs_of(node: Node) -> list[TensorSpec]:
    """One spec for each result. That of a view is empty, as is that of what is no tensor."""
    stated = node.meta.get("spec")
    specs = stated if isinstance(stated, tuple) else (stated,)
    return [spec if isinstance(spec, dict) and "mem_offset" in spec else {} for spec in specs]


def has_specs(graph: Graph) -> bool:
    return bool(graph.nodes) and "spec" in graph.nodes[-1].meta


def place_of(spec: TensorSpec) -> PlannedBytes | None:
    """None unless the tensor is planned and all of its sizes are numbers."""
    numbers: list[Any] = [spec.get("mem_id"), spec.get("mem_offset"), *spec.get("shape", ())]
    if not all(type(number) is int for number in numbers):
        return None
    arena, offset, *shape = numbers
    return PlannedBytes(arena, offset, offset + prod(shape) * _element_bytes(spec))


def _element_bytes(spec: TensorSpec) -> int:
    """A dtype's name has its bits, as `float32` does. A bool takes a byte, as does a small int."""
    bits = re.search(r"\d+", str(spec.get("scalar_type")))
    if bits is None:
        return 1
    return max(int(bits.group()) // 8, 1)
