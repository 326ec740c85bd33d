"""Keeps apart the models of a recording: which inputs and weights go with which graph."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graphscope.model import Graph
from graphscope.verify.run.copies import UnrunnableError
from graphscope.verify.run.inputs import Inputs
from graphscope.verify.run.meta import FOLDED_QUANTIZATION, carrier
from graphscope.verify.run.operators import quantizes
from graphscope.verify.run.run import Result, run
from graphscope.verify.run.runnable import Program, reweighted
from graphscope.verify.run.weights import Weights, weights_of


@dataclass(eq=False)
class Track:
    """One model's, or one delegate's, way through its steps."""

    inputs: Inputs | str
    """Or why there are none."""
    latest: "State | None" = None
    meaningful: frozenset[str] = FOLDED_QUANTIZATION
    """Meta keys that change what a node computes and are not emulated."""
    unfaithful: frozenset[str] = frozenset()
    """Namespaces whose PyTorch kernels have given wrong values."""
    _program: Any = None
    _weights: Weights | None = None
    _results: list[tuple[Any, Result | str]] = field(default_factory=list)

    def saw(self, state: "State", program: Any) -> None:
        self.latest = state
        if isinstance(state.program, Program):
            self._weights = state.program.weights
        if program is not None:
            self._program = weakref.ref(program)

    def sources(self) -> list[Weights]:
        """The weights for a bare graph: live if their program still is, else as last seen."""
        program = self._program and self._program()
        found = [weights_of(program)] if program is not None else []
        return [*found, self._weights] if self._weights else found

    def release(self) -> None:
        """Lets go of the copies of weights."""
        self.latest = self._weights = None
        self._results.clear()

    def result(self, state: "State") -> tuple[Program, Inputs, Result]:
        """Runs a graph, unless one that computes the same has just been run."""
        if isinstance(self.inputs, str):
            raise UnrunnableError(self.inputs)
        if found := carrier(state.snapshot, self.meaningful):
            raise UnrunnableError(f"the meaning of some ops is in meta[{found[1]!r}]")
        if isinstance(state.program, str):
            raise UnrunnableError(state.program)
        for _, _, op in state.program.walk() if self.unfaithful else ():
            if getattr(op.target, "namespace", None) in self.unfaithful:
                raise UnrunnableError(f"the PyTorch kernels of {op.target.namespace} are stand-ins")
        key = state.program.key
        outcome = next((known for other, known in self._results if other == key), None)
        if outcome is None:
            try:
                outcome = run(state.program, self.inputs)
            except UnrunnableError as error:
                outcome = str(error)
            self._results = [(key, outcome), *self._results[:2]]
        if isinstance(outcome, str):
            raise UnrunnableError(outcome)
        return state.program, self.inputs, outcome


@dataclass(frozen=True, eq=False)
class State:
    """One method's graph at one moment."""

    track: Track
    snapshot: Graph
    program: Program | str
    """Or why it could not be copied."""


def as_trained(old: State, new: State) -> State:
    """`old` with what running the model since then has done to its state, which is no edit."""
    if isinstance(old.program, str) or isinstance(new.program, str):
        return old
    try:
        written = [*old.track.result(old)[2].writes, *new.track.result(new)[2].writes]
    except UnrunnableError:
        return old
    # A graph with fake quantizers is there to be trained, so any weight may have moved.
    training = any(op.kind == "module" and quantizes(op.target) for op in new.program.ops)
    names = None if training else {name.removeprefix("buffer ") for name in written}
    return replace(old, program=reweighted(old.program, new.program, names))


def placeholder_names(graph: Graph) -> list[str]:
    return [node.name for node in graph.nodes if node.op == "placeholder"]


def likest(graph: Graph, tracks: Sequence[Track]) -> Track | None:
    """The first of `tracks` whose latest graph has this one's inputs: by identity, else by type."""

    def ids(of: Graph) -> set[int]:
        return {i for i, node in zip(of.ids, of.nodes, strict=False) if node.op == "placeholder"}

    def types(of: Graph) -> list[tuple[str, str]]:
        return [(name, str(of.by_name[name].type)) for name in placeholder_names(of)]

    seen = [(track, track.latest.snapshot) for track in tracks if track.latest]
    own_ids, own_types = ids(graph), types(graph)
    return next((track for track, old in seen if own_ids & ids(old)), None) or next(
        (track for track, old in seen if own_types == types(old)), None
    )
