"""Infers the types of every graph of a recording, and blames the stale ones that last."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from graphscope.analysis.blame.search import Blame, Fault, appearing, blame, scanning
from graphscope.analysis.blame.segments import ENCLOSING, segments
from graphscope.analysis.timeline import Timeline
from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.instrument import Call, Live
from graphscope.capture.steps.programs import part
from graphscope.model import Check, Graph, Recording
from graphscope.model.traits import TRACES
from graphscope.verify.types.graph_types import Typer


class TypeInstrument:
    def __init__(self) -> None:
        self._typer = Typer()

    def opened(self, call: Call, before: Live | None) -> None:
        if before is not None:
            self._infer(before)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        if after is not None and not raised:
            if TRACES in call.traits:
                self._typer.trust(after.snapshot)
            self._infer(after)

    def finish(self, recording: Recording, interrupted: bool) -> tuple[Check, ...]:
        typer, self._typer, timeline = self._typer, Typer(), Timeline(recording)
        faults: dict[int, list[Fault]] = defaultdict(list)
        for each in _blames(timeline, typer) if typer.stale else ():
            faults[each.step.index].append(each.fault)
        checks = []
        for step in timeline.steps:
            found = faults.get(step.index, ())
            outputs = typer.outputs.get(step.after, ())
            outputs = (
                () if not outputs or step.error or timeline.backend_of(step.index) else outputs
            )
            if found or outputs:
                detail = "\n".join(f"{fault.nodes[0]} {fault.text}" for fault in found)
                nodes = tuple(fault.nodes[0] for fault in found)
                outcome: Any = "differs" if found else "same"
                checks.append(Check(step.index, "types", outcome, detail, nodes, outputs=outputs))
        return tuple(checks)

    def _infer(self, live: Live) -> None:
        graph, live_graphs = live.snapshot, live_graphs_of(live.target)
        for name, live_graph in live_graphs.items():
            own = graph.subgraphs[name or ""] if graph.methods else part(graph, live.branch)
            self._typer.learn(own, live_graph)
        self._typer.learn(graph, None)


def _blames(timeline: Timeline, typer: Typer) -> Iterator[Blame]:
    """A type has until the end of its backend, or of the next outermost stage, to be repaired."""
    scan = scanning(lambda graph: typer.stale.get(graph, ()))
    stages = [step for step in timeline.children(None) if step.kind in ENCLOSING]
    judged = (
        segment
        for segment in segments(timeline)
        if segment.steps[0].kind not in ("stage", "round")
        or segment.steps[0].parent in (None, *timeline.changing_io)
    )

    def has(graph: Graph | None, fault: Fault) -> bool:
        return graph is not None and any(each.key == fault.key for each in scan(graph))

    for each in blame(timeline, appearing(timeline, scan), within=judged):
        # A note may be a backend's way to state a memory layout or folded quantization.
        if each.fault.severity == "note" and timeline.backend_of(each.step.index):
            continue
        loose = each.segment.steps[0].kind not in ENCLOSING
        stage = next((s for s in stages if loose and s.index > each.step.index), None)
        if (
            not stage
            or stage.error
            or has(stage.after, each.lasting) >= has(stage.before, each.lasting)
        ):
            yield each
