"""What a method began as, which tells models of one class apart, and their weights too."""

from collections.abc import Hashable
from dataclasses import dataclass

from graphscope.analysis.diff.likeness import label
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.programs import part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Step


@dataclass(frozen=True, slots=True)
class Beginning:
    ops: Hashable
    """Each node with its literal arguments and its type."""
    weight_types: Hashable
    digests: tuple[str | None, ...]


def beginning_of(owner: Owner) -> Beginning:
    graphs = (_first_graph(owner.ancestry.timeline, stage) for stage in owner.stages)
    whole = next((graph for graph in graphs if graph is not None), owner.graph)
    nodes = [node for _, node in (part(whole, owner.method).graph or whole).walk()]
    constants = [node.constant for node in nodes if node.constant]
    return Beginning(
        ops=tuple((label(node), str(node.type)) for node in nodes),
        weight_types=tuple((constant.name, str(constant.type)) for constant in constants),
        digests=tuple(constant.digest for constant in constants),
    )


def _first_graph(timeline: Timeline, step: Step) -> Graph | None:
    """A compiled frame begins without a graph, and ends with one that its passes have edited."""
    if step.before is not None:
        return step.before
    for child in timeline.children(step.index)[:1]:
        return _first_graph(timeline, child) or step.after
    return step.after
