"""Pins each fault on the innermost step after which it lasts to the end of its segment."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

from graphscope.analysis.blame.segments import Segment, finished, segments
from graphscope.analysis.diff.diff import NO_GRAPH
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.programs import may_share, methods, part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Severity, Step


@dataclass(frozen=True, slots=True)
class Fault:
    key: Hashable
    """What is wrong, in terms that outlast a renaming. Two faults may have the same."""
    nodes: tuple[str, ...]
    text: str = ""
    severity: Severity | None = "error"
    """None for what is not reported, but may be an earlier form of something that is."""
    ids: tuple[int, ...] = ()

    def under(self, prefix: str) -> "Fault":
        return replace(self, nodes=tuple(prefix + name for name in self.nodes)) if prefix else self


@dataclass(frozen=True, slots=True)
class Change:
    """One method's graph before and after a step, or a whole segment."""

    before: Graph
    after: Graph
    segment: Segment
    step: Step | None = None
    """None for the whole segment."""


@dataclass(frozen=True, slots=True)
class Blame:
    step: Step
    fault: Fault
    """As it stood after the step, with the step's own paths."""
    lasting: Fault
    """As it stood at the end of the segment."""
    segment: Segment


Test: TypeAlias = Callable[[Change], Iterable[Fault]]
"""Gives the faults that a change brought in."""
Scan: TypeAlias = Callable[[Graph], Sequence[Fault]]
"""Gives the faults that a graph has."""


def blame(
    timeline: Timeline,
    test: Test,
    *,
    within: Iterable[Segment] | None = None,
    whole: Container[str] = (),
) -> Iterator[Blame]:
    """Tests each segment, and looks at its steps only if that finds something.

    `whole`: the kinds of step that answer for their children.
    """
    reported: dict[Hashable, dict[Step, Blame]] = defaultdict(dict)
    for segment in segments(timeline) if within is None else within:
        faults = [f for f in test(Change(segment.before, segment.after, segment)) if f.severity]
        found = [
            each
            for each in _descend(timeline, test, segment, segment.steps, faults, whole)
            if not any(
                _repeats(timeline, each, other) for other in reported[each.fault.key].values()
            )
        ]
        for each in found:
            reported[each.fault.key][each.step] = each
        yield from found


def culprit(
    timeline: Timeline,
    steps: Iterable[Step],
    method: str | None,
    brought: Callable[[Graph, Graph], object],
) -> Step | None:
    """The search for one fault, where `brought(before, after)` says whether a step brought it."""
    fault = Fault(None, ())
    segment = Segment(method, NO_GRAPH, NO_GRAPH, tuple(finished(timeline, steps)))

    def test(change: Change) -> list[Fault]:
        return [fault] if brought(change.before, change.after) else []

    found = _descend(timeline, test, segment, segment.steps, [fault], ())
    return found[0].step if found else None


def leading_to(timeline: Timeline, step: Step) -> list[Step]:
    """The outermost of the steps behind this one that had ended. A backend's start with it."""
    running = {None, *(outer.index for outer in timeline.ancestors(step.index))}
    backend = timeline.backend_of(step.index)
    return [
        each
        for each in timeline.behind(step.index)
        if each.parent in running and each.index not in running
        if timeline.backend_of(each.index) is backend
    ]


def scanning(scan_level: Callable[[Graph], Iterable[Fault]], *, delegates: bool = True) -> Scan:
    """Extends a scan of one level to branches and delegates; a graph is scanned once."""

    @cache
    def scan(graph: Graph) -> Sequence[Fault]:
        faults = [replace(fault, ids=ids_of(graph, fault.nodes)) for fault in scan_level(graph)]
        for name, subgraph in graph.subgraphs.items():
            if delegates or subgraph.lowered is None:
                faults += [fault.under(f"{name}/") for fault in scan(subgraph)]
        return faults

    return scan


def appearing(timeline: Timeline, scan: Scan) -> Test:
    """The test for faults that are new: not renamed, copied or moved into a delegate."""

    def test(change: Change) -> Sequence[Fault]:
        faults = scan(change.after)
        if not faults or not (earlier := scan(change.before)):
            return faults
        by_id = {id_: fault for fault in earlier for id_ in fault.ids}
        by_nodes = {fault.nodes: fault for fault in earlier}
        unexplained = Counter(fault.key for fault in earlier)
        strangers = []
        for fault in faults:
            if sources := origins(fault.ids, timeline.lineage, by_id):
                unexplained[by_id[sources[0]].key] -= 1
            elif not fault.ids and fault.nodes in by_nodes:
                unexplained[by_nodes[fault.nodes].key] -= 1
            else:
                strangers.append(fault)
        # Where lineage has a gap, a fault that went and a like one that came are the same.
        new = []
        for fault in strangers:
            unexplained[fault.key] -= 1
            if unexplained[fault.key] < 0:
                new.append(fault)
        return new

    return test


def inherited(timeline: Timeline, scan: Scan) -> Iterator[tuple[Step, list[Fault]]]:
    """Yields the faults that a graph already had when it entered the recording."""
    known: set[Hashable] = set()
    for top in timeline.children(None):
        step = top if top.before else next(iter(timeline.children(top.index)), top)
        first = step.before or step.after
        faults = [
            fault.under(prefix)
            for prefix, graph in methods(first)
            for fault in scan(graph)
            if fault.severity and fault.key not in known
        ]
        if faults:
            yield step, faults
        known.update(fault.key for graph in (first, top.after) if graph for fault in scan(graph))


def by_step(blames: Iterable[Blame]) -> Iterator[tuple[Step, list[Blame]]]:
    """Groups what one step did, with one severity, so that it can be one finding."""
    groups: dict[tuple[Step, Severity | None], list[Blame]] = defaultdict(list)
    for each in blames:
        groups[each.step, each.lasting.severity].append(each)
    return ((step, group) for (step, _), group in groups.items())


def nodes_of(faults: Iterable[Fault]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for fault in faults for path in fault.nodes))


def _descend(
    timeline: Timeline,
    test: Test,
    segment: Segment,
    steps: Sequence[Step],
    lasting: list[Fault],
    whole: Container[str],
) -> list[Blame]:
    """Blames each fault on the last of `steps` that brought it in, or on a step inside that."""
    if not lasting:
        return []
    brought = [
        Blame(step, fault, fault, segment)
        for step in steps
        for fault in _brought_by(test, segment, step)
    ]
    shares: dict[Step, list[Blame]] = defaultdict(list)
    for fault, source in zip(lasting, _sources(timeline, lasting, brought), strict=True):
        if source:
            shares[source.step].append(replace(source, lasting=fault))
    found = []
    for step, share in shares.items():
        # A backend works on a private copy, and is a segment of its own.
        program = timeline.program(step.index)
        children = [
            c for c in timeline.children(step.index) if timeline.program(c.index) == program
        ]
        faults = [each.fault for each in share]
        inner = _descend(
            timeline, test, segment, () if step.kind in whole else children, faults, whole
        )
        deeper = {id(each.lasting): each for each in inner}
        found += [replace(deeper.get(id(each.fault), each), lasting=each.lasting) for each in share]
    return found


def _brought_by(test: Test, segment: Segment, step: Step) -> list[Fault]:
    if step.error or not may_share(step.method, segment.method):
        return []
    _, before = part(step.before, segment.method)
    prefix, after = part(step.after, segment.method)
    if before is None or after is None or before is after:
        return []
    return [fault.under(prefix) for fault in test(Change(before, after, segment, step))]


def _sources(
    timeline: Timeline, lasting: list[Fault], brought: list[Blame]
) -> Iterator[Blame | None]:
    """For each lasting fault, its latest beginning: on the same nodes, else of the same kind."""
    by_id: dict[int, list[Blame]] = defaultdict(list)
    by_key = {each.fault.key: each for each in brought}
    by_nodes = {(each.fault.key, each.fault.nodes): each for each in brought}
    for each in brought:
        for id_ in each.fault.ids:
            by_id[id_].append(each)
    for fault in lasting:
        near = [each for id_ in origins(fault.ids, timeline.lineage, by_id) for each in by_id[id_]]
        alike = by_nodes.get((fault.key, fault.nodes)) or by_key.get(fault.key)
        yield max(near, key=lambda e: (e.fault.key == fault.key, e.step.index), default=alike)


def _repeats(timeline: Timeline, new: Blame, old: Blame) -> bool:
    """Whether a segment that holds another has found again what that one found."""
    same_method = may_share(new.segment.method, old.segment.method)
    return same_method and new.step in timeline.around(old.step.index)
