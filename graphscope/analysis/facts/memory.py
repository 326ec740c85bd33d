"""When each arena is fullest, what is in it then, and what delegates need beside the arenas."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from graphscope.model.pte import DELEGATE, Arena, Instruction, Plan, PlannedTensor

_MOST_MOMENTS = 100
"""At how many instructions the live bytes are counted exactly, in the search for a peak."""


@dataclass(frozen=True, slots=True)
class Peak:
    plan: Plan
    arena: Arena
    instruction: int
    live: tuple[PlannedTensor, ...]
    """The largest first."""

    @property
    def path(self) -> str:
        instructions = self.plan.instructions
        return instructions[self.instruction].path if instructions else self.plan.output

    @property
    def scratch_bytes(self) -> int:
        """What the delegate that runs then, if one does, holds beside the arena."""
        instructions = self.plan.instructions
        return (instructions[self.instruction].scratch or 0) if instructions else 0

    @property
    def live_bytes(self) -> int:
        """Two tensors on the same bytes, as in the two branches of a `cond`, count once."""
        total = 0
        counted_to = 0
        for tensor in sorted(self.live, key=lambda tensor: tensor.offset):
            end = tensor.offset + tensor.bytes
            if end > counted_to:
                total += end - max(counted_to, tensor.offset)
                counted_to = end
        return total


@dataclass(frozen=True, slots=True)
class Scratch:
    """What the delegates of a method need beside its arenas."""

    calls: tuple[Instruction, ...]

    @property
    def is_known(self) -> bool:
        return all(call.scratch is not None for call in self.calls)

    @property
    def shared_bytes(self) -> int:
        """The runtime takes a call's scratch back when it returns, so the largest serves all."""
        return max((call.scratch or 0 for call in self.calls), default=0)

    @property
    def state_bytes(self) -> int:
        return sum(call.state for call in self.calls)

    @property
    def bytes(self) -> int:
        """As far as the file states it."""
        return self.shared_bytes + self.state_bytes


def scratch_of(plan: Plan) -> Scratch:
    return Scratch(tuple(call for call in plan.instructions if call.kind == DELEGATE))


def peaks(plan: Plan) -> tuple[Peak, ...]:
    """One for each arena."""
    return tuple(_peak(plan, arena, [0] * len(plan.instructions)) for arena in plan.arenas)


def peak_with_scratch(plan: Plan) -> Peak:
    """When the largest arena and the delegates' scratch hold the most together."""
    arena = max(plan.arenas, key=lambda arena: arena.bytes, default=Arena(0, 0))
    return _peak(plan, arena, [call.scratch or 0 for call in plan.instructions])


def _peak(plan: Plan, arena: Arena, beside: Sequence[int]) -> Peak:
    """`beside` gives, for each instruction, bytes that count with those in the arena."""
    beside = beside or [0]
    changes = [0] * (len(beside) + 1)
    for tensor in arena.tensors:
        changes[tensor.first] += tensor.bytes
        changes[tensor.last + 1] -= tensor.bytes
    # Tensors may share bytes, so the sum of their sizes is only an upper bound.
    bounds = [live + more for live, more in zip(accumulate(changes), beside, strict=False)]
    moments = heapq.nlargest(_MOST_MOMENTS, range(len(bounds)), key=bounds.__getitem__)
    best, most = Peak(plan, arena, 0, ()), -1
    for moment in moments:
        if bounds[moment] <= most:
            break
        live = [tensor for tensor in arena.tensors if tensor.first <= moment <= tensor.last]
        peak = Peak(plan, arena, moment, tuple(sorted(live, key=lambda tensor: -tensor.bytes)))
        if (size := peak.live_bytes + beside[moment]) > most:
            best, most = peak, size
    return best
