"""Reads the specs that ExecuTorch's last passes put in meta: each tensor's layout and place."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, TypeAlias

from graphscope.model import Graph, Node

TensorSpec: TypeAlias = Mapping[str, Any]


def specs_of(node: Node) -> list[TensorSpec]:
    """One for each result. It is empty for a view, and for what is no tensor."""
    spec = node.meta.get("spec")
    specs = spec if isinstance(spec, tuple) else (spec,)
    return [each if isinstance(each, dict) and "mem_offset" in each else {} for each in specs]


def has_specs(graph: Graph) -> bool:
    return bool(graph.nodes) and "spec" in graph.nodes[-1].meta


def place_of(spec: TensorSpec) -> tuple[int, int, int] | None:
    """A planned tensor's arena, and the offsets of its first byte and past its last."""
    numbers: list[Any] = [spec.get("mem_id"), spec.get("mem_offset"), *spec.get("shape", ())]
    if not all(type(number) is int for number in numbers):
        return None
    arena, offset, *shape = numbers
    bits = re.search(r"\d+", str(spec.get("scalar_type")))
    return arena, offset, offset + prod(shape) * (max(int(bits[0]) // 8, 1) if bits else 1)
