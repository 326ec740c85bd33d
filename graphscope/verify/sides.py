"""Takes what a step was given, or what it left, apart into its methods."""

from dataclasses import dataclass

from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.instrument import Live
from graphscope.model import Graph


@dataclass(frozen=True, slots=True)
class Side:
    """One method before or after a step."""

    name: str | None
    snapshot: Graph
    live: LiveGraph | None
    """None if the live graph has been edited since the snapshot."""


def sides_of(live: Live) -> list[Side]:
    live_graphs = live_graphs_of(live.target)
    if live.snapshot.methods:
        methods = live.snapshot.subgraphs.items()
        return [Side(name, graph, live_graphs.get(name)) for name, graph in methods]
    if len(live_graphs) != 1:
        return [Side(None, live.snapshot, None)]
    ((name, live_graph),) = live_graphs.items()
    return [Side(name, live.snapshot, live_graph)]
