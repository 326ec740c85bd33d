"""What is known of the way from the eager model to a method's graph, for the check at its end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphscope.execute.inputs import Inputs
from graphscope.execute.run import RunResult
from graphscope.execute.runnable import RunnableGraph, reordered
from graphscope.model import Graph
from graphscope.verify.calls.calls import Calls
from graphscope.verify.rounding.noise import is_quantized
from graphscope.verify.start import start_of, started_from

EAGER_MODEL = "the eager model"


@dataclass(frozen=True, eq=False)
class Undone:
    """A step's fault, which later steps may hide and then bring back."""

    step: int
    right: RunResult
    wrong: RunResult
    hidden: bool = False


@dataclass(frozen=True, eq=False)
class Reference:
    calls: Calls
    first: RunnableGraph
    """The exported graph; or the graph as the user edited it, trained it or gave it."""
    name: str
    """What `first` stands for."""
    checked: RunnableGraph
    """The last graph to which the steps that could be compared lead from `first`."""
    checked_snapshot: Graph
    last: RunnableGraph | str
    """What the last step left, or why that could not be copied."""
    eager: Mapping[Inputs, RunResult] = field(default_factory=dict)
    """On other calls than these, `first` stands in for the eager model."""
    floats: RunnableGraph | None = None
    """The model in float, if a step has quantized it."""
    began_empty: frozenset[str] = frozenset()
    """The buffers that were all zeros when they were first seen."""
    since: int | None = None
    """The first step after `checked`, which could not be compared."""
    traits: frozenset[str] = frozenset()
    """Of the steps since then."""
    differs: bool = False
    """Some check on the way answers for wrong results."""
    quantized: bool = False
    meant: str = ""
    """Why some step on the way may change the results."""
    undone: Undone | None = None

    @property
    def in_float(self) -> RunnableGraph | None:
        """What an SQNR is measured against. It starts from the buffers that `first` has."""
        if self.quantized and not is_quantized(self.first):
            return self.first
        return self.floats and started_from(self.floats, start_of(self.first))

    def with_inputs_in(self, order: Sequence[int]) -> "Reference | None":
        """For graphs whose inputs are in another order. Its calls have to be chosen anew."""
        graphs = [self.first, self.checked, self.floats or self.first]
        if any(len(graph.inputs) != len(order) for graph in graphs):
            return None
        first, checked, floats = (reordered(graph, order) for graph in graphs)
        moved = replace(self, first=first, checked=checked, floats=self.floats and floats)
        return replace(moved, eager={}, calls=replace(self.calls, ruled_out=()))
