"""The rule `partition-cycle`: a tag whose nodes cannot be fused into one call."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from graphscope.analysis.blame.search import Fault, appearing, blame, scanning
from graphscope.analysis.blame.segments import Segment, by_method, segments
from graphscope.analysis.diff.diff import Edge
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph, Node, Severity


class Unit(NamedTuple):
    """What is one node after fusing: a whole partition, or a node outside any."""

    name: str
    is_tag: bool


def partition_cycle(timeline: Timeline) -> Iterator[Finding]:
    judged: list[Segment] = []
    for step in timeline.steps:
        if step.kind == "tagging" and not step.error:
            judged += by_method(step.before, step.after, (step,))
    for segment in segments(timeline):
        if not timeline.backend_of(segment.steps[0].index):
            judged.append(segment)
    test = appearing(timeline, scanning(_cycles, delegates=False))
    for blamed in blame(timeline, test, within=judged, whole=("tagging", "query")):
        step, fault = blamed.step, blamed.fault
        severity: Severity = "error" if step.kind == "tagging" else "warning"
        message = f"{who(timeline, step)} {fault.text}."
        yield Finding(PARTITION_CYCLE.name, severity, step.index, fault.nodes, message)


def _cycles(graph: Graph) -> Iterator[Fault]:
    # A tagged constant is copied for its other readers, so it closes no cycle.
    calls = [node for node in graph.nodes if node.operator]
    if all(node.delegation_tag is None for node in calls):
        return
    units = {node.name: _unit(node) for node in calls}
    # For each unit, those that it reads, with one edge of the graph that says so.
    reads: dict[Unit, dict[Unit, Edge]] = {unit: {} for unit in units.values()}
    for node in calls:
        for name in node.operands:
            if name in units and units[name] != units[node.name]:
                reads[units[node.name]].setdefault(units[name], Edge(name, node.name))
    for cycle in _find_cycles({unit: list(sources) for unit, sources in reads.items()}):
        tags = [unit for unit in cycle if unit.is_tag]
        if not tags:
            continue
        start = cycle.index(tags[0])
        round_trip = cycle[start:] + cycle[: start + 1]
        way: list[str] = []
        for source, reader in pairwise(round_trip):
            way += reads[reader][source]
        yield _fault([unit.name for unit in tags], list(dict.fromkeys(way)))


def _fault(tags: list[str], way: list[str]) -> Fault:
    text = (
        f"made a partition {tags[0]!r} that cannot be fused. The value of {way[0]} leaves it, "
        f"passes through {listed(way[1:-1] or way[1:])} and comes back"
    )
    if len(way) > 2:
        text += f" at {way[-1]}"
    if len(tags) > 1:
        text += f", with {listed([repr(tag) for tag in tags[1:]])} fused on the way"
    return Fault(frozenset(tags), tuple(way), text)


def _unit(node: Node) -> Unit:
    return Unit(node.name, is_tag=False) if node.tag is None else Unit(node.tag, is_tag=True)


def _find_cycles(unvisited: dict[Unit, list[Unit]]) -> Iterator[list[Unit]]:
    """Yields cycles, in which each unit is read by the next.

    It is one depth-first search, which uses up `unvisited`: each unit's sources that are still to
    be searched. After a cycle it goes on without that cycle's tags.
    """
    for start in unvisited:
        path = [start]
        depth = {start: 0}
        while path:
            sources = unvisited[path[-1]]
            if not sources:
                del depth[path.pop()]
                continue
            source = sources[-1]
            if not unvisited[source]:
                sources.pop()
            elif source not in depth:
                depth[source] = len(path)
                path.append(source)
            else:
                cycle = list(reversed(path[depth[source] :]))
                del path[depth[source] :]
                for unit in cycle:
                    del depth[unit]
                tags = [unit for unit in cycle if unit.is_tag]
                for unit in tags or cycle:
                    unvisited[unit].clear()
                yield cycle


PARTITION_CYCLE = Rule(
    name="partition-cycle",
    test=partition_cycle,
    manual="findings.md#partition-cycle",
    advice="Tag the nodes on the way too, or split the partition where the value leaves it.",
)
