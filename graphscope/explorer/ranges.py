"""The whole program at both ends of a range of steps.

A step may see one method alone, or a backend's private copy of one delegate. Its graph is then put
in its place among the latest graphs of the rest.
"""

from collections.abc import Sequence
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
        return graph.subgraphs[self.inner.removesuffix("/")] if self.inner else graph


class WholeProgram:
    def __init__(self, pieces: dict[str, Piece]) -> None:
        self.pieces = pieces
        """By the prefix of their paths in the whole; the outer ones first."""

    @cached_property
    def graph(self) -> Graph:
        def grafted(prefix: str, graph: Graph) -> Graph:
            if prefix in self.pieces:
                lowered = graph.lowered
                graph = self.pieces[prefix].graph
                if lowered:
                    graph = replace(graph, lowered=lowered)
            old = graph.subgraphs
            new = FrozenDict({name: grafted(f"{prefix}{name}/", old[name]) for name in old})
            return graph if new == old else replace(graph, subgraphs=new)

        # With no piece for the whole, the outermost pieces are its methods.
        methods = {prefix.partition("/")[0]: NO_GRAPH for prefix in self.pieces}
        return grafted("", Graph((), subgraphs=FrozenDict(methods)))

    def prefix_of(self, path: str) -> str:
        """The prefix of the piece that holds a node."""
        return max(filter(path.startswith, self.pieces), key=len, default="")

    def place_of(self, path: str) -> Place:
        prefix = self.prefix_of(path)
        step, side, inner = self.pieces[prefix]
        return Place(step.index, inner + path.removeprefix(prefix), side)


def ends(timeline: Timeline, first: int, last: int) -> tuple[WholeProgram, WholeProgram]:
    """The program before the first step, and after the last."""
    start = timeline.steps[first]
    end = timeline.steps[last]
    first_piece = Piece(start, "before" if start.before else "after")
    last_piece = Piece(end, "after" if end.after else "before")
    shared = set(timeline.around(first)) & set(timeline.around(last))
    before = _in_its_round(timeline, first_piece, shared)
    after = _in_its_round(timeline, last_piece, shared)
    in_backend = len(before) > 1 or len(after) > 1
    earlier = before[""].step
    later = after[""].step
    if not _are_related(timeline, earlier, later):
        raise GraphscopeError(
            f"Step {first} ({start.name}) and step {last} ({end.name}) work on unrelated programs: "
            "one did not become the other, so there is no diff across them."
        )
    stage = _stage_with_methods(timeline, later) or _stage_with_methods(timeline, earlier)
    if stage and timeline.methods_of(earlier.index) != timeline.methods_of(later.index):
        before = _among_methods(timeline, before, stage)
        after = _among_methods(timeline, after, stage)
    if in_backend:
        before = _with_delegates(timeline, before, first_piece)
        after = _with_delegates(timeline, after, last_piece)
    return WholeProgram(before), WholeProgram(after)


def _stage_with_methods(timeline: Timeline, step: Step) -> Step | None:
    """The outermost step around `step`, if it leaves a program of several methods."""
    stage = timeline.around(step.index)[-1]
    return stage if stage.after and stage.after.methods else None


def _are_related(timeline: Timeline, earlier: Step, later: Step) -> bool:
    if _leads_to(timeline, earlier, later):
        return True
    stage = _stage_with_methods(timeline, later)
    return stage is not None and _leads_to(timeline, earlier, stage)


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


def _leads_to(timeline: Timeline, step: Step, later: Step) -> bool:
    return later in timeline.around(step.index) or timeline.follows(later.index, step.index)


def _among_methods(timeline: Timeline, pieces: dict[str, Piece], stage: Step) -> dict[str, Piece]:
    """Sets one method's graph beside the others of `stage`, as they then were."""
    own = pieces[""]
    if own.graph.methods:
        return pieces
    methods = timeline.methods_of(stage.index)
    own_method = (timeline.methods_of(own.step.index) or methods)[0]
    latest = {own_method: own}
    for step, side in reversed(_boundaries_before(timeline, own)):
        graph = getattr(step, side)
        if graph and not timeline.backend_of(step.index) and _leads_to(timeline, step, stage):
            if graph.methods:
                for name in graph.methods:
                    latest.setdefault(name, Piece(step, side, f"{name}/"))
            else:
                for name in timeline.methods_of(step.index):
                    latest.setdefault(name, Piece(step, side))
        if all(name in latest for name in methods):
            break
    whole = {f"{name}/": latest[name] for name in methods if name in latest}
    return whole | {f"{own_method}/{prefix}": piece for prefix, piece in pieces.items()}


def _boundaries_before(timeline: Timeline, piece: Piece) -> Sequence[tuple[Step, Side]]:
    return timeline.boundaries[: timeline.boundary(piece.step.index, piece.side)]


def _with_delegates(timeline: Timeline, pieces: dict[str, Piece], now: Piece) -> dict[str, Piece]:
    """A program keeps each delegate as its backend got it. This shows it as the backend left it."""
    finished = {}
    for step, side in _boundaries_before(timeline, now):
        if side == "after" and step.delegate and step.after:
            finished[step.parent, step.tag, step.method] = step
    whole = WholeProgram(pieces).graph
    result = dict(pieces)
    for prefix, graph in whole.graphs():
        if graph.lowered is None or prefix in pieces:
            continue
        own_method = prefix.partition("/")[0] if whole.methods else now.step.method
        for method in (own_method, None):
            key = graph.lowered.round_step, graph.lowered.tag, method
            if key in finished:
                result.setdefault(prefix, Piece(finished[key], "after"))
    return result
