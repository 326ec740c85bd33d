"""Makes a method's Plan: its instructions, and when and where each tensor is in an arena."""

import math
from collections.abc import Iterator

from graphscope.formats import limits
from graphscope.formats.pte.flow import Flow
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import PteMethod, Tensor
from graphscope.model.pte import JUMP, Arena, Instruction, Plan, PlannedTensor

_ALIGNMENT = 16
"""What the planner rounds a tensor's size up to, unless it is told otherwise."""


def plan_of(method: PteMethod, flow: Flow, places: Places) -> Plan:
    instructions = tuple(
        Instruction(call.kind, path, call.operator)
        for call, path in zip(method.calls, places.calls, strict=True)
    )
    planned = [value.place for value in method.values if isinstance(value, Tensor) and value.place]
    alignment = math.gcd(_ALIGNMENT, *method.arenas[1:], *(offset for _, offset in planned))
    tensors: list[list[PlannedTensor]] = [[] for _ in method.arenas]
    for number, path, first, last in _lifetimes(method, flow, places):
        if isinstance(value := method.values[number], Tensor) and value.place and value.bytes:
            size = -(-value.bytes // alignment) * alignment
            tensors[value.place[0]].append(PlannedTensor(path, value.place[1], size, first, last))
    arenas = (Arena(id_, size, tuple(tensors[id_])) for id_, size in enumerate(method.arenas))
    return Plan(method.name, places.output, instructions, tuple(arenas)[1:])


def _lifetimes(
    method: PteMethod, flow: Flow, places: Places
) -> Iterator[tuple[int, str, int, int]]:
    """Each value with its node, and the first and the last instruction at which it is live."""
    end = max(len(method.calls) - 1, 0)
    made: dict[int, int] = {}
    last: dict[int, int] = {}
    for position, call in enumerate(method.calls):
        for number in flow.results[position]:
            made.setdefault(number, position)
        for number in method.spread(call.args):
            last[flow.bases.get(number, number)] = position
    for number in method.spread(method.outputs):
        last[flow.bases.get(number, number)] = end
    loops, inputs = _loops(method), set(method.inputs)
    limits.PTE_LOOPS.check(len(loops) * len(last))
    for number in sorted((last.keys() | places.values.keys()) - flow.bases.keys()):
        if number in places.values or number not in made:
            path, first = places.values.get(number, places.output), -1
            # What is neither made nor given is a buffer, which has to last from run to run.
            until = last.get(number, 0) if number in inputs else end
        else:
            path, first, until = places.calls[made[number]], made[number], last[number]
        # What is live across a loop's border is live in all of the loop.
        for start, stop in loops:
            if (start <= first <= stop) != (start <= until <= stop):
                first, until = min(first, start), max(until, stop)
        yield number, path, max(first, 0), until


def _loops(method: PteMethod) -> list[tuple[int, int]]:
    """The first and the last instruction of each."""
    jumps = ((call.index, at) for at, call in enumerate(method.calls) if call.kind == JUMP)
    return [(start, end) for start, end in jumps if start <= end]
