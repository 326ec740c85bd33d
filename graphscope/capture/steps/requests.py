"""What a hook may ask of the recorder when the function that it hooks is called."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from torch.export import ExportedProgram

from graphscope.capture.snapshot.targets import target_of
from graphscope.capture.steps.handlers import Handler
from graphscope.model import Kind, Source


class CalleeId(NamedTuple):
    """What was called. The calls that it makes of itself are not recorded again."""

    address: int
    """The `id` of the function, or of the object whose method it is."""
    method: str | None = None
    """None if all hooked methods of the object count as one, as `__call__` and `call` do."""


@dataclass(frozen=True, slots=True)
class StepRequest:
    """Asks for the call to become a step."""

    name: str
    kind: Kind
    target: Any = None
    """The graph, or the program of several graphs, that the step is given."""
    handler: Handler | None = None
    callee_id: CalleeId | None = None

    # What the step says of itself.
    traits: tuple[str, ...] = ()
    callee: str = ""
    source: Source | None = None
    model: str | None = None
    """The name of the module or the function with which the step begins a program."""
    method: str | None = None
    """The method that its graph is, if the target does not say."""
    weights: ExportedProgram | None = None
    """The program that holds the constants, if the target is a bare graph."""

    # What instruments are shown.
    function: Callable[..., Any] | None = None
    """What does the step's work when it is given `args` and `kwargs`. A `gs.step` has none."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    examples: Mapping[int, Any] = field(default_factory=dict)
    """By the id of a placeholder, the real value that it stands for."""

    # Its place in the tree.
    own_program: bool = False
    """It is a step whatever its graph, and the enclosing step does not go on with that graph."""
    late_part_of: int | None = None
    """An ended step that it belongs under, as a backward graph belongs under its frame."""
    hides_inner_calls: bool = False
    is_named_block: bool = False
    """It is a `gs.step` block, in which any graph may have steps."""
    shows_own_edits: bool = False
    """What it edits before a step inside it becomes a pass of its own name."""

    # How to read its outcome.
    graphs_in: Callable[[Any], Any] = target_of
    """Finds the graphs in the call's result. If it gives None, the step has edited in place."""
    is_control_flow: Callable[[BaseException], bool] | None = None
    """Whether an exception is only the tool's way to go on otherwise, and so no failure."""


@dataclass(frozen=True, slots=True)
class CallRequest:
    """Asks to follow a call that is no step."""

    handler: Handler | None = None
    callee_id: CalleeId | None = None
    weights: ExportedProgram | None = None
    """The program that holds the constants of the steps directly inside the call."""
    hides_inner_calls: bool = False


Request: TypeAlias = StepRequest | CallRequest

HIDE = CallRequest(hides_inner_calls=True)
"""Records neither the call nor anything that runs inside it."""
