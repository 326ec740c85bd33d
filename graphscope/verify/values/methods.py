"""What the value checks keep of each program: its inputs, and its graph at each step boundary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from graphscope.execute.copies import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.meta import NOT_EMULATED, carrier
from graphscope.execute.operators import quantizes
from graphscope.execute.run import Result, run
from graphscope.execute.runnable import RunnableGraph, reweighted
from graphscope.execute.weights import Weight
from graphscope.model import Graph, Program

_KEPT_STATES = 8
Examples: TypeAlias = dict[int, Weight]
"""By the id of a placeholder."""


@dataclass(eq=False)
class Method:
    """One method of a program, or a delegate."""

    inputs: Inputs | str = "no inputs are known for this graph; pass them as verify=inputs"
    """Or why there are none."""
    examples: Examples | None = None
    """In place of the inputs, for a graph that is being compiled."""
    latest: "State | None" = None
    meaningful: frozenset[str] = NOT_EMULATED
    """Meta keys that change what a node computes and are not emulated."""
    sound: "tuple[int, State] | None" = None
    """The pass outside any stage that last changed its results, and the graph before that."""


@dataclass(eq=False)
class State:
    """A method's graph at one step boundary."""

    method: Method
    snapshot: Graph
    graph: RunnableGraph | str
    """Or why it could not be copied."""
    outcome: tuple[Inputs, Result | str] | None = None
    """What it gave for these inputs, or why it did not run."""

    def result(self) -> Result:
        inputs, graph = self.method.inputs, self.graph
        if isinstance(inputs, str):
            raise UnrunnableError(inputs)
        if found := carrier(self.snapshot, self.method.meaningful):
            raise UnrunnableError(f"the meaning of some ops is in meta[{found[1]!r}]")
        if isinstance(graph, str):
            raise UnrunnableError(graph)
        if self.outcome is None or self.outcome[0] is not inputs:
            try:
                self.outcome = inputs, run(graph, inputs)
            except UnrunnableError as error:
                self.outcome = inputs, str(error)
        if isinstance(result := self.outcome[1], str):
            raise UnrunnableError(result)
        # It may have been handed on from a graph with other names.
        return replace(result, graph=graph)

    def computes_as(self, other: "State") -> bool:
        if isinstance(self.graph, str) or isinstance(other.graph, str):
            return self.graph == other.graph
        return self.graph.key == other.graph.key


class Methods:
    """By the number of their program and their name."""

    def __init__(self) -> None:
        self._programs: dict[int, dict[str | None, Method]] = {}
        self._recent: dict[Method, None] = {}

    def of(self, programs: Sequence[Program], number: int, name: str | None) -> tuple[Method, bool]:
        """Also says whether it is new. A new one begins with what was known of its parent."""
        known = self._known(number, name)
        method = known or Method()
        for parent in () if known else programs[number].parents:
            older = self._known(parent.program, None if parent.method else name)
            if older and (parent.method in (None, name) or name is None):
                method = replace(older)
        self._programs.setdefault(number, {})[name] = method
        return method, known is None

    def split(self, number: int, names: Sequence[str]) -> None:
        """A program's only method has become several."""
        self._programs[number] = {name: Method() for name in names}

    def used(self, method: Method) -> None:
        """A state keeps its weights alive, so only the most recently used methods have one."""
        self._recent[method] = self._recent.pop(method, None)
        if len(self._recent) > _KEPT_STATES:
            oldest = next(iter(self._recent))
            oldest.latest = self._recent.pop(oldest)

    def clear(self) -> None:
        for number in list(self._programs):
            self.forget(number)

    def forget(self, number: int) -> None:
        for method in self._programs.pop(number, {}).values():
            method.latest = None

    def _known(self, number: int, name: str | None) -> Method | None:
        """A program's only method has no name until `to_edge`, nor when it is taken out again."""
        methods = self._programs.get(number, {})
        if name not in methods and None in (name, *methods) and len(set(methods.values())) == 1:
            return next(iter(methods.values()))
        return methods.get(name)


def as_trained(old: State, new: State) -> State:
    """`old` with what running the model since then has done to its state, which is no edit."""
    if isinstance(old.graph, str) or isinstance(new.graph, str):
        return old
    try:
        written = [*old.result().writes, *new.result().writes]
    except UnrunnableError:
        return old
    # A graph with fake quantizers is there to be trained, so any weight may have moved.
    training = any(op.kind == "module" and quantizes(op.target) for op in new.graph.ops)
    if not (written or training):
        return old
    names = None if training else {name.removeprefix("buffer ") for name in written}
    return State(old.method, old.snapshot, reweighted(old.graph, new.graph, names))
