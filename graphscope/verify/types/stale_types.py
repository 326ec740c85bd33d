"""Infers the types of every graph of a recording, and blames the stale ones that last."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from graphscope.analysis.blame.search import Blame, Fault, appearing, blame, scanning
from graphscope.analysis.blame.segments import ENCLOSING, Segment, segments
from graphscope.analysis.timeline import Timeline
from graphscope.capture.snapshot.targets import live_graphs_of
from graphscope.capture.steps.instrument import Call, Live
from graphscope.capture.steps.programs import part
from graphscope.model import Check, Graph, Recording, Step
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

    def has_stale_types(self, graph: Graph) -> bool:
        return any(self._typer.stale.get(level) for _, level in graph.graphs())

    def finish(self, recording: Recording, interrupted: bool) -> list[Check]:
        typer, self._typer = self._typer, Typer()
        timeline = Timeline(recording)
        faults: dict[int, list[Fault]] = defaultdict(list)
        if typer.stale:
            for blamed in _blames(timeline, typer):
                faults[blamed.step.index].append(blamed.fault)
        checks = []
        for step in timeline.steps:
            outputs = typer.outputs.get(step.after, ())
            if outputs and (step.error or timeline.backend_of(step.index)):
                outputs = ()
            if step.index in faults:
                checks.append(replace(_stale_check(step, faults[step.index]), outputs=outputs))
            elif outputs:
                checks.append(Check(step.index, "types", "same", outputs=outputs))
        return checks

    def _infer(self, live: Live) -> None:
        graph, live_graphs = live.snapshot, live_graphs_of(live.target)
        for name, live_graph in live_graphs.items():
            own = graph.subgraphs[name or ""] if graph.methods else part(graph, live.branch)
            self._typer.learn(own, live_graph)
        self._typer.learn(graph, None)


def _stale_check(step: Step, faults: list[Fault]) -> Check:
    nodes = tuple(fault.nodes[0] for fault in faults)
    detail = "\n".join(f"{fault.nodes[0]} {fault.text}" for fault in faults)
    return Check(step.index, "types", "differs", detail, nodes)


def _blames(timeline: Timeline, typer: Typer) -> Iterator[Blame]:
    """A type has until the end of its backend, or of the next outermost stage, to be repaired."""
    scan = scanning(lambda graph: typer.stale.get(graph, ()))
    stages = [step for step in timeline.children(None) if step.kind in ENCLOSING]
    judged = (segment for segment in segments(timeline) if not _is_inner_stage(timeline, segment))

    def has(graph: Graph | None, fault: Fault) -> bool:
        return graph is not None and any(other.key == fault.key for other in scan(graph))

    def next_stage_repairs(blamed: Blame) -> bool:
        stage = next((stage for stage in stages if stage.index > blamed.step.index), None)
        if stage is None or stage.error:
            return False
        return has(stage.before, blamed.lasting) and not has(stage.after, blamed.lasting)

    for blamed in blame(timeline, appearing(timeline, scan), within=judged):
        # A note may be a backend's way to state a memory layout or folded quantization.
        if blamed.fault.severity == "note" and timeline.backend_of(blamed.step.index):
            continue
        is_enclosed = blamed.segment.steps[0].kind in ENCLOSING
        if is_enclosed or not next_stage_repairs(blamed):
            yield blamed


def _is_inner_stage(timeline: Timeline, segment: Segment) -> bool:
    first = segment.steps[0]
    if first.kind not in ("stage", "round"):
        return False
    return first.parent is not None and first.parent not in timeline.changing_io
