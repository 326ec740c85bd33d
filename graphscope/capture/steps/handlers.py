"""How a front end follows a call while it runs, and what it may see of a running step."""

from dataclasses import dataclass
from typing import Any

from graphscope.capture.steps.programs import TrackedGraph
from graphscope.model import Kind


@dataclass(slots=True, eq=False)
class OpenStep:
    """A step that has begun and not yet ended."""

    index: int
    name: str
    kind: Kind
    graphs: list[TrackedGraph]
    """One for each method, as the last step inside it left them."""
    shows_own_edits: bool


class Handler:
    """A front end's state for one call. Hooks inside the call find it by its class.

    Its methods are called in the order in which they stand here.
    """

    step: OpenStep
    """Set before `began`, if the call is a step."""

    def began(self) -> None:
        """The hooked function is about to run."""

    def returned(self, result: Any) -> None:
        """It has returned. The step's last snapshot is not yet taken."""

    def ended(self, error: BaseException | None) -> None:
        """It has returned or raised, and its step is complete."""

    def clean_up(self) -> None:
        """Undoes what `began` did. Unlike the last two, this is called after an interrupt too."""
