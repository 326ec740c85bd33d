"""Finds the CheckedMethod for a step, and lets go of what is no longer needed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from weakref import WeakSet

from torch import fx

from graphscope.execute.inputs import Inputs
from graphscope.model import Program
from graphscope.verify.values.state import CheckedMethod

_LET_GO = "its inputs were let go with the graph that it is a copy of; pass them as verify=inputs"
_RECENT_METHODS = 8
_SMALL_INPUT_BYTES = 1 << 20
_DROPPED_INPUT_BYTES = 16 << 20


class Methods:
    """By the number of their program and their name."""

    def __init__(self) -> None:
        self._programs: dict[int, dict[str | None, CheckedMethod]] = {}
        self._graphs: dict[CheckedMethod, WeakSet[fx.Graph]] = {}
        """The user's live graphs of each method, with the most recently used method last."""

    def of(
        self, programs: Sequence[Program], number: int, name: str | None
    ) -> tuple[CheckedMethod, bool]:
        """Also says whether it is new. A new one begins with what was known of its parent."""
        known = self._known(number, name)
        method = known or self._inherited(programs[number], name)
        self._programs.setdefault(number, {})[name] = method
        return method, known is None

    def begin_with(self, method: CheckedMethod) -> None:
        """It is the first program's."""
        self._programs[0] = {None: method}

    def split(self, number: int, names: Iterable[str]) -> None:
        """A program's only method has become several."""
        self._programs[number] = {name: CheckedMethod() for name in names}

    def used(self, method: CheckedMethod, graph: fx.Graph) -> None:
        """Notes that the user has this graph of `method`, and lets go of what older ones hold."""
        graphs = self._graphs.pop(method, None) or WeakSet()
        graphs.add(graph)
        self._let_go_of_older()
        self._graphs[method] = graphs

    def clear(self) -> None:
        for number in list(self._programs):
            self.forget(number)
        self._graphs.clear()

    def forget(self, number: int) -> None:
        for method in self._programs.pop(number, {}).values():
            method.latest = method.last_sound = method.reference = None

    def _let_go_of_older(self) -> None:
        """A state keeps its weights alive, so only the recently used methods have one.

        The user may have dropped a graph and kept a copy of it. So the inputs of dropped graphs
        are kept too, as long as they are small, or recent and not large.
        """
        dropped_bytes = 0
        for age, (method, graphs) in enumerate(reversed(list(self._graphs.items())), 1):
            is_recent = age < _RECENT_METHODS
            if not is_recent:
                method.latest = method.reference = None
            if len(graphs) > 0:
                continue
            size = method.inputs.bytes if isinstance(method.inputs, Inputs) else 0
            dropped_bytes += size
            if is_recent and dropped_bytes <= _DROPPED_INPUT_BYTES:
                continue
            del self._graphs[method]
            method.latest = method.last_sound = method.reference = None
            method.calibration = ()
            if size > _SMALL_INPUT_BYTES:
                method.inputs = _LET_GO

    def _inherited(self, program: Program, name: str | None) -> CheckedMethod:
        for parent in reversed(program.parents):
            # A parent that names a method is a program that became that method.
            if name is None or parent.method in (None, name):
                older = self._known(parent.program, None if parent.method else name)
                if older is not None:
                    return replace(older)
        return CheckedMethod()

    def _known(self, number: int, name: str | None) -> CheckedMethod | None:
        methods = self._programs.get(number, {})
        if name in methods:
            return methods[name]
        # A program's only method has no name until `to_edge`, nor when it is taken out again.
        distinct = set(methods.values())
        if len(distinct) == 1 and (name is None or None in methods):
            return distinct.pop()
        return None
