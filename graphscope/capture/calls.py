"""One call of a hooked function, as the functions that record it see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphscope.capture.journal import Frame, Journal
from graphscope.capture.subjects import bodies_of
from graphscope.model import Kind


@dataclass(frozen=True, slots=True)
class Hooked:
    name: str
    """The function's name or, for a backend's `preprocess`, that of its class."""
    owner: object
    """Equal for a call and the calls that it makes of itself, through `super()` too."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    follow: "Callable[[Any, str, Begin], object]"
    """Hooks one more function that was found at run time, under a name."""

    @property
    def values(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    @property
    def subject(self) -> Any:
        """The first graph among the arguments, or None."""
        return next((value for value in self.values if bodies_of(value)), None)

    def frame(self, name: str, kind: Kind, **fields: Any) -> Frame:
        fields = {"owner": self.owner, "subject": self.subject} | fields
        return Frame(name=name, kind=kind, args=self.args, kwargs=self.kwargs, **fields)


Begin: TypeAlias = Callable[[Journal, Hooked], Frame | None]
"""Called before the hooked function. The frame that it gives is closed after it."""
