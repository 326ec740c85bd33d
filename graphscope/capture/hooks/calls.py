"""One call of a hooked function, as the functions that record it see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.tree import Frame, Journal
from graphscope.model import Kind


@dataclass(slots=True)
class Hooked:
    name: str
    """The function's name or, for a backend's `preprocess`, that of its class."""
    owner: object
    """Equal for a call and the calls that it makes of itself, through `super()` too."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    follow: "Callable[[Any, str, Begin], object]"
    """Hooks one more function that was found at run time, under a name."""
    _target: Any = None

    @property
    def values(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    @property
    def target(self) -> Any:
        """The first graph among the arguments, or None."""
        if self._target is None:
            self._target = next(filter(live_graphs_of, self.values), None)
        return self._target

    def frame(self, name: str, kind: Kind, **fields: Any) -> Frame:
        fields.setdefault("owner", self.owner)
        if "target" not in fields:
            fields["target"] = self.target
        return Frame(name=name, kind=kind, args=self.args, kwargs=self.kwargs, **fields)


Begin: TypeAlias = Callable[[Journal, Hooked], Frame | None]
"""Called before the hooked function. The frame that it gives is closed after it."""
