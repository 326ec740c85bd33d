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
    """One thing that is wrong in one graph."""

    key: Hashable
    """What is wrong, in terms that outlast a renaming. Two faults may have the same."""
    nodes: tuple[str, ...]
    text: str = ""
    severity: Severity | None = "error"
    """None for what is not reported, but may be an earlier form of something that is."""
    ids: tuple[int, ...] = ()

    def under(self, prefix: str) -> "Fault":
        """The same fault as a graph around this one sees it."""
        if not prefix:
            return self
        return replace(self, nodes=tuple(prefix + name for name in self.nodes))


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
    """A fault with the step that brought it in."""

    step: Step
    fault: Fault
    """As it stood after the step, with the step's own paths."""
    lasting: Fault
    """As it stood at the end of the segment."""
    segment: Segment


@dataclass(frozen=True, slots=True)
class BlameGroup:
    """What one step did, with one severity, so that it can be one finding."""

    step: Step
    severity: Severity
    blames: list[Blame]

    @property
    def faults(self) -> list[Fault]:
        return [blamed.fault for blamed in self.blames]

    @property
    def nodes(self) -> tuple[str, ...]:
        return nodes_of(self.faults)

    @property
    def texts(self) -> list[str]:
        return [fault.text for fault in self.faults]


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
    if within is None:
        within = segments(timeline)
    reported: dict[Hashable, dict[Step, Blame]] = defaultdict(dict)
    for segment in within:
        faults = test(Change(segment.before, segment.after, segment))
        lasting = [fault for fault in faults if fault.severity is not None]
        new = []
        for blamed in _descend(timeline, test, segment, segment.steps, lasting, whole):
            earlier = reported[blamed.fault.key].values()
            if not any(_repeats(timeline, blamed, other) for other in earlier):
                new.append(blamed)
        for blamed in new:
            reported[blamed.fault.key][blamed.step] = blamed
        yield from new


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

    blames = _descend(timeline, test, segment, segment.steps, [fault], ())
    return blames[0].step if blames else None


def leading_to(timeline: Timeline, step: Step) -> list[Step]:
    """The outermost of the steps behind this one that had ended. A backend's start with it."""
    running = {None, *(outer.index for outer in timeline.ancestors(step.index))}
    backend = timeline.backend_of(step.index)
    steps = []
    for earlier in timeline.behind(step.index):
        is_outermost_ended = earlier.parent in running and earlier.index not in running
        if is_outermost_ended and timeline.backend_of(earlier.index) is backend:
            steps.append(earlier)
    return steps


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
        if not faults:
            return faults
        return _new_faults(timeline, scan(change.before), faults)

    return test


def _new_faults(
    timeline: Timeline, old_faults: Sequence[Fault], faults: Sequence[Fault]
) -> Sequence[Fault]:
    if not old_faults:
        return faults
    old_by_id = {id_: fault for fault in old_faults for id_ in fault.ids}
    old_by_nodes = {fault.nodes: fault for fault in old_faults}
    vanished = Counter(fault.key for fault in old_faults)
    untraced = []
    for fault in faults:
        if sources := origins(fault.ids, timeline.lineage, old_by_id):
            vanished[old_by_id[sources[0]].key] -= 1
        elif not fault.ids and fault.nodes in old_by_nodes:
            vanished[old_by_nodes[fault.nodes].key] -= 1
        else:
            untraced.append(fault)
    # Where lineage has a gap, a fault that went and a like one that came are the same.
    new = []
    for fault in untraced:
        if vanished[fault.key] > 0:
            vanished[fault.key] -= 1
        else:
            new.append(fault)
    return new


def inherited(
    timeline: Timeline, scan: Scan, *, each_lowering: bool = False
) -> Iterator[tuple[Step, list[Fault]]]:
    """Yields the faults that a graph already had when it entered the recording.

    With `each_lowering`, a fault counts again in another model, though its key is the same.
    """
    seen_in: dict[Hashable, list[int]] = defaultdict(list)

    def is_known(key: Hashable, top: Step) -> bool:
        if not each_lowering or not timeline.recording.programs:
            return bool(seen_in[key])
        return any(timeline.follows(top.index, earlier) for earlier in reversed(seen_in[key]))

    for top in timeline.children(None):
        children = timeline.children(top.index)
        step = children[0] if top.before is None and children else top
        first_graph = step.before or step.after
        faults = []
        for prefix, graph in methods(first_graph):
            new_keys = {key for key in _keys(scan(graph)) if not is_known(key, top)}
            for fault in scan(graph):
                if fault.severity is not None and fault.key in new_keys:
                    faults.append(fault.under(prefix))
        if faults:
            yield step, faults
        for seen in (first_graph, top.after):
            if seen:
                for key in _keys(scan(seen)):
                    seen_in[key].append(top.index)


def _keys(faults: Iterable[Fault]) -> set[Hashable]:
    return {fault.key for fault in faults}


def by_step(blames: Iterable[Blame]) -> list[BlameGroup]:
    groups: dict[tuple[Step, Severity], list[Blame]] = defaultdict(list)
    for blamed in blames:
        severity = blamed.lasting.severity
        assert severity is not None, "only a fault with a severity is blamed"
        groups[blamed.step, severity].append(blamed)
    return [BlameGroup(step, severity, group) for (step, severity), group in groups.items()]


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
    brought = []
    for step in steps:
        brought += [
            Blame(step, fault, fault, segment) for fault in _brought_by(test, segment, step)
        ]
    blames_by_step: dict[Step, list[Blame]] = defaultdict(list)
    for fault, beginning in zip(lasting, _beginnings(timeline, lasting, brought), strict=True):
        if beginning:
            blames_by_step[beginning.step].append(replace(beginning, lasting=fault))

    innermost = []
    for step, blames in blames_by_step.items():
        children = [] if step.kind in whole else _children_on_its_program(timeline, step)
        faults = [blamed.fault for blamed in blames]
        inner_blames = _descend(timeline, test, segment, children, faults, whole)
        # Inside the step, its own faults are the lasting ones. Two may be equal, so go by identity.
        inner_by_fault = {id(inner.lasting): inner for inner in inner_blames}
        for blamed in blames:
            deepest = inner_by_fault.get(id(blamed.fault), blamed)
            innermost.append(replace(deepest, lasting=blamed.lasting))
    return innermost


def _children_on_its_program(timeline: Timeline, step: Step) -> list[Step]:
    """A backend works on a private copy, and is a segment of its own."""
    program = timeline.program(step.index)
    children = timeline.children(step.index)
    return [child for child in children if timeline.program(child.index) == program]


def _brought_by(test: Test, segment: Segment, step: Step) -> list[Fault]:
    if step.error or not may_share(step.method, segment.method):
        return []
    before = part(step.before, segment.method).graph
    prefix, after = part(step.after, segment.method)
    if before is None or after is None or before is after:
        return []
    return [fault.under(prefix) for fault in test(Change(before, after, segment, step))]


def _beginnings(
    timeline: Timeline, lasting: list[Fault], brought: list[Blame]
) -> Iterator[Blame | None]:
    """For each lasting fault, its latest beginning: on the same nodes, else of the same kind."""
    by_key = {blamed.fault.key: blamed for blamed in brought}
    by_nodes = {(blamed.fault.key, blamed.fault.nodes): blamed for blamed in brought}
    by_id: dict[int, list[Blame]] = defaultdict(list)
    for blamed in brought:
        for id_ in blamed.fault.ids:
            by_id[id_].append(blamed)
    for fault in lasting:
        related: list[Blame] = []
        for id_ in origins(fault.ids, timeline.lineage, by_id):
            related += by_id[id_]
        same_kind = [blamed for blamed in related if blamed.fault.key == fault.key]
        if related:
            yield max(same_kind or related, key=lambda blamed: blamed.step.index)
        else:
            yield by_nodes.get((fault.key, fault.nodes)) or by_key.get(fault.key)


def _repeats(timeline: Timeline, new: Blame, old: Blame) -> bool:
    """Whether a segment that holds another has found again what that one found."""
    same_method = may_share(new.segment.method, old.segment.method)
    return same_method and new.step in timeline.around(old.step.index)
