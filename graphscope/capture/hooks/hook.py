"""A row of a front end's table, and one call of the function that it names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphscope.capture.hooks.patching import Wrap
from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.capture.steps.untraced import untraced
from graphscope.model import Kind

Begin: TypeAlias = "Callable[[StepTree, Hooked], OpenCall | None]"
"""Called before the hooked function. What it gives is closed after it."""


@dataclass(frozen=True, slots=True)
class Hook:
    module: str
    """Never imported for the hook's sake: it is hooked if and when the user imports it."""
    path: str
    """A function, or `Class.method`, which takes in every subclass's version of it."""
    begin: "Begin | None" = None
    traits: tuple[str, ...] = ()
    whole_object: bool = False
    """The methods of one object that have this are one step, as `__call__` and `call` are."""
    of_class: bool = False
    """A static method, whose steps are named after the class that defines it."""
    nodes: Wrap | None = None
    """In place of `begin`, for a function that makes or edits single nodes."""
    hot: bool = False
    """A method that runs for every node of every pass: the class gets the hook in its place."""
    compiles_backward: Callable[..., bool] | None = None
    """For a function that every backward calls, in any thread: whether this call is of interest."""
    optional: bool = False
    """Some supported versions lack it, so that its absence is no gap."""


@dataclass(slots=True)
class Hooked:
    name: str
    owner: object
    """Equal for a call and the calls that it makes of itself, through `super()` too."""
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    traits: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    callee: str = ""
    _target: Any = None

    def __getitem__(self, name: str) -> Any:
        """The argument of that name, or None."""
        return dict(zip(self.parameters, self.args, strict=False)).get(name, self.kwargs.get(name))

    @property
    def values(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    @property
    def target(self) -> Any:
        """The first graph among the arguments, or None."""
        if self._target is None:
            self._target = next(filter(live_graphs_of, self.values), None)
        return self._target

    def step(self, name: str, kind: Kind, **fields: Any) -> OpenCall:
        fields.update(args=self.args, kwargs=self.kwargs, traits=self.traits)
        fields.setdefault("owner", self.owner)
        fields.setdefault("callee", self.callee)
        if "target" not in fields:
            fields["target"] = self.target
        return OpenCall(name=name, kind=kind, **fields)


@untraced
def import_path(callee: Any) -> str:
    """Where a class or a function is defined, as `package.module.Name`."""
    return f"{callee.__module__}.{callee.__qualname__}"


untraced(Hooked.__init__)
