"""Says which step of one run is which step of another, where indices cannot."""

import re
from dataclasses import dataclass, field

from graphscope.model.step import Kind, Step
from graphscope.model.traits import COMPILES_FRAME

A_PATH = "<path>"
"""It ends a stable name in place of a path, and all that follows that."""
_FROM_A_PATH_ON = re.compile(r"(?<!\w)(~|\.\.?|[A-Za-z]:)?[/\\]\S.*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class StepIdentity:
    """It is equal for the same call in two runs. Other models' steps do not affect it."""

    kind: Kind
    path: tuple[str, ...]
    """The stable names of the steps around it, outermost first, and then its own."""
    method: str | None
    occurrence: int
    """How many steps with this kind, path and method came before it in its model's lowering."""
    callee: str = field(default="", compare=False)
    """It is not compared: older files lack it, and a script is `__main__` only when it is run."""

    @property
    def name(self) -> str:
        return self.path[-1]

    def same_callee(self, other: "StepIdentity") -> bool:
        """Whether both call one pass, in any place. Names decide where a callee is unknown."""
        if (self.kind, self.name) != (other.kind, other.name):
            return False
        if self.callee and other.callee:
            return self.callee == other.callee
        return True


def stable_name(step: Step) -> str:
    """A step's name without what an edit or another machine changes: a file, a line or a path."""
    if COMPILES_FRAME in step.traits:
        return step.name.partition(" (")[0]
    return _FROM_A_PATH_ON.sub(A_PATH, step.name)
