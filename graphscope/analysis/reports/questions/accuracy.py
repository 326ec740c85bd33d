"""The card that says which layer loses accuracy."""

import math
from collections.abc import Sequence

from graphscope.analysis.facts.accuracy import NamedLayer
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card, Chart, Mark, Row, Tick
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import decibels, layer_ratios

_WORST_SHOWN = 3
_TICK_DB, _MOST_DB = 20, 80
_BAR_WIDTH = 0.7
"""As a share of the room that a layer has."""
_NOT_QUANTIZED = (
    "Its last graph has no quantize or dequantize op. To measure a quantization, record with "
    "verify=True around convert_pt2e, or around quantize_ and the export after it."
)


def accuracy_card(facts: MethodFacts) -> Card:
    layers = facts.layers
    if seems_float(facts):
        return Card("accuracy", "", _NOT_QUANTIZED)
    sqnr, why_not = facts.figures.sqnr, facts.accuracy.why_not if facts.accuracy else ""
    if not layers:
        if sqnr is None:
            return unanswered("accuracy", why_not)
        note = f"Its layers were not measured: {why_not}." if why_not else ""
        return Card("accuracy", decibels(sqnr), _caption(facts), note=note)
    if sqnr is None:
        headline = decibels(layers[-1].layer.sqnr)
        caption = "SQNR of the last quantized layer; that of the output is unknown"
    else:
        headline, caption = decibels(sqnr), _caption(facts)
    worst = sorted(layers, key=lambda row: (not row.is_culprit, row.layer.own_sqnr))
    rows = tuple(_row(layer) for layer in worst)
    note = "In the chart, a bar is one layer alone, and the line is accumulated."
    if facts.finished_accuracy and facts.accuracy and facts.accuracy.sqnr is not None:
        graph_sqnr = decibels(facts.accuracy.sqnr)
        note = f"The layers are those of the quantized graph, which has {graph_sqnr}. {note}"
    chart = _chart(layers)
    return Card("accuracy", headline, caption, rows, chart, note, _WORST_SHOWN, "accuracy")


def _caption(facts: MethodFacts) -> str:
    measured = facts.finished_accuracy or facts.accuracy
    assert measured is not None
    caption = f"SQNR at the output of {_subject(facts)}"
    return f"{caption}, on {measured.inputs}" if measured.inputs else caption


def _subject(facts: MethodFacts) -> str:
    if facts.finished_accuracy is None:
        return "the quantized graph"
    if facts.finished_accuracy.in_pytorch:
        return "the last graph that runs in PyTorch"
    return "the finished program"


def seems_float(facts: MethodFacts) -> bool:
    """Whether it is known to have no quantized op. A file may hide some in its delegates."""
    if facts.accuracy is not None or facts.figures.ops_delegated is None:
        return False
    return not facts.owner.result.kind.is_quantized


def _link(row: NamedLayer, text: str) -> Cell:
    return Cell(text, row.step, row.layer.nodes[0])


def _row(row: NamedLayer) -> Row:
    words = f"{layer_ratios(row.layer)}. {row.layer.cause or ''}".strip()
    return Row((_link(row, row.name), Cell(words)), hot=row.is_culprit)


def _chart(layers: Sequence[NamedLayer]) -> Chart:
    best = max(row.layer.own_sqnr for row in layers)
    top = _TICK_DB * math.ceil(min(max(best, _TICK_DB), _MOST_DB) / _TICK_DB)

    def height(ratio: float) -> float:
        return min(max(ratio / top, 0.01), 1)

    width = _BAR_WIDTH / len(layers)
    bars, line = [], []
    for position, row in enumerate(layers):
        middle = (position + 0.5) / len(layers)
        about = _link(row, f"{row.name}: {layer_ratios(row.layer)}")
        own = height(row.layer.own_sqnr)
        bars.append(Mark(middle - width / 2, 0, width, own, row.is_culprit, about))
        line.append((middle, height(row.layer.sqnr)))
    return Chart(
        "The SQNR of each layer",
        tuple(bars),
        across=(Tick(0, "first layer"), Tick(1, "last layer")),
        up=tuple(Tick(ratio / top, f"{ratio} dB") for ratio in range(0, top + 1, _TICK_DB)),
        line=tuple(line),
    )
