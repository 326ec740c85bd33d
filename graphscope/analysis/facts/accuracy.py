"""The quantized layers by their modules, and which of them cost far more than the others."""

from dataclasses import dataclass

from graphscope.analysis.timeline import Timeline
from graphscope.model import Layer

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


def layers(timeline: Timeline) -> tuple[NamedLayer, ...]:
    rows = []
    for accuracy in timeline.recording.accuracies:
        graph = timeline.steps[accuracy.step].after
        worst = (each.alone for each in accuracy.layers if _stands_out(each))
        limit = max(filter(None, worst), default=None)
        for layer in accuracy.layers:
            node = graph.by_name.get(layer.nodes[0]) if graph else None
            module = node.module[-1] if node and node.module else None
            is_culprit = limit is not None and layer.alone is not None and layer.alone <= limit
            rows.append(NamedLayer(accuracy.step, module, layer, is_culprit))
    return tuple(rows)


def _stands_out(layer: Layer) -> bool:
    if layer.alone is None or layer.without is None:
        return False
    return layer.alone < min(_HARMLESS_DB, layer.without - _FAR_MORE_DB)
