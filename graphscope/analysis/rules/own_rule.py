"""Gives a user's own test of a graph the blame that the built-in rules have."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step, inherited, nodes_of
from graphscope.analysis.blame.segments import segments
from graphscope.analysis.lineage import ids_of
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph


def own_rule(
    timeline: Timeline, name: str, breaking: Callable[[Graph], Iterable[str]]
) -> Iterator[Finding]:
    """`breaking` gives the paths of the nodes of one method that break the rule."""

    @cache
    def scan(graph: Graph) -> list[Fault]:
        if graph.methods:
            return [fault for method in graph.subgraphs.values() for fault in scan(method)]
        return [Fault(name, (path,), ids=ids_of(graph, (path,))) for path in breaking(graph)]

    for step, faults in inherited(timeline, scan):
        nodes = nodes_of(faults)
        made = "was given a graph" if step.before else "made a graph"
        message = f"{who(timeline, step)} {made} that breaks {name}, at {listed(nodes)}."
        yield Finding(name, "error", step.index, nodes, message)
    judged = segments(timeline, across_io=True)
    for group in by_step(blame(timeline, appearing(timeline, scan), within=judged)):
        message = f"{who(timeline, group.step)} broke {name}, at {listed(group.nodes)}."
        yield Finding(name, "error", group.step.index, group.nodes, message)
