"""Gives a user's or a package's own test of a graph the blame that the built-in rules have."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step, inherited, nodes_of
from graphscope.analysis.blame.segments import segments
from graphscope.analysis.lineage import ids_of
from graphscope.analysis.rules.rule import UNTRIED
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph, Severity, Step


@dataclass(frozen=True, slots=True)
class OwnRule:
    name: str
    breaking: Callable[[Graph], Iterable[str]]
    """Gives the paths of the nodes of one method that break the rule."""
    severity: Severity = "error"
    message: str = ""
    """It follows the sentence that names the step and the nodes."""
    advice: str | None = None
    package: str = ""
    """Empty unless an installed package registered it."""

    @property
    def full_name(self) -> str:
        """As a summary lists it."""
        return f"{self.package}:{self.name}"


def own_findings(timeline: Timeline, rule: OwnRule) -> Iterator[Finding]:
    @cache
    def scan(graph: Graph) -> list[Fault]:
        if graph.methods:
            return [fault for method in graph.subgraphs.values() for fault in scan(method)]
        paths = rule.breaking(graph)
        return [Fault(rule.name, (path,), ids=ids_of(graph, (path,))) for path in paths]

    def finding(step: Step, deed: str, nodes: tuple[str, ...]) -> Finding:
        message = f"{who(timeline, step)} {deed} {rule.name}, at {listed(nodes)}. {rule.message}"
        advice = None
        if rule.advice and rule.severity != "note":
            advice = f"{rule.advice} {UNTRIED}"
        return Finding(
            rule.name, rule.severity, step.index, nodes, message.strip(), (), advice, own_rule=True
        )

    for step, faults in inherited(timeline, scan, each_lowering=True):
        made = "was given" if step.before else "made"
        yield finding(step, f"{made} a graph that breaks", nodes_of(faults))
    judged = segments(timeline, across_io=True)
    for group in by_step(blame(timeline, appearing(timeline, scan), within=judged)):
        yield finding(group.step, "broke", group.nodes)
