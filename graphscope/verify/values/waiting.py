"""Lets the checks of a stage's passes wait, so that one child can run all of their graphs.

A fork, with the pages that both processes then copy, costs more than running a small graph.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from graphscope.capture.steps.instrument import Call
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Check, Lineage
from graphscope.model.traits import CHANGES_IO, EMITS, EXPORTS, OBSERVES
from graphscope.verify.values.checked_step import CheckedStep
from graphscope.verify.values.state import State, run_together

_MOST_OPS = 20_000
"""In the graphs that wait. It bounds the memory that they hold."""
_CONCERN_INPUTS_OR_RESULTS = frozenset({CHANGES_IO, EMITS, EXPORTS, OBSERVES})


@dataclass(frozen=True, eq=False)
class OwedCheck:
    """One method's graph before and after a step that has ended."""

    step: CheckedStep
    outer: CheckedStep | None
    old: State
    new: State
    method_name: str | None
    """None unless the step's graph has several methods."""
    lineage: Lineage
    traits: frozenset[str]
    """Of the step, and of all steps around it."""

    def placed(self, check: Check) -> Check:
        """With its method, and the paths of its nodes in the step's whole graph."""
        prefix = "" if self.method_name is None else f"{self.method_name}/"
        nodes = tuple(prefix + node for node in check.nodes)
        return replace(check, nodes=nodes, method=self.method_name)

    @property
    def changed(self) -> bool:
        # A weight edited through `.data` may leave the snapshot as it was.
        return self.old.snapshot is not self.new.snapshot or not self.old.computes_as(self.new)


def lets_checks_wait(call: Call) -> bool:
    """Whether a step is inside another, and neither chooses inputs nor needs earlier verdicts."""
    if call.parent is None or call.kind not in ("pass", "preprocess") or call.examples:
        return False
    return _CONCERN_INPUTS_OR_RESULTS.isdisjoint(call.traits)


class WaitingChecks:
    def __init__(self) -> None:
        self._owed: deque[OwedCheck] = deque()
        self._op_count = 0
        self._borrows = False

    @property
    def may_wait(self) -> bool:
        """The next pass may overwrite a borrowed weight, and then no graph can be run again."""
        return self._op_count < _MOST_OPS and not self._borrows

    def add(self, owed: OwedCheck) -> None:
        self._owed.append(owed)
        for graph in (owed.old.graph, owed.new.graph):
            if isinstance(graph, RunnableGraph):
                self._op_count += len(graph.by_path)
                self._borrows |= graph.borrows()

    def take(self) -> Iterator[OwedCheck]:
        """In the order in which their steps ended. Most of their graphs have been run."""
        self._op_count, self._borrows = 0, False
        changed = (owed for owed in self._owed if owed.changed)
        run_together(state for owed in changed for state in (owed.old, owed.new))
        while self._owed:
            yield self._owed.popleft()

    def clear(self) -> None:
        self._owed.clear()
