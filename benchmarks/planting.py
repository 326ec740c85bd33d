"""Plants one fault in the graph that a step leaves, just before that step ends."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import fx

from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.calls import RunningCall, RunningStep
from graphscope.capture.steps.tree import StepTree

_COMMUTATIVE = ("add", "mul")
_NUMBERS = ("other", "min", "max", "min_val", "max_val", "zero_point", "in_zp", "out_zp")
"""Integer parameters that are values. Most others are sizes, and a new one would not fit."""


@dataclass(frozen=True)
class Fault:
    step: int
    kind: str
    node: str
    marks: bool
    """It also sets a meta key that nobody has declared."""


def _same_type(one: Any, other: Any) -> bool:
    if not isinstance(one, fx.Node) or not isinstance(other, fx.Node):
        return False
    a, b = one.meta.get("val"), other.meta.get("val")
    return torch.is_tensor(a) and torch.is_tensor(b) and (a.shape, a.dtype) == (b.shape, b.dtype)


def _writes(node: fx.Node) -> bool:
    first = node.target._schema.arguments[0]
    return first.alias_info is not None and first.alias_info.is_write


def _can_swap(node: fx.Node) -> bool:
    name = node.target._schema.name.partition("::")[2].lower()
    has_two = len(node.args) > 1 and node.args[0] is not node.args[1]
    return has_two and name not in _COMMUTATIVE and _same_type(*node.args[:2])


def _swap(node: fx.Node) -> None:
    first, second, *others = node.args
    node.args = (second, first, *others)


def _constant_positions(node: fx.Node) -> list[int]:
    positions = []
    parameters = node.target._schema.arguments
    for position, (value, parameter) in enumerate(zip(node.args, parameters, strict=False)):
        item = value[0] if isinstance(value, list) and value else value
        if type(item) is float or (type(value) is int and parameter.name in _NUMBERS):
            positions.append(position)
    return positions


def _change_constant(node: fx.Node) -> None:
    def changed(number: float) -> float:
        if isinstance(number, int):
            return number - 3 if number > 0 else number + 3
        return number * 1.25 if number else 0.25

    position = random.Random(node.name).choice(_constant_positions(node))
    value = node.args[position]
    node.update_arg(position, fx.node.map_aggregate(value, changed))


def _drop(node: fx.Node) -> None:
    node.replace_all_uses_with(node.args[0])
    node.graph.erase_node(node)


@dataclass(frozen=True)
class _Kind:
    fits: Callable[[fx.Node], bool]
    plant: Callable[[fx.Node], None]


KINDS = {
    "swapped operands": _Kind(_can_swap, _swap),
    "changed constant": _Kind(lambda node: bool(_constant_positions(node)), _change_constant),
    "dropped node": _Kind(lambda node: not _writes(node) and _same_type(node, node.args[0]), _drop),
    "dropped write": _Kind(_writes, _drop),
}


def places(graph: fx.Graph) -> dict[str, list[str]]:
    """For each kind of fault that fits somewhere, the nodes. None of them changes a type."""
    ops = [node for node in graph.nodes if hasattr(node.target, "_schema") and node.args]
    found = {name: [node.name for node in ops if kind.fits(node)] for name, kind in KINDS.items()}
    return {name: nodes for name, nodes in found.items() if nodes}


def plant(fault: Fault, live: LiveGraph) -> None:
    node = next(node for node in live.graph.nodes if node.name == fault.node)
    if fault.marks:
        for marked in (node, *node.users):
            marked.meta["planted_mark"] = True
    KINDS[fault.kind].plant(node)
    if live.module is not None:
        live.module.recompile()


@contextmanager
def at_the_end_of_each_pass(visit: Callable[[RunningStep, LiveGraph], None]) -> Iterator[None]:
    """`visit` gets the step and the graph that it leaves, before graphscope reads that."""
    end = StepTree.end

    def visiting_end(tree: StepTree, call: RunningCall, result: Any, error: Any) -> None:
        step = call.step
        if step is not None and step.kind == "pass" and error is None:
            returned = None if result is None else step.request.graphs_in(result)
            for live in live_graphs_of(returned or step.request.target).values():
                visit(step, live)
        end(tree, call, result, error)

    with mock.patch.object(StepTree, "end", visiting_end):
        yield
