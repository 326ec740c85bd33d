"""The rule `quant-loss`: quantizing one layer costs the output far more than the others do."""

from collections.abc import Iterator

from graphscope.analysis.facts.accuracy import NamedLayer, layers
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def quant_loss(timeline: Timeline) -> Iterator[Finding]:
    culprits = [row for row in layers(timeline) if row.is_culprit]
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


QUANT_LOSS = Rule(
    name="quant-loss",
    test=quant_loss,
    needs=("verify",),
    manual="findings.md#quant-loss",
    advice="Calibrate on inputs like the real ones, or leave this layer in float.",
    can_cause_exception=False,
    shrinkable=False,
)
