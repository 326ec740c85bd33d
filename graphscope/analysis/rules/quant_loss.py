"""The rule `quant-loss`: quantizing one layer costs the output far more than the others do."""

from collections.abc import Iterator

from graphscope.analysis.facts.accuracy import layers
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding


def quant_loss(timeline: Timeline) -> Iterator[Finding]:
    culprits = [row for row in layers(timeline) if row.is_culprit]
    for row in culprits:
        layer = row.layer
        others = max(each.layer.without or 0 for each in culprits if each.step == row.step)
        message = (
            f"Quantizing {row.name} costs {others - (layer.alone or 0):.0f} dB. "
            f"{f'{layer.cause} ' if layer.cause else ''}"
            f"With it alone quantized, the model's output has an SQNR of {layer.alone:.1f} dB. "
            f"With only the healthy layers quantized, it has {others:.1f} dB."
        )
        yield Finding(QUANT_LOSS.name, "warning", row.step, layer.nodes, message)


QUANT_LOSS = Rule(
    name="quant-loss",
    test=quant_loss,
    needs=("verify",),
    manual="findings.md#quant-loss",
    advice="Calibrate on inputs like the real ones, or leave this layer in float.",
    can_cause_exception=False,
)
