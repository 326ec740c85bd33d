"""The whole program at both ends of a range of steps.

A step may see one method alone, or a backend's private copy of one delegate. Its graph is then put
in its place among the latest graphs of the rest.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from graphscope.analysis.diff.diff import NO_GRAPH
from graphscope.analysis.history.history import Place
from graphscope.analysis.timeline import Side, Timeline
from graphscope.model import FrozenDict, Graph, GraphscopeError, Step


class Piece(NamedTuple):
    """A graph that a step recorded, or the method of it whose paths begin with `inner`."""

    step: Step
    side: Side
    inner: str = ""

    @property
    def graph(self) -> Graph:
        graph: Graph = getattr(self.step, self.side) or NO_GRAPH
        return graph.subgraphs[self.inner[:-1]] if self.inner else graph


class WholeProgram:
    def __init__(self, pieces: dict[str, Piece]) -> None:
        self.pieces = pieces
        """By the prefix of their paths in the whole; the outer ones first."""

    @cached_property
    def graph(self) -> Graph:
        def grafted(prefix: str, graph: Graph) -> Graph:
            if piece := self.pieces.get(prefix):
                lowered = graph.lowered
                graph = replace(piece.graph, lowered=lowered) if lowered else piece.graph
            old = graph.subgraphs
            new = FrozenDict({name: grafted(f"{prefix}{name}/", old[name]) for name in old})
            return graph if new == old else replace(graph, subgraphs=new)

        # With no piece for the whole, the outermost pieces are its methods.
        methods = {prefix.partition("/")[0]: NO_GRAPH for prefix in self.pieces}
        return grafted("", Graph((), subgraphs=FrozenDict(methods)))

    def prefix_of(self, path: str) -> str:
        """That of the piece which holds a node."""
        return max(filter(path.startswith, self.pieces), key=len, default="")

    def place_of(self, path: str) -> Place:
        prefix = self.prefix_of(path)
        step, side, inner = self.pieces[prefix]
        return Place(step.index, inner + path.removeprefix(prefix), side)


def ends(timeline: Timeline, first: int, last: int) -> tuple[WholeProgram, WholeProgram]:
    """The program before the first step, and after the last."""
    start, end = timeline.steps[first], timeline.steps[last]
    own = Piece(start, "before" if start.before else "after")
    other = Piece(end, "after" if end.after else "before")
    shared = set(timeline.around(first)) & set(timeline.around(last))
    both = [_in_its_round(timeline, piece, shared) for piece in (own, other)]
    in_backend = any(len(pieces) > 1 for pieces in both)
    a, b = (pieces[""] for pieces in both)
    tops = [timeline.around(piece.step.index)[-1] for piece in (b, a)]
    joined = next((top for top in tops if top.after and top.after.methods), None)
    if not (
        b.step in timeline.around(a.step.index)
        or timeline.follows(b.step.index, a.step.index)
        or (joined is tops[0] and _leads_to(timeline, a.step, tops[0]))
    ):
        raise GraphscopeError(
            f"Step {first} ({start.name}) and step {last} ({end.name}) work on unrelated programs: "
            "one did not become the other, so there is no diff across them."
        )
    if joined and timeline.methods_of(a.step.index) != timeline.methods_of(b.step.index):
        both = [_among_methods(timeline, pieces, joined) for pieces in both]
    if in_backend:
        both = [_with_delegates(timeline, *pair) for pair in zip(both, (own, other), strict=True)]
    return WholeProgram(both[0]), WholeProgram(both[1])


def _in_its_round(timeline: Timeline, own: Piece, shared: set[Step]) -> dict[str, Piece]:
    """Puts a backend's copy in the place of its delegate, unless the range never leaves it."""
    pieces = {"": own}
    for step in timeline.around(own.step.index):
        outer = None if step.parent is None else timeline.steps[step.parent]
        if step.kind != "preprocess" or step in shared or not outer or outer.kind != "round":
            continue
        if step.delegate is None:
            raise GraphscopeError(
                f"Step {step.index} ({step.name}) left no delegate in the program, so there is no "
                "diff across it and a step outside it."
            )
        inside = {f"{step.delegate}/{prefix}": piece for prefix, piece in pieces.items()}
        pieces = {"": Piece(outer, "after"), **inside}
    return pieces


def _leads_to(timeline: Timeline, step: Step, joined: Step) -> bool:
    return joined in timeline.around(step.index) or timeline.follows(joined.index, step.index)


def _among_methods(timeline: Timeline, pieces: dict[str, Piece], joined: Step) -> dict[str, Piece]:
    """Sets one method's graph beside the others, as they then were."""
    own, methods = pieces[""], timeline.methods_of(joined.index)
    if own.graph.methods:
        return pieces
    names = timeline.methods_of(own.step.index)[:1] or methods[:1]
    latest = {names[0]: own}
    for step, side in reversed(timeline.boundaries[: timeline.boundary(own.step.index, own.side)]):
        graph = getattr(step, side)
        if graph and not timeline.backend_of(step.index) and _leads_to(timeline, step, joined):
            for name in graph.methods or timeline.methods_of(step.index):
                latest.setdefault(name, Piece(step, side, f"{name}/" if graph.methods else ""))
        if latest.keys() >= set(methods):
            break
    whole = {f"{name}/": latest[name] for name in methods if name in latest}
    return whole | {f"{names[0]}/{prefix}": piece for prefix, piece in pieces.items()}


def _with_delegates(timeline: Timeline, pieces: dict[str, Piece], now: Piece) -> dict[str, Piece]:
    """A program keeps each delegate as its backend got it. Shows it as the backend left it."""
    done = {
        (step.parent, step.tag, step.method): step
        for step, side in timeline.boundaries[: timeline.boundary(now.step.index, now.side)]
        if side == "after" and step.delegate and step.after
    }
    whole, result = WholeProgram(pieces), dict(pieces)
    for prefix, graph in whole.graph.graphs():
        if graph.lowered and prefix not in pieces:
            method = prefix.partition("/")[0] if whole.graph.methods else now.step.method
            made = graph.lowered.round_step, graph.lowered.tag
            if step := done.get((*made, method)) or done.get((*made, None)):
                result[prefix] = Piece(step, "after")
    return result
