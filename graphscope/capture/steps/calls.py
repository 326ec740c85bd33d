"""The stack of the hooked calls that are running."""

from dataclasses import dataclass
from typing import TypeVar

from torch.export import ExportedProgram

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.handlers import Handler, OpenStep
from graphscope.capture.steps.requests import CalleeId, Request, StepRequest
from graphscope.model import Kind

H = TypeVar("H", bound=Handler)


@dataclass(slots=True, eq=False)
class RunningStep(OpenStep):
    """What the tree keeps of a step until it ends. Front ends see only the OpenStep."""

    request: StepRequest
    given: list[LiveGraph]
    began_at: float
    cpu_at_begin: float
    handled: BaseException | None = None
    """The exception in whose `except` block it began."""
    inner_error: BaseException | None = None
    """The last exception that a step inside it raised."""
    node_in_hand: int | None = None
    """The id of the node that was in hand at the last exception, here or inside."""


@dataclass(slots=True, eq=False)
class RunningCall:
    token: object
    """What the hook knows the call by. None for a step that no call stands behind."""
    request: Request
    step: RunningStep | None = None


class CallStack:
    """Front ends ask it where they are. Only the tree and the recorder use `running`."""

    def __init__(self) -> None:
        self.running: list[RunningCall] = []
        """Outermost first."""

    def steps(self) -> list[RunningStep]:
        """Outermost first."""
        return [call.step for call in self.running if call.step is not None]

    def find(self, token: object) -> RunningCall | None:
        for call in reversed(self.running):
            if call.token is token:
                return call
        return None

    def hides(self, callee_id: CalleeId) -> bool:
        """Whether a new call of that callee is only a part of one that is running."""
        for call in self.running:
            if call.request.hides_inner_calls or call.request.callee_id == callee_id:
                return True
        return False

    @property
    def innermost(self) -> OpenStep | None:
        """The innermost running step."""
        return self._innermost()

    @property
    def inside_tool(self) -> bool:
        """Whether the innermost step is the work of a tool, as opposed to a `gs.step` or none."""
        step = self._innermost()
        return step is not None and not step.request.is_named_block

    def innermost_of(self, *kinds: Kind) -> OpenStep | None:
        """The innermost running step of one of those kinds."""
        for step in reversed(self.steps()):
            if step.kind in kinds:
                return step
        return None

    def around(self, handler_class: type[H]) -> H | None:
        """The innermost running handler of that class."""
        for call in reversed(self.running):
            if isinstance(call.request.handler, handler_class):
                return call.request.handler
        return None

    def directly_in(self, handler_class: type[H]) -> H | None:
        """The handler of the innermost step, if it is of that class."""
        step = self._innermost()
        if step is not None and isinstance(step.request.handler, handler_class):
            return step.request.handler
        return None

    def weights_around(self) -> ExportedProgram | None:
        """The program of a pass manager or an adapter that runs inside the innermost step."""
        for call in reversed(self.running):
            if call.step is not None:
                break
            if call.request.weights is not None:
                return call.request.weights
        return None

    def _innermost(self) -> RunningStep | None:
        for call in reversed(self.running):
            if call.step is not None:
                return call.step
        return None
