"""The rule `partition-cycle`: a tag whose nodes cannot be fused into one call."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from graphscope.analysis.blame.search import Fault, appearing, blame, scanning
from graphscope.analysis.blame.segments import by_method, segments
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph, Node, Severity


class Unit(NamedTuple):
    """What is one node after fusing: a whole partition, or a node outside any."""

    name: str
    is_tag: bool


def partition_cycle(timeline: Timeline) -> Iterator[Finding]:
    taggings = [step for step in timeline.steps if step.kind == "tagging" and not step.error]
    judged = [
        *(each for step in taggings for each in by_method(step.before, step.after, (step,))),
        *(each for each in segments(timeline) if not timeline.backend_of(each.steps[0].index)),
    ]
    test = appearing(timeline, scanning(_cycles, delegates=False))
    for each in blame(timeline, test, within=judged, whole=("tagging", "query")):
        step, fault = each.step, each.fault
        severity: Severity = "error" if step.kind == "tagging" else "warning"
        yield Finding(
            PARTITION_CYCLE.name,
            severity,
            step.index,
            fault.nodes,
            f"{who(timeline, step)} {fault.text}.",
        )


def _cycles(graph: Graph) -> Iterator[Fault]:
    # A tagged constant is copied for its other readers, so it closes no cycle.
    calls = [node for node in graph.nodes if node.operator]
    if all(node.delegation_tag is None for node in calls):
        return
    units = {node.name: _unit(node) for node in calls}
    # For each unit, those that it reads, with one edge of the graph that says so.
    reads: dict[Unit, dict[Unit, tuple[str, str]]] = {unit: {} for unit in units.values()}
    for node in calls:
        for name in node.operands:
            if name in units and units[name] != units[node.name]:
                reads[units[node.name]].setdefault(units[name], (name, node.name))
    for cycle in _find_cycles({unit: list(sources) for unit, sources in reads.items()}):
        if tags := [unit for unit in cycle if unit.is_tag]:
            start = cycle.index(tags[0])
            edges = pairwise(cycle[start:] + cycle[: start + 1])
            way = [name for first, second in edges for name in reads[second][first]]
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
    return Unit(node.name, False) if node.tag is None else Unit(node.tag, True)


def _find_cycles(unread: dict[Unit, list[Unit]]) -> Iterator[list[Unit]]:
    """One search that goes on after each cycle, without its tags. Each unit is read by the next."""
    for start in unread:
        path, depth = [start], {start: 0}
        while path:
            if not (sources := unread[path[-1]]):
                del depth[path.pop()]
            elif not unread[source := sources[-1]]:
                sources.pop()
            elif source not in depth:
                depth[source] = len(path)
                path.append(source)
            else:
                cycle = [path.pop() for _ in path[depth[source] :]]
                for unit in cycle:
                    del depth[unit]
                for unit in [unit for unit in cycle if unit.is_tag] or cycle:
                    unread[unit].clear()
                yield cycle


PARTITION_CYCLE = Rule(
    name="partition-cycle",
    test=partition_cycle,
    manual="findings.md#partition-cycle",
    advice="Tag the nodes on the way too, or split the partition where the value leaves it.",
)
