"""What the tree of steps is told of a hooked call, and keeps while that runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch.export import ExportedProgram

from graphscope.capture.snapshot.targets import LiveGraph, target_of
from graphscope.capture.steps.instrument import Call
from graphscope.capture.steps.programs import Method
from graphscope.model import Kind, Source


@dataclass(slots=True, eq=False)
class OpenCall:
    """A hooked call that is running. One without an index is no step, and only gives context."""

    owner: object = None
    """The pass or function, so that its calls of itself are not steps again."""
    name: str = ""
    kind: Kind | None = None
    callee: str = ""
    model: str | None = None
    source: Source | None = None
    target: Any = None
    weights: ExportedProgram | None = None
    method: str | None = None
    opaque: bool = False
    """What runs inside is not recorded."""
    apart: bool = False
    """It is a step whatever its graph, and the enclosing step does not go on with that graph."""
    under: int | None = None
    """A step that has ended, and of which this is a part that was put off."""
    by_user: bool = False
    watched: bool = False
    """It is the user's code: what it edits before a step inside it becomes a pass of its name."""
    traits: tuple[str, ...] = ()
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    examples: Mapping[int, Any] = field(default_factory=dict)
    """By the id of a placeholder, the real value that it stands for."""
    context: Any = None
    """For the hooks that run inside: a round's state, say."""
    returned: Callable[[Any], None] | None = None
    """Called with the result, before the snapshot is taken."""
    gives: Callable[[Any], Any] = target_of
    """Finds the graphs in the result."""
    handled: Callable[[BaseException], bool] | None = None
    """Whether an exception is only the tool's way to go on otherwise, and so no failure."""
    ended: Callable[[], None] | None = None
    """Called when it is over, whether or not it raised."""
    index: int | None = None
    methods: list[Method] = field(default_factory=list)
    given: list[LiveGraph] = field(default_factory=list)
    call: Call | None = None
    start: float = 0.0
    raised_below: BaseException | None = None
    in_hand: int | None = None
    """The id of the node that was in hand at the last exception here or below."""
    error: BaseException | None = None
