"""The quantized layers by their modules, those that cost the most, and the finished program."""

from dataclasses import dataclass

from graphscope.analysis.facts.modules import innermost_module
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Timeline
from graphscope.model import Accuracy, Check, Layer

_FAR_MORE_DB = 10
"""Ten times the error of all the others together."""
_HARMLESS_DB = 30


@dataclass(frozen=True, slots=True)
class NamedLayer:
    step: int
    module: str | None
    layer: Layer
    is_culprit: bool

    @property
    def name(self) -> str:
        return self.module or self.layer.nodes[0]


def last_accuracy(timeline: Timeline, owner: Owner) -> Accuracy | None:
    """That of the last quantization that a method went through."""
    for accuracy in reversed(timeline.recording.accuracies):
        if timeline.steps[accuracy.step] in owner.ancestry:
            return accuracy
    return None


def finished_accuracy(timeline: Timeline, owner: Owner) -> Check | None:
    """The check that set a quantized method of a finished program against the float model."""
    has_quant_ops = any(quant_op(node) for _, node in owner.graph.walk())
    if not has_quant_ops and last_accuracy(timeline, owner) is None:
        return None
    for check in timeline.recording.checks:
        is_own = check.step == owner.result.step.index and check.method in (None, owner.method)
        if is_own and check.kind == "final" and check.sqnr is not None:
            return check
    return None


def layers(timeline: Timeline) -> list[NamedLayer]:
    """Those of every graph that was measured."""
    rows = []
    for accuracy in timeline.recording.accuracies:
        rows += layers_of(timeline, accuracy)
    return rows


def layers_of(timeline: Timeline, accuracy: Accuracy) -> list[NamedLayer]:
    """A culprit is a layer that stands out, or that is as bad as one which does."""
    graph = timeline.steps[accuracy.step].after
    limit = _mildest_that_stands_out(accuracy)
    rows = []
    for layer in accuracy.layers:
        node = graph.by_name.get(layer.nodes[0]) if graph else None
        module = innermost_module(node) if node else None
        is_culprit = limit is not None and layer.alone is not None and layer.alone <= limit
        rows.append(NamedLayer(accuracy.step, module, layer, is_culprit))
    return rows


def _mildest_that_stands_out(accuracy: Accuracy) -> float | None:
    """The output's SQNR with that layer alone quantized. None if no layer stands out."""
    ratios = []
    for layer in accuracy.layers:
        if layer.alone is None or layer.without is None:
            continue
        if layer.alone < min(_HARMLESS_DB, layer.without - _FAR_MORE_DB):
            ratios.append(layer.alone)
    return max(ratios, default=None)
