"""When each arena of the memory plan is fullest, and what is in it then."""

from dataclasses import dataclass
from itertools import accumulate

from graphscope.model import Pte
from graphscope.model.pte import Arena, Plan, PlannedTensor


@dataclass(frozen=True, slots=True)
class Peak:
    step: int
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
        total = reached = 0
        for tensor in sorted(self.live, key=lambda tensor: tensor.offset):
            total += max(tensor.offset + tensor.bytes - max(reached, tensor.offset), 0)
            reached = max(reached, tensor.offset + tensor.bytes)
        return total


def peaks(pte: Pte) -> tuple[Peak, ...]:
    return tuple(_peak(pte.step, plan, arena) for plan in pte.plans for arena in plan.arenas)


def _peak(step: int, plan: Plan, arena: Arena) -> Peak:
    changes = [0] * (len(plan.instructions) + 2)
    for tensor in arena.tensors:
        changes[tensor.first] += tensor.bytes
        changes[tensor.last + 1] -= tensor.bytes
    sizes = list(accumulate(changes))
    at = sizes.index(max(sizes))
    live = (tensor for tensor in arena.tensors if tensor.first <= at <= tensor.last)
    return Peak(step, plan, arena, at, tuple(sorted(live, key=lambda tensor: -tensor.bytes)))
