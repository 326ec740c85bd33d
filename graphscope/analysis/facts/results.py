"""Finds where each program of a recording ends, and so who owns each figure.

A result is a program at its end: a `.pte`, or else the last graph that no later result was made
from. An owner is one method of one result.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from graphscope.analysis.facts.model_names import ModelKind, distinct_names, model_kind
from graphscope.analysis.operators import placeholders
from graphscope.analysis.programs import may_share, part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Program, Pte, Step
from graphscope.model.pte import Plan
from graphscope.model.traits import EXPORTS, UNLIFTS

DEFAULT_METHOD = "forward"


@dataclass(frozen=True, slots=True)
class SharedSteps:
    """The steps of one program that a graph went through."""

    last: int
    method: str | None
    """None for every method."""


@dataclass(frozen=True, eq=False)
class Ancestry:
    """The steps that a graph went through. `step in ancestry` tells whether one is among them."""

    timeline: Timeline
    by_program: dict[int, SharedSteps]
    """Its own program first, and then those that it split off from."""

    def __contains__(self, step: Step) -> bool:
        shared = self.by_program.get(self.timeline.program(step.index))
        if shared is None:
            return False
        return step.index <= shared.last and may_share(shared.method, step.method)


@dataclass(frozen=True, eq=False)
class Result:
    model: str | None
    """Its name, which no other result of the recording has. None if that is unknown."""
    kind: ModelKind
    step: Step
    graph: Graph
    """The step's `after`."""
    pte: Pte | None
    stages: tuple[Step, ...]
    """The outermost steps that led to it, in order."""

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """By method."""
        return {plan.method: plan for plan in self.pte.plans} if self.pte else {}

    @cached_property
    def methods(self) -> Sequence[str]:
        """A file also has a method for each of `constant_methods`. Those are left out."""
        names = self.graph.methods
        if not names:
            return (self.step.method or DEFAULT_METHOD,)
        return [name for name in names if not _only_returns_constants(self, name)] or names

    def method_of(self, path: str) -> str:
        """The method that holds the node or the subgraph at `path`."""
        if not self.graph.nodes and self.graph.subgraphs:
            return _method_with(self.graph, path)
        return self.step.method or DEFAULT_METHOD


@dataclass(frozen=True, eq=False)
class Owner:
    """One method of one result."""

    result: Result
    method: str
    prefix: str
    """What the paths of its nodes begin with, in the result's graph."""
    graph: Graph
    ancestry: Ancestry

    @property
    def model(self) -> str | None:
        return self.result.model

    @property
    def plan(self) -> Plan | None:
        return self.result.plans.get(self.method)

    @cached_property
    def stages(self) -> tuple[Step, ...]:
        last = self.ancestry.timeline.around(self.result.step.index)[-1]
        return tuple(step for step in self.result.stages if step is last or step in self.ancestry)

    @cached_property
    def rounds(self) -> tuple[Step, ...]:
        """The partitioner rounds that it went through, in order."""
        return tuple(step for step in self.ancestry.timeline.rounds if step in self.ancestry)


def owners(timeline: Timeline) -> tuple[Owner, ...]:
    """Each method of each result. Results that began earlier come first."""
    family = _Family(timeline)
    ends = sorted(_ends(timeline, family), key=lambda step: (family.first_index(step), step.index))
    ptes = {pte.step: pte for pte in timeline.recording.ptes}
    kinds = [model_kind(family.classes(step), _after(step), step.index in ptes) for step in ends]
    found: list[Owner] = []
    for step, kind, name in zip(ends, kinds, distinct_names(kinds), strict=True):
        result = Result(name, kind, step, _after(step), ptes.get(step.index), family.stages(step))
        for method in result.methods:
            prefix, graph = part(result.graph, method)
            assert graph is not None
            ancestry = family.ancestry(step, method if prefix else step.method)
            found.append(Owner(result, method, prefix, graph, ancestry))
    return tuple(found)


class _Family:
    """Follows programs back to those that they split off from."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._programs: Sequence[Program] = timeline.programs
        self._models = self._recorded_models()
        self._stages: dict[int, list[Step]] = defaultdict(list)
        for stage in timeline.children(None):
            self._stages[timeline.program(stage.index)].append(stage)

    def ancestry(self, step: Step, method: str | None) -> Ancestry:
        """That of one method of what `step` left, or of every method for None."""
        own = self._timeline.program(step.index)
        shared = {own: SharedSteps(self._last_inside(step).index, method)}
        queue = [own]
        for program in queue:
            wanted = shared[program].method
            for parent in self._programs[program].parents:
                known = shared.get(parent.program)
                if may_share(wanted, parent.method) and (known is None or known.last < parent.step):
                    # Before it was joined with others, a method was all of its program.
                    method_there = wanted if parent.method is None else None
                    shared[parent.program] = SharedSteps(parent.step, method_there)
                    queue.append(parent.program)
        return Ancestry(self._timeline, shared)

    def stages(self, step: Step) -> tuple[Step, ...]:
        ancestry = self.ancestry(step, step.method)
        stages = {self._timeline.around(step.index)[-1]}
        for program in ancestry.by_program:
            stages.update(stage for stage in self._stages[program] if stage in ancestry)
        return tuple(sorted(stages, key=lambda stage: stage.index))

    def first_index(self, step: Step) -> int:
        return self.stages(step)[0].index

    def classes(self, step: Step) -> list[str]:
        """The class or function that each method of a step's graph began as, each named once."""
        names = []
        for method in _after(step).methods or (step.method,):
            named = (p for p in self.ancestry(step, method).by_program if p in self._models)
            if (nearest := next(named, None)) is not None:
                names.append(self._models[nearest])
        return list(dict.fromkeys(names))

    def _last_inside(self, step: Step) -> Step:
        while children := self._timeline.children(step.index):
            step = children[-1]
        return step

    def _recorded_models(self) -> dict[int, str]:
        """By program. An older file names only the first model that was exported."""
        timeline = self._timeline
        models = {number: p.model for number, p in enumerate(self._programs) if p.model}
        if not models and timeline.recording.model and timeline.steps:
            exports = (step for step in timeline.steps if EXPORTS in timeline.traits(step.index))
            first = next(exports, timeline.steps[0])
            models[timeline.program(first.index)] = timeline.recording.model
        return models


def _ends(timeline: Timeline, family: _Family) -> Iterator[Step]:
    """The step that left each result, the latest first."""
    finished = {pte.step for pte in timeline.recording.ptes}
    # For each program, the last of its steps that a later result went through.
    continued: dict[int, int] = defaultdict(lambda: -1)
    # A result of one method does not continue a program of several.
    continued_whole: dict[int, int] = defaultdict(lambda: -1)
    delegates_used: set[Hashable] = set()
    for step in reversed(_possible_ends(timeline, finished)):
        graph, program = _after(step), timeline.program(step.index)
        reached = continued_whole[program] if graph.methods else continued[program]
        if step.index <= reached and step.index not in finished:
            continue
        for ancestor, shared in family.ancestry(step, None).by_program.items():
            continued[ancestor] = max(continued[ancestor], shared.last)
            if graph.methods:
                continued_whole[ancestor] = max(continued_whole[ancestor], shared.last)
        # A backend that was called directly gives a bare delegate, which a later export may hold.
        if graph.lowered and _contents(graph) in delegates_used:
            continue
        inner = (level for prefix, level in graph.graphs() if prefix and level.lowered)
        delegates_used.update(map(_contents, inner))
        yield step


def _possible_ends(timeline: Timeline, finished: set[int]) -> list[Step]:
    """The steps whose graph is a result unless a later step goes on with it, as they ended."""
    around_file = {outer for index in finished for outer in timeline.ancestors(index)}
    with_round = {outer for step in timeline.rounds for outer in timeline.around(step.index)}

    def may_end(step: Step) -> bool:
        if step.index in finished:
            return True
        if step in around_file or UNLIFTS in timeline.traits(step.index):
            return False
        if step in with_round:
            return True
        return step.parent is None and not any(timeline.follows(step.index, i) for i in finished)

    ended = (step for step, side in timeline.boundaries if side == "after" and step.after)
    return [step for step in ended if may_end(step)]


def _after(step: Step) -> Graph:
    assert step.after is not None
    return step.after


def _contents(delegate: Graph) -> Hashable:
    assert delegate.lowered is not None
    targets = tuple(node.target for node in delegate.nodes)
    return delegate.lowered.backend, delegate.lowered.size, targets


def _only_returns_constants(result: Result, method: str) -> bool:
    plan = result.plans.get(method)
    if plan is None or plan.instructions:
        return False
    return all(node.constant for node in placeholders(result.graph.subgraphs[method]))


def _method_with(graph: Graph, path: str) -> str:
    """The name of a method may itself contain a slash."""
    words = path.split("/")
    for count in range(1, len(words) + 1):
        if (method := "/".join(words[:count])) in graph.subgraphs:
            return method
    return words[0]
