"""When each arena of the memory plan is fullest, and what is in it then."""

from dataclasses import dataclass
from itertools import accumulate

from graphscope.model.pte import Arena, Plan, PlannedTensor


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


def peaks(plan: Plan) -> tuple[Peak, ...]:
    """One for each arena."""
    return tuple(_peak(plan, arena) for arena in plan.arenas)


def _peak(plan: Plan, arena: Arena) -> Peak:
    changes = [0] * (len(plan.instructions) + 2)
    for tensor in arena.tensors:
        changes[tensor.first] += tensor.bytes
        changes[tensor.last + 1] -= tensor.bytes
    sizes = list(accumulate(changes))
    fullest = sizes.index(max(sizes))
    live = [tensor for tensor in arena.tensors if tensor.first <= fullest <= tensor.last]
    live.sort(key=lambda tensor: -tensor.bytes)
    return Peak(plan, arena, fullest, tuple(live))
