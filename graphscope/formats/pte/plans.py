"""Makes a method's Plan: its instructions, and when and where each tensor is in an arena."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.formats import limits
from graphscope.formats.pte.flow import Flow
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteMethod, Tensor
from graphscope.model.pte import JUMP, Arena, Instruction, Plan, PlannedTensor

_ALIGNMENT = 16
"""What the planner rounds a tensor's size up to, unless it is told otherwise."""


@dataclass(frozen=True, slots=True)
class _Interval:
    """The instructions from `first` to `last`, both included."""

    first: int
    last: int

    def __contains__(self, position: int) -> bool:
        return self.first <= position <= self.last


def plan_of(method: PteMethod, flow: Flow, places: Places) -> Plan:
    instructions = tuple(
        Instruction(call.kind, path, call.operator)
        for call, path in zip(method.calls, places.calls, strict=True)
    )
    alignment = _alignment(method)
    tensors: list[list[PlannedTensor]] = [[] for _ in method.arenas]
    for number, path, life in _lifetimes(method, flow, places):
        value = method.values[number]
        if isinstance(value, Tensor) and value.place and value.bytes:
            size = value.bytes + -value.bytes % alignment
            tensor = PlannedTensor(path, value.place.offset, size, max(life.first, 0), life.last)
            tensors[value.place.arena].append(tensor)
    arena_ids = range(1, len(method.arenas))
    arenas = tuple(Arena(id_, method.arenas[id_], tuple(tensors[id_])) for id_ in arena_ids)
    return Plan(method.name, places.output, instructions, arenas)


def _alignment(method: PteMethod) -> int:
    """The file does not state it, but it divides every arena's size and every offset."""
    tensors = (value for value in method.values if isinstance(value, Tensor))
    offsets = (tensor.place.offset for tensor in tensors if tensor.place)
    return math.gcd(_ALIGNMENT, *method.arenas[1:], *offsets)


def _lifetimes(
    method: PteMethod, flow: Flow, places: Places
) -> Iterator[tuple[int, str, _Interval]]:
    """Each value that is no view, with its node's path. One that is given is live from -1."""
    end = max(len(method.calls) - 1, 0)
    made_at: dict[int, int] = {}
    last_use: dict[int, int] = {}
    for position, call in enumerate(method.calls):
        for number in flow.results[position]:
            made_at.setdefault(number, position)
        for number in method.spread(call.args):
            last_use[flow.bases.get(number, number)] = position
    for number in method.spread(method.outputs):
        last_use[flow.bases.get(number, number)] = end
    loops = _loops(method)
    limits.PTE_LOOPS.check(len(loops) * len(last_use))
    inputs = set(method.inputs)
    for number in sorted((last_use.keys() | places.values.keys()) - flow.bases.keys()):
        if number in made_at and number not in places.values:
            path = places.calls[made_at[number]]
            life = _Interval(made_at[number], last_use[number])
        else:
            path = places.values.get(number, places.output)
            # What is neither made nor an input is a buffer, which has to last from run to run.
            life = _Interval(-1, last_use.get(number, 0) if number in inputs else end)
        yield number, path, _across_loops(life, loops)


def _loops(method: PteMethod) -> list[_Interval]:
    """A loop is a jump backwards."""
    loops = []
    for position, call in enumerate(method.calls):
        if call.kind == JUMP and call.index <= position:
            loops.append(_Interval(call.index, position))
    return loops


def _across_loops(life: _Interval, loops: list[_Interval]) -> _Interval:
    """What is live across a loop's border is live in all of the loop."""
    for loop in loops:
        if (life.first in loop) != (life.last in loop):
            life = _Interval(min(life.first, loop.first), max(life.last, loop.last))
    return life
