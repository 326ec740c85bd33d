"""What a Trace lists: delegates, refusals and a node's history."""

from dataclasses import dataclass

from graphscope.analysis.history.events import EventKind
from graphscope.analysis.reports.tables import some
from graphscope.analysis.wording import byte_size
from graphscope.api.snapshot import Node
from graphscope.api.step import Step
from graphscope.model import Plain
from graphscope.model.text import visible


@dataclass(frozen=True, slots=True, repr=False)
class Delegate:
    model: str | None
    method: str
    key: str
    """`forward/lowered_module_0`; in a branch, `forward/submodule_1/lowered_module_0`."""
    backend: str
    round: Step | None
    """None if the delegate was not made by a recorded round."""
    size: int | None
    compile_specs: dict[str, str]
    info: Plain
    weights: int | None
    """The bytes of the weights that it keeps apart from those of `size`."""

    def __repr__(self) -> str:
        return visible(f"<Delegate {self.key} {self.backend} {byte_size(self.size)}>")


@dataclass(frozen=True, slots=True, repr=False)
class NotDelegated:
    model: str | None
    method: str
    name: str
    path: str
    target: str
    reasons: list[str]
    """One for each round: the backend's own words, or "no reason given"."""

    def __repr__(self) -> str:
        return visible(f"<NotDelegated {self.path} {self.target}: {' | '.join(self.reasons)}>")


@dataclass(frozen=True, slots=True, repr=False)
class Event:
    kind: EventKind
    step: Step
    path: str
    """The node's path at that step."""
    detail: str
    partly: bool = False
    """Whether a delegate took only some of the ops that the node had become."""

    def __repr__(self) -> str:
        detail = f": {self.detail}" if self.detail else ""
        return visible(f"<Event {self.kind} by step {self.step.index} {self.step.name}{detail}>")


@dataclass(frozen=True, slots=True, repr=False)
class History:
    origins: list[Node]
    """The nodes of the earliest recorded graph that it descends from."""
    created_by: Step | None
    """None if the node was there before the recording saw it."""
    events: list[Event]

    def __repr__(self) -> str:
        events = ", ".join(f"{_verb(event)} by {event.step.name}" for event in self.events)
        origins = some([node.path for node in self.origins])
        return visible(f"<History from {origins}: {events or 'no event'}>")


def _verb(event: Event) -> str:
    return f"partly {event.kind}" if event.partly else event.kind
