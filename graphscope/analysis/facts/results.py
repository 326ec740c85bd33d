"""Finds where each program of a recording ends, and so who owns each figure.

A result is a program at its end: a `.pte`, or else the last graph that no later result was made
from. An owner is one method of one result.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from graphscope.analysis.facts.model_names import ModelKind, distinct_names, model_kind
from graphscope.analysis.operators import placeholders
from graphscope.analysis.programs import may_share, part
from graphscope.analysis.timeline import Shared, Timeline
from graphscope.model import Graph, Pte, Step
from graphscope.model.pte import KERNEL, Plan
from graphscope.model.traits import EXPORTS, UNLIFTS

DEFAULT_METHOD = "forward"
StepsByProgram: TypeAlias = Mapping[int, Sequence[Step]]


class Ancestry:
    """The steps that one method of a step's graph went through, or every method for None.

    `step in ancestry` tells whether a step is among them.
    """

    def __init__(self, timeline: Timeline, step: Step, method: str | None) -> None:
        self.timeline = timeline
        last = step
        while children := timeline.children(last.index):
            last = children[-1]
        own = timeline.program(step.index)
        self.by_program = {**timeline.ancestry(own, method), own: Shared(last.index, method)}
        """Its own program first, and then those that it split off from, the nearest first."""

    def __contains__(self, step: Step) -> bool:
        shared = self.by_program.get(self.timeline.program(step.index))
        if shared is None:
            return False
        return step.index <= shared.last_step and may_share(shared.method, step.method)

    def among(self, steps: StepsByProgram) -> tuple[Step, ...]:
        """Those of these steps that it holds, in order."""
        found = []
        for program in self.by_program:
            found += [step for step in steps.get(program, ()) if step in self]
        return tuple(sorted(found, key=lambda step: step.index))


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

    @property
    def is_bare_file(self) -> bool:
        """Whether it is a `.pte` that was opened, without the lowering that made it."""
        return self.pte is not None and self.step.before is None

    @cached_property
    def plans(self) -> dict[str, Plan]:
        """By method."""
        return {plan.method: plan for plan in self.pte.plans} if self.pte else {}

    @cached_property
    def operators(self) -> frozenset[str]:
        """Those that any method of its `.pte` calls a kernel for."""
        calls = (call for plan in self.plans.values() for call in plan.instructions)
        return frozenset(call.operator for call in calls if call.kind == KERNEL)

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
    stages: tuple[Step, ...]
    """The outermost steps that it went through, in order."""
    rounds: tuple[Step, ...]
    """The partitioner rounds that it went through, in order."""

    @property
    def model(self) -> str | None:
        return self.result.model

    @property
    def plan(self) -> Plan | None:
        return self.result.plans.get(self.method)


def owners(timeline: Timeline) -> tuple[Owner, ...]:
    """Each method of each result."""
    all_stages = _by_program(timeline, timeline.children(None))
    all_rounds = _by_program(timeline, timeline.rounds)
    found = []
    for result in results(timeline):
        for method in result.methods:
            prefix, graph = part(result.graph, method)
            assert graph is not None
            ancestry = Ancestry(timeline, result.step, method if prefix else result.step.method)
            stages, rounds = _stages(result.step, ancestry, all_stages), ancestry.among(all_rounds)
            found.append(Owner(result, method, prefix, graph, ancestry, stages, rounds))
    return tuple(found)


def _by_program(timeline: Timeline, steps: Iterable[Step]) -> StepsByProgram:
    by_program = defaultdict(list)
    for step in steps:
        by_program[timeline.program(step.index)].append(step)
    return by_program


def results(timeline: Timeline) -> Iterator[Result]:
    """Those that began earlier come first."""
    all_stages = _by_program(timeline, timeline.children(None))
    stages = {
        end: _stages(end, Ancestry(timeline, end, end.method), all_stages)
        for end in _ends(timeline)
    }
    ends = sorted(stages, key=lambda end: (stages[end][0].index, end.index))
    models = _recorded_models(timeline)
    ptes = {pte.step: pte for pte in timeline.recording.ptes}
    kinds = [
        model_kind(_classes(timeline, end, models), _after(end), has_pte=end.index in ptes)
        for end in ends
    ]
    for end, kind, name in zip(ends, kinds, distinct_names(kinds), strict=True):
        yield Result(name, kind, end, _after(end), ptes.get(end.index), stages[end])


def _stages(end: Step, ancestry: Ancestry, all_stages: StepsByProgram) -> tuple[Step, ...]:
    """The stage around the end counts even if it is on another program."""
    stages = ancestry.among(all_stages)
    outermost = ancestry.timeline.around(end.index)[-1]
    return stages if outermost in stages else (*stages, outermost)


def _recorded_models(timeline: Timeline) -> dict[int, str]:
    """By program. An older file names only the first model that was exported."""
    numbered = enumerate(timeline.programs)
    models = {number: program.model for number, program in numbered if program.model}
    if not models and timeline.recording.model and timeline.steps:
        exports = (step for step in timeline.steps if EXPORTS in timeline.traits(step.index))
        first = next(exports, timeline.steps[0])
        models[timeline.program(first.index)] = timeline.recording.model
    return models


def _classes(timeline: Timeline, end: Step, models: dict[int, str]) -> list[str]:
    """The class or function that each method of a step's graph began as, each named once."""
    names = []
    for method in _after(end).methods or (end.method,):
        for program in Ancestry(timeline, end, method).by_program:
            if program in models:
                names.append(models[program])
                break
    return list(dict.fromkeys(names))


def _ends(timeline: Timeline) -> Iterator[Step]:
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
        for ancestor, shared in Ancestry(timeline, step, None).by_program.items():
            continued[ancestor] = max(continued[ancestor], shared.last_step)
            if graph.methods:
                continued_whole[ancestor] = max(continued_whole[ancestor], shared.last_step)
        # A backend that was called directly gives a bare delegate, which a later export may hold.
        if graph.lowered and _contents(graph) in delegates_used:
            continue
        inner = (level for prefix, level in graph.graphs() if prefix and level.lowered)
        delegates_used.update(map(_contents, inner))
        yield step


def _possible_ends(timeline: Timeline, finished: set[int]) -> list[Step]:
    """The steps whose graph is a result unless a later step goes on with it, as they ended."""
    around_file = {outer for index in finished for outer in timeline.ancestors(index)}
    finishing = _by_program(timeline, (timeline.steps[index] for index in finished))
    with_round = {outer for step in timeline.rounds for outer in timeline.around(step.index)}

    def may_end(step: Step) -> bool:
        if step.index in finished:
            return True
        if step in around_file or UNLIFTS in timeline.traits(step.index):
            return False
        if step in with_round:
            return True
        if step.parent is not None:
            return False
        # A pass on the graph of a finished program changes no file.
        return not Ancestry(timeline, step, step.method).among(finishing)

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
