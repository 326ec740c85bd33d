"""Makes a method's Plan: its instructions, and when and where each tensor is in an arena."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.formats import limits
from graphscope.formats.pte.flow import Flow
from graphscope.formats.pte.layout import Layout
from graphscope.formats.pte.needs import inputs_of, kernels_of
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteMethod, Slot, Tensor
from graphscope.model.metric import Sizes
from graphscope.model.pte import DELEGATE, JUMP, Arena, Instruction, Plan, PlannedTensor

_ALIGNMENT = 16
"""What the planner rounds a tensor's size up to, unless it is told otherwise."""


@dataclass(frozen=True, slots=True)
class _Interval:
    """The instructions from `first` to `last`, both included."""

    first: int
    last: int

    def __contains__(self, position: int) -> bool:
        return self.first <= position <= self.last


def plan_of(method: PteMethod, flow: Flow, places: Places, layout: Layout) -> Plan:
    alignment = _alignment(method)
    tensors: list[list[PlannedTensor]] = [[] for _ in method.arenas]
    for slot, path, life in _occupied(method, flow, places):
        size = slot.size + -slot.size % alignment
        tensor = PlannedTensor(path, slot.place.offset, size, max(life.first, 0), life.last)
        tensors[slot.place.arena].append(tensor)
    arena_ids = range(1, len(method.arenas))
    arenas = tuple(Arena(id_, method.arenas[id_], tuple(tensors[id_])) for id_ in arena_ids)
    instructions = tuple(_instructions(method, places, layout))
    return Plan(
        method.name,
        places.output,
        instructions,
        arenas,
        _input_sizes(method),
        kernels_of(method),
        inputs_of(method, places),
    )


def _instructions(method: PteMethod, places: Places, layout: Layout) -> Iterator[Instruction]:
    called: set[int] = set()
    for call, path in zip(method.calls, places.calls, strict=True):
        if call.kind != DELEGATE:
            yield Instruction(call.kind, path, call.operator)
            continue
        contents = layout.contents_of(method.delegates[call.index])
        # Scratch that was planned is in an arena, and must not count again beside it.
        scratch = 0 if call.scratch else contents.scratch
        state = 0 if call.index in called else contents.state
        called.add(call.index)
        yield Instruction(call.kind, path, scratch=scratch, state=state)


def _input_sizes(method: PteMethod) -> Sizes | None:
    values = (method.values[number] for number in method.inputs)
    tensors = [value for value in values if isinstance(value, Tensor)]
    if any(tensor.dynamic for tensor in tensors):
        return None
    return tuple(tensor.shape for tensor in tensors)


def _occupied(
    method: PteMethod, flow: Flow, places: Places
) -> Iterator[tuple[Slot, str, _Interval]]:
    """Each slot that is in use, with the path of the node that it is for, and for how long."""
    for number, path, life in _lifetimes(method, flow, places):
        value = method.values[number]
        if isinstance(value, Tensor) and value.place and value.bytes:
            yield Slot(value.place, value.bytes), path, life
    for position, call in enumerate(method.calls):
        for slot in call.scratch:
            yield slot, places.calls[position], _Interval(position, position)


def _alignment(method: PteMethod) -> int:
    """The file does not state it, but it divides every arena's size and every offset."""
    tensors = (value for value in method.values if isinstance(value, Tensor))
    offsets = [tensor.place.offset for tensor in tensors if tensor.place]
    offsets += [slot.place.offset for call in method.calls for slot in call.scratch]
    return math.gcd(_ALIGNMENT, *method.arenas[1:], *offsets)


def _lifetimes(
    method: PteMethod, flow: Flow, places: Places
) -> Iterator[tuple[int, str, _Interval]]:
    """Each value that is no view, with its node's path. One that is given is live from -1."""
    end = max(len(method.calls) - 1, 0)
    made_at = dict(flow.allocated)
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
