"""The quantized layers by their modules, those that cost the most, and the finished program."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from graphscope.analysis.facts.modules import innermost_module
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.operators import family
from graphscope.analysis.quant import quant_op
from graphscope.analysis.timeline import Timeline
from graphscope.model import Accuracy, Check, Layer

FAR_MORE_DB = 10
"""Ten times the error of all the others together."""
HARMLESS_DB = 30
HURT_DB = 20
"""Under it, the error is over a tenth of the signal."""


@dataclass(frozen=True, slots=True)
class NamedLayer:
    step: int
    module: str | None
    layer: Layer
    is_culprit: bool
    op: str = ""
    """Set if its module does not tell it from other layers."""

    @property
    def name(self) -> str:
        if not self.module:
            return self.layer.nodes[0]
        return f"{self.module} ({self.op})" if self.op else self.module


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
    nodes = [graph.by_name.get(layer.nodes[0]) if graph else None for layer in accuracy.layers]
    layers_in = Counter(module for node in nodes if node for module in node.module)
    rows = []
    for layer, node in zip(accuracy.layers, nodes, strict=True):
        module = innermost_module(node) if node else None
        op = family(node) if node and module and layers_in[module] > 1 else ""
        is_culprit = limit is not None and layer.alone is not None and layer.alone <= limit
        rows.append(NamedLayer(accuracy.step, module, layer, is_culprit, op))
    return rows


def costliest_first(rows: Iterable[NamedLayer]) -> list[NamedLayer]:
    """By what each costs the output. Those that were not tried follow, by their own SQNR."""

    def order(row: NamedLayer) -> tuple[bool, float]:
        layer = row.layer
        return (True, layer.own_sqnr) if layer.alone is None else (False, layer.alone)

    return sorted(rows, key=order)


def harmful_causes(rows: Iterable[NamedLayer]) -> list[NamedLayer]:
    """The layers whose values show a cause, if they alone harm the output or rank first."""
    harmful = []
    for rank, row in enumerate(costliest_first(rows), 1):
        harms = row.layer.alone is not None and row.layer.alone < HARMLESS_DB
        if row.layer.cause and (harms or rank == 1):
            harmful.append(row)
    return harmful


def tried_in_float(rows: Sequence[NamedLayer]) -> list[NamedLayer]:
    """The costliest layers, if the model was run with them in float. The last has the result."""
    ranked = costliest_first(rows)
    ends = [count for count, row in enumerate(ranked, 1) if row.layer.without is not None]
    with_culprits = [count for count in ends if ranked[count - 1].is_culprit]
    return ranked[: max(with_culprits or ends, default=0)]


def stands_out(alone: float, without: float) -> bool:
    """Both are SQNRs of the output: with only one layer quantized, and with only the others."""
    return alone < min(HARMLESS_DB, without - FAR_MORE_DB)


def _mildest_that_stands_out(accuracy: Accuracy) -> float | None:
    """The output's SQNR with that layer alone quantized. None if no layer stands out."""
    ratios = []
    for layer in accuracy.layers:
        if layer.alone is None or layer.without is None:
            continue
        # What a layer costs on the worst batches must show on all of them too.
        on_all = accuracy.sqnr if accuracy.ranked_on and accuracy.sqnr is not None else layer.alone
        if stands_out(max(layer.alone, on_all), layer.without):
            ratios.append(layer.alone)
    return max(ratios, default=None)
