"""The card that says which layer loses accuracy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphscope.analysis.facts.accuracy import (
    HURT_DB,
    NamedLayer,
    costliest_first,
    harmful_causes,
    tried_in_float,
)
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card, Chart, Mark, Row, Tick
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import decibels, layer_ratios, ranked_on

_LEAST_SHOWN = 3
_MOST_SHOWN_FOR_CAUSES = 8
_HELPS_DB = 6
_TICK_DB, _MOST_DB = 20, 80
_BAR_WIDTH = 0.7
"""As a share of the room that a layer has."""
_HINT = "gs.improve(program, lower, data, target=...) can search for layers to leave in float."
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
    rows = tuple(_row(layer) for layer in costliest_first(layers))
    is_hurt = any(row.is_culprit for row in layers) or (sqnr is not None and sqnr < HURT_DB)
    note = " ".join(_notes(facts))
    card = Card("accuracy", headline, caption, rows, _chart(layers), note, _LEAST_SHOWN, "accuracy")
    if not is_hurt:
        return card
    shown = max(_count_that_helps(facts), _count_to_last_cause(layers), _LEAST_SHOWN)
    return replace(card, shown=shown, hint=_HINT)


def _count_that_helps(facts: MethodFacts) -> int:
    """How many of the first rows were seen to help when they are all left in float."""
    spared = tried_in_float(facts.layers)
    before = facts.accuracy.sqnr if facts.accuracy else None
    after = spared[-1].layer.without if spared else None
    if before is None or after is None or after < before + _HELPS_DB:
        return 0
    return len(spared)


def _count_to_last_cause(layers: Sequence[NamedLayer]) -> int:
    """How many of the first rows it takes to show the causes that harm the output."""
    causes = harmful_causes(layers)
    first = costliest_first(layers)[:_MOST_SHOWN_FOR_CAUSES]
    return max((count for count, row in enumerate(first, 1) if row in causes), default=0)


def _notes(facts: MethodFacts) -> Iterator[str]:
    accuracy = facts.accuracy
    assert accuracy is not None, "it has layers"
    if facts.finished_accuracy and accuracy.sqnr is not None:
        yield f"The layers are those of the quantized graph, which has {decibels(accuracy.sqnr)}."
    if tried := sum(row.layer.alone is not None for row in facts.layers):
        yield (
            "Rows are ranked by the SQNR at the output with only that layer quantized, "
            f"as measured for {tried:,} of {len(facts.layers):,}{ranked_on(accuracy)}."
        )
    if spared := tried_in_float(facts.layers):
        without = spared[-1].layer.without
        assert without is not None
        first = "first" if len(spared) == 1 else f"first {len(spared)}"
        yield f"With the {first} in float, the graph has {decibels(without)}."
    yield "In the chart, a bar is one layer alone, and the line is accumulated."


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
