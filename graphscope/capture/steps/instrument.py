"""What the recorder shows of each live step to the checks that need more than a snapshot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from graphscope.model import (
    Accuracy,
    Check,
    Graph,
    Kind,
    Lineage,
    Metric,
    Program,
    Recording,
    Retry,
)

Result: TypeAlias = Check | Metric | Accuracy | Retry


@dataclass(slots=True)
class Live:
    """A graph as it is right now. An instrument must neither edit nor keep it."""

    target: Any
    """The Graph, GraphModule, ExportedProgram, manager or dict of methods that was read."""
    program: Any
    """The ExportedProgram that holds the weights of a bare GraphModule, or None."""
    snapshot: Graph
    lineage: Lineage = field(default_factory=dict)
    """As observed so far; it goes on growing."""
    branch: tuple[str, ...] = ()
    """The subgraphs that lead from `snapshot` to `target`, for a step on a branch alone."""


@dataclass(slots=True)
class Call:
    """A step that has begun."""

    index: int
    name: str
    kind: Kind
    parent: int | None
    method: str | None
    args: tuple[Any, ...]
    """As the hooked function got them, `self` included."""
    kwargs: Mapping[str, Any]
    program: int = 0
    """The program that the step is on."""
    traits: tuple[str, ...] = ()
    programs: Sequence[Program] = ()
    """All so far; it goes on growing."""
    examples: Mapping[int, Any] = field(default_factory=dict)
    """By the id of a placeholder, the real value that it stands for."""
    function: Callable[..., Any] | None = None
    """What does the step's work when it is given `args` and `kwargs`. A `gs.step` has none."""
    callee: str = ""


class Instrument(Protocol):
    """Called with the hooks suspended. An exception from it becomes a gap in the trace."""

    def opened(self, call: Call, before: Live | None) -> None: ...

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None: ...

    def finish(self, recording: Recording, interrupted: bool) -> Sequence[Result]:
        """Gives all its results and lets go of everything else.

        If the block was `interrupted`, it starts no more work and gives what it has.
        """
        ...
