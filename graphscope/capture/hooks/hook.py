"""The rows of a front end's table, and one call of a function that a row names."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from graphscope.capture.hooks.patching import Function, Wrap
from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.requests import CalleeId, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.capture.steps.untraced import untraced
from graphscope.model import Kind
from graphscope.model.traits import SKIPPED

Begin: TypeAlias = "Callable[[StepTree, HookedCall], Request | None]"
"""Runs before the hooked function, and says what to record of the call. None is nothing."""
Unchanged: TypeAlias = Callable[["HookedCall"], Any]
"""Gives what a call would return if it left its graph as it is."""


class Pass(NamedTuple):
    """A call that `gs.skip` can leave out."""

    name: str
    callee: str
    """Its import path, as its step has it."""
    callee_id: CalleeId
    unchanged: Callable[[], Any]


class Runner(NamedTuple):
    """A call that runs passes, or that gives a list of them."""

    expects: Unchanged | None = None
    """What it wants back from a user's function that does nothing."""
    returned: Callable[[Any], None] | None = None


Role: TypeAlias = Pass | Runner
FindRole: TypeAlias = Callable[["HookedCall", Sequence[Role]], Role | None]
"""Says what a call is to `gs.skip`, given the roles of the calls around it, outermost first."""


@dataclass(frozen=True, slots=True)
class Hook:
    """A function whose calls may be steps. If it has moved, the trace has a gap."""

    module: str
    """Never imported for the hook's sake: it is hooked if and when the user imports it."""
    path: str
    """A function, or `Class.method`, which takes in every subclass's version of it."""
    begin: Begin
    traits: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    """The parameters that `begin` reads by name. If one has moved, the trace has a gap."""
    name: str = ""
    """The name of its steps, if that is not the function's."""
    whole_object: bool = False
    """The methods of one object that have this are one step, as `__call__` and `call` are."""
    of_class: bool = False
    """It is a static or a class method, whose steps are named after the class that defines it."""
    compiles_backward: Callable[..., bool] | None = None
    """For a function that every backward calls, in any thread: whether this call compiles."""
    optional_package: str = ""
    """A package around `module` that an installation may lack altogether, as it may a backend."""
    role: FindRole | None = None
    """Without one, its calls cannot be skipped."""


@dataclass(frozen=True, slots=True)
class NodeHook:
    """A function that gets a wrapper of its own, as those that make or edit single nodes do.

    If it has moved, the trace has a gap.
    """

    module: str
    path: str
    wrap: Wrap
    reads: tuple[str, ...] = ()
    """The parameters that the wrapper names. If one has moved, the trace has a gap."""
    hot: bool = False
    """A method that runs for every node of every pass. Its class gets the wrapper in its place."""


AnyHook: TypeAlias = Hook | NodeHook


class Parameter(NamedTuple):
    position: int | None
    """None if it can only be given by its name."""
    default: Any = inspect.Parameter.empty


@dataclass(frozen=True, slots=True)
class HookedFunction:
    """What is the same for all calls of one hooked function."""

    hook: Hook
    name: str
    callee: str = ""
    is_method: bool = False
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    """Those that the hook reads. An override may rename them, so the base class's count."""
    original: Function | None = None
    """The function as it is without the hook."""


class HookedCall:
    __slots__ = ("args", "function", "is_skipped", "kwargs")

    @untraced
    def __init__(
        self, function: HookedFunction, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self.is_skipped = False

    def __getitem__(self, name: str) -> Any:
        """The argument for a parameter that the hook `reads`."""
        position, default = self.function.parameters[name]
        if name in self.kwargs:
            return self.kwargs[name]
        if position is not None and position < len(self.args):
            return self.args[position]
        if default is inspect.Parameter.empty:
            raise TypeError(f"{self.name} was given no argument named {name}")
        return default

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def traits(self) -> tuple[str, ...]:
        return self.function.hook.traits

    @property
    def instance(self) -> Any:
        """The object whose method is called."""
        return self.args[0]

    @property
    def values(self) -> tuple[Any, ...]:
        return *self.args, *self.kwargs.values()

    @property
    def callee_id(self) -> CalleeId:
        if not (self.function.is_method and self.args):  # `self` may be given by its name.
            return CalleeId(id(self.function))
        if self.function.hook.whole_object:
            return CalleeId(id(self.instance))
        return CalleeId(id(self.instance), self.name)

    def find_target(self) -> Any:
        """The first graph among the arguments, or None."""
        for value in self.values:
            if live_graphs_of(value):
                return value
        return None

    def step(self, name: str, kind: Kind, **fields: Any) -> StepRequest:
        """Asks for a step. What `fields` leaves out is taken from the call."""
        if "target" not in fields:
            fields["target"] = self.find_target()
        if self.is_skipped:
            fields["traits"] = (SKIPPED,)
        fields.setdefault("callee_id", self.callee_id)
        fields.setdefault("traits", self.traits)
        fields.setdefault("callee", self.function.callee)
        fields.setdefault("function", self.function.original)
        fields.setdefault("args", self.args)
        fields.setdefault("kwargs", self.kwargs)
        return StepRequest(name, kind, **fields)


def import_path(callee: Any) -> str:
    """Where a class or a function is defined. For any other object, where its class is."""
    if not (inspect.isclass(callee) or inspect.isroutine(callee)):
        callee = type(callee)
    return f"{getattr(callee, '__module__', None)}.{callee.__qualname__}"
