"""The rule `quant-loss`: quantizing one layer costs far too much, or the model is ruined."""

from collections.abc import Iterator

from graphscope.analysis.facts.accuracy import (
    NamedLayer,
    finished_accuracy,
    last_accuracy,
    layers,
    layers_of,
)
from graphscope.analysis.facts.results import owners
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import decibels, layer_ratios
from graphscope.model import Accuracy, Finding

_RUINED_DB = 10
"""Under it, the error is over 30% of the signal."""
_ADVICE_IF_RUINED = (
    "Calibrate on inputs like the real ones, quantize activations dynamically or with more bits, "
    "or leave some layers in float. graphscope has not tried this on your model."
)


def quant_loss(timeline: Timeline) -> Iterator[Finding]:
    culprits = [row for row in layers(timeline) if row.is_culprit]
    yield from _culprits(culprits)
    explained = {row.step for row in culprits}
    for accuracy in timeline.recording.accuracies:
        if accuracy.step not in explained and _is_ruined(accuracy.sqnr):
            explained.add(accuracy.step)
            yield _ruined_graph(timeline, accuracy)
    yield from _ruined_programs(timeline, explained)


def _culprits(culprits: list[NamedLayer]) -> Iterator[Finding]:
    for row in culprits:
        layer = row.layer
        assert layer.alone is not None, "a culprit was measured alone"
        healthy = _sqnr_without(culprits, row.step)
        sentences = [f"Quantizing {row.name} costs {healthy - layer.alone:.0f} dB."]
        if layer.cause:
            sentences.append(layer.cause)
        sentences += [
            f"With it alone quantized, the model's output has an SQNR of {layer.alone:.1f} dB.",
            f"With only the healthy layers quantized, it has {healthy:.1f} dB.",
        ]
        yield Finding(QUANT_LOSS.name, "warning", row.step, layer.nodes, " ".join(sentences))


def _sqnr_without(culprits: list[NamedLayer], step: int) -> float:
    """The SQNR of the model's output with all of that step's culprits left in float."""
    ratios = [row.layer.without for row in culprits if row.step == step]
    return max(ratio for ratio in ratios if ratio is not None)


def _is_ruined(sqnr: float | None) -> bool:
    return sqnr is not None and sqnr < _RUINED_DB


def _ruined_graph(timeline: Timeline, accuracy: Accuracy) -> Finding:
    assert accuracy.sqnr is not None
    sentences = [
        f"Quantizing ruins the model: its output has {_measured(accuracy.sqnr, accuracy.inputs)}.",
    ]
    nodes: tuple[str, ...] = ()
    if rows := layers_of(timeline, accuracy):
        worst = min(rows, key=lambda row: row.layer.own_sqnr)
        nodes = worst.layer.nodes
        sentences.append(f"The worst layer is {worst.name}, with {layer_ratios(worst.layer)}.")
        if worst.layer.cause:
            sentences.append(worst.layer.cause)
        if len(rows) > 1:
            sentences.append("No single layer was found to answer for the loss.")
    return Finding(
        QUANT_LOSS.name,
        "warning",
        accuracy.step,
        nodes,
        " ".join(sentences),
        advice=_ADVICE_IF_RUINED,
    )


def _ruined_programs(timeline: Timeline, explained: set[int]) -> Iterator[Finding]:
    """Finished programs that are ruined, where no finding on their quantization says so."""
    if not any(check.kind == "final" for check in timeline.recording.checks):
        return
    for owner in owners(timeline):
        check, accuracy = finished_accuracy(timeline, owner), last_accuracy(timeline, owner)
        if check is None or check.outcome != "quantized" or not _is_ruined(check.sqnr):
            continue
        if accuracy is not None and accuracy.step in explained:
            continue
        assert check.sqnr is not None
        place = "its last graph that runs" if check.in_pytorch else "the finished program"
        message = (
            f"The quantized method {owner.method} is ruined: in {place}, its output "
            f"has {_measured(check.sqnr, check.inputs)}."
        )
        if accuracy is not None and accuracy.sqnr is not None:
            message += f" The quantized graph has {decibels(accuracy.sqnr)}."
        yield Finding(QUANT_LOSS.name, "warning", check.step, (), message, advice=_ADVICE_IF_RUINED)


def _measured(sqnr: float, inputs: str) -> str:
    text = f"an SQNR of {decibels(sqnr)} against the float model"
    return f"{text}, on {inputs}" if inputs else text


QUANT_LOSS = Rule(
    name="quant-loss",
    test=quant_loss,
    needs=("verify",),
    manual="findings.md#quant-loss",
    advice="Calibrate on inputs like the real ones, or leave this layer in float.",
    can_cause_exception=False,
    shrinkable=False,
)
