"""Which program each step is on, and what it is for: as recorded, or inferred for older files."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from graphscope.analysis.lineage import origins
from graphscope.model import Graph, Parent, Program, Recording, Step
from graphscope.model.traits import (
    CONVERTS,
    EXPORTS,
    KEEPS_STATE,
    NARROWS_TYPES,
    QUANTIZES_IO,
    REWRITES_PATTERNS,
    TRACES,
    UNLIFTS,
)
from graphscope.plugins.registry import built_in_backends

_TRAITS_BY_NAME = {
    "export": (TRACES, EXPORTS),
    "export_for_training": (TRACES, EXPORTS),
    "draft_export": (TRACES, EXPORTS),
    "run_decompositions": (TRACES,),
    "module": (UNLIFTS,),
    "replace_pattern": (REWRITES_PATTERNS,),
    "replace_pattern_with_filters": (REWRITES_PATTERNS,),
    "prepare_pt2e": (NARROWS_TYPES,),
    "prepare_qat_pt2e": (NARROWS_TYPES,),
    "quantize_input": (QUANTIZES_IO,),
    "quantize_output": (QUANTIZES_IO,),
    "convert_pt2e": (CONVERTS,),
    "tag_mutated_buffer": (KEEPS_STATE,),
}


def traits(recording: Recording, step: Step) -> tuple[str, ...]:
    """A file that was saved without programs has no traits either, and only names are left."""
    if recording.programs:
        return step.traits
    for backend in built_in_backends():
        for callee, pass_traits in backend.pass_traits.items():
            if callee.endswith(f".{step.name}"):
                return tuple(pass_traits)
    return _TRAITS_BY_NAME.get(step.name, ())


class MethodGraph(NamedTuple):
    """One method's share of a snapshot that may hold several."""

    prefix: str
    """What its nodes' paths begin with."""
    graph: Graph | None


def methods(graph: Graph | None) -> Iterator[tuple[str, Graph]]:
    """Yields each method's graph with the prefix of its paths."""
    if graph is None:
        return
    if not graph.methods:
        yield "", graph
    for name in graph.methods:
        yield f"{name}/", graph.subgraphs[name]


def part(graph: Graph | None, method: str | None) -> MethodGraph:
    if graph is None or not graph.methods:
        return MethodGraph("", graph)
    return MethodGraph(f"{method}/", graph.subgraphs.get(method or ""))


def may_share(first: str | None, second: str | None) -> bool:
    """Whether steps on these methods of one program have a graph in common. None is any method."""
    return first is None or second is None or first == second


@dataclass(frozen=True, slots=True)
class Programs:
    of_step: Sequence[int]
    """For each step, its program's place in `all`."""
    all: Sequence[Program]


def programs(recording: Recording) -> Programs:
    steps = recording.steps
    if recording.programs:
        of_step = [0 if step.program is None else step.program for step in steps]
        return Programs(of_step, recording.programs)
    inference = _Inference(recording)
    starts = [step.index for step in steps if step.parent is None]
    for start, end in pairwise([*starts, len(steps)]):
        inference.add(steps[start], steps[start + 1 : end])
    return Programs(inference.of_step, inference.programs)


@dataclass(frozen=True, slots=True)
class _Result:
    """Where a program stood when an outermost step ended."""

    program: int
    last_step: int
    rounds: int
    """How many rounds the program had been through."""


class _Inference:
    """Puts each outermost step on the program whose result it was given."""

    def __init__(self, recording: Recording) -> None:
        self.of_step: list[int] = []
        self.programs: list[Program] = []
        self._lineage = recording.lineage
        self._last_step: dict[int, int] = {}
        self._results_by_graph: dict[Hashable, list[_Result]] = defaultdict(list)
        self._result_by_node: dict[int, _Result] = {}

    def add(self, top: Step, inner: Sequence[Step]) -> None:
        """Takes the next outermost step, with all steps inside it."""
        steps = (top, *inner)
        rounds = [step.round for step in steps if step.kind == "round" and step.round]
        given = {
            prefix.removesuffix("/"): self._source(graph, rounds)
            for prefix, graph in methods(top.before or top.after)
        }
        program = self._program_for(given)
        self.of_step.append(program)
        for step in inner:
            assert step.parent is not None
            outer = self.of_step[step.parent]
            if step.kind == "preprocess":
                self.of_step.append(self._new_program([Parent(outer, step.index - 1)]))
            else:
                self.of_step.append(outer)

        earlier_rounds = [source.rounds for source in given.values() if source]
        result = _Result(program, steps[-1].index, max([*rounds, *earlier_rounds], default=0))
        self._last_step[program] = result.last_step
        for _, graph in methods(top.after):
            for key in _keys(graph):
                self._results_by_graph[key].append(result)
            self._result_by_node.update(dict.fromkeys(graph.ids, result))

    def _program_for(self, given: dict[str, _Result | None]) -> int:
        """A step goes on with a program only if it was given that one's latest result alone."""
        joins = len(set(given.values())) > 1
        method_of = {source: method for method, source in given.items() if source}
        parents = [
            Parent(source.program, source.last_step, method if joins else None)
            for source, method in method_of.items()
        ]
        if parents and not joins and self._last_step[parents[0].program] == parents[0].step:
            return parents[0].program
        return self._new_program(parents)

    def _new_program(self, parents: list[Parent]) -> int:
        self.programs.append(Program(tuple(parents)))
        return len(self.programs) - 1

    def _source(self, graph: Graph, rounds: list[int]) -> _Result | None:
        results = self._results_with(graph)
        if rounds:
            # A round that takes nothing leaves the graph as it was. Only the next number tells.
            for result in reversed(results):
                if result.rounds == rounds[0] - 1:
                    return result
        return results[-1] if results else None

    def _results_with(self, graph: Graph) -> list[_Result]:
        """The results that show this graph, or else have its nodes; the latest is last."""
        for key in _keys(graph):
            if key in self._results_by_graph:
                return self._results_by_graph[key]
        ids = origins(graph.ids, self._lineage, self._result_by_node)
        results = {self._result_by_node[id_] for id_ in ids}
        return sorted(results, key=lambda result: result.last_step)


def _keys(graph: Graph) -> tuple[Hashable, ...]:
    """The snapshot itself, and what another snapshot of the same graph has in common with it."""
    return graph, tuple(graph.ids) or graph.names
