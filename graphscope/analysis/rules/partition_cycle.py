"""The rule `partition-cycle`: a tag whose nodes cannot be fused into one call."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from graphscope.analysis.blame.search import Fault, appearing, blame, scanning
from graphscope.analysis.blame.segments import backend_of, by_method, segments
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph, Node, Severity

RULE = "partition-cycle"


class Unit(NamedTuple):
    """What is one node after fusing: a whole partition, or a node outside any."""

    name: str
    is_tag: bool


def partition_cycle(timeline: Timeline) -> Iterator[Finding]:
    taggings = [step for step in timeline.steps if step.kind == "tagging" and not step.error]
    judged = [
        *(each for step in taggings for each in by_method(step.before, step.after, (step,))),
        *(each for each in segments(timeline) if not backend_of(timeline, each.steps[0])),
    ]
    test = appearing(timeline, scanning(_cycles, delegates=False))
    for each in blame(timeline, test, within=judged, whole=("tagging", "query")):
        step, fault = each.step, each.fault
        severity: Severity = "error" if step.kind == "tagging" else "warning"
        yield Finding(
            RULE, severity, step.index, fault.nodes, f"{who(timeline, step)} {fault.text}."
        )


def _cycles(graph: Graph) -> Iterator[Fault]:
    # A tagged constant is copied for its other readers, so it closes no cycle.
    calls = [node for node in graph.nodes if node.operator]
    if all(node.tag is None for node in calls):
        return
    units = {node.name: _unit(node) for node in calls}
    # For each unit, those that it reads, with one edge of the graph that says so.
    reads: dict[Unit, dict[Unit, tuple[str, str]]] = {unit: {} for unit in units.values()}
    for node in calls:
        for name in node.operands:
            if name in units and units[name] != units[node.name]:
                reads[units[node.name]].setdefault(units[name], (name, node.name))
    while cycle := _find_cycle(reads):
        tags = [unit for unit in cycle[:-1] if unit.is_tag]
        if not tags:
            return
        start = cycle.index(tags[0])
        cycle = cycle[start:-1] + cycle[: start + 1]
        way = [name for first, second in pairwise(cycle) for name in reads[second][first]]
        yield _fault([unit.name for unit in tags], list(dict.fromkeys(way)))
        for tag in tags:
            reads[tag] = {}


def _fault(tags: list[str], way: list[str]) -> Fault:
    text = (
        f"made a partition {tags[0]!r} that cannot be fused: the value of {way[0]} leaves it, "
        f"passes through {listed(way[1:-1] or way[1:])} and comes back"
    )
    if len(way) > 2:
        text += f" at {way[-1]}"
    if len(tags) > 1:
        text += f", with {listed([repr(tag) for tag in tags[1:]])} fused on the way"
    return Fault(frozenset(tags), tuple(way), text)


def _unit(node: Node) -> Unit:
    return Unit(node.name, False) if node.tag is None else Unit(node.tag, True)


def _find_cycle(reads: dict[Unit, dict[Unit, tuple[str, str]]]) -> list[Unit]:
    """Each unit is read by the next, and the last is the first again."""
    try:
        TopologicalSorter(reads).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
