"""The rule `quant-loss`: quantizing one layer costs far too much, or the model is ruined."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from graphscope.analysis.facts.accuracy import (
    NamedLayer,
    costliest_first,
    finished_accuracy,
    harmful_causes,
    last_accuracy,
    layers_of,
    tried_in_float,
)
from graphscope.analysis.facts.results import owners
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, decibels, layer_ratios, listed, ranked_on
from graphscope.model import Accuracy, Finding

_RUINED_DB = 10
"""Under it, the error is over 30% of the signal."""
_ADVICE_IF_RUINED = (
    "Calibrate on inputs like the real ones, quantize activations dynamically or with more bits, "
    "or let gs.improve search for layers to leave in float. "
    "graphscope has not tried this on your model."
)
_ADVICE_FOR_CAUSES = (
    "Against an outlier, let gs.improve search for layers to leave in float, or use more bits. "
    "Against clipping or a wasted range, calibrate on inputs like the real ones. "
    "graphscope has not tried this on your model."
)
_MOST_CAUSES = 3


def quant_loss(timeline: Timeline) -> Iterator[Finding]:
    explained = set()
    for accuracy in timeline.recording.accuracies:
        rows = layers_of(timeline, accuracy)
        if culprits := [row for row in rows if row.is_culprit]:
            explained.add(accuracy.step)
            yield from _culprits(accuracy, culprits)
        elif _is_ruined(accuracy.sqnr):
            explained.add(accuracy.step)
            yield _ruined_graph(accuracy, rows)
    yield from _ruined_programs(timeline, explained)


def _culprits(accuracy: Accuracy, culprits: list[NamedLayer]) -> Iterator[Finding]:
    """One finding for each group, in the name of its first layer."""
    healthy = max(row.layer.without for row in culprits if row.layer.without is not None)
    groups: dict[object, list[NamedLayer]] = defaultdict(list)
    for row in culprits:
        groups[row.layer.nodes if row.layer.group is None else row.layer.group].append(row)
    for first, *others in groups.values():
        alone = first.layer.alone
        assert alone is not None, "a culprit was measured alone"
        sentences = [f"Quantizing {first.name} costs {healthy - alone:.0f} dB."]
        if further := _further_causes([first, *others]):
            with_cause = [row for row in (first, *further) if row.layer.cause]
            sentences.append(_causes(with_cause[:_MOST_CAUSES]))
        elif first.layer.cause:
            sentences.append(first.layer.cause)
        sentences.append(
            "With it alone quantized, the model's output has an SQNR of "
            f"{alone:.1f} dB{ranked_on(accuracy)}."
        )
        sentences.append(f"With only the healthy layers quantized, it has {healthy:.1f} dB.")
        _, *names = dict.fromkeys(row.name for row in (first, *others))
        if names:
            sentences.append(f"The same values are rounded for {listed(names)}, at a like cost.")
        nodes = tuple(node for row in (first, *others) for node in row.layer.nodes)
        yield Finding(QUANT_LOSS.name, "warning", first.step, nodes, " ".join(sentences))


def _further_causes(group: list[NamedLayer]) -> list[NamedLayer]:
    """A cause that follows a layer without one is new, and no outlier that is handed on."""
    return [row for before, row in pairwise(group) if row.layer.cause and not before.layer.cause]


def _is_ruined(sqnr: float | None) -> bool:
    return sqnr is not None and sqnr < _RUINED_DB


def _ruined_graph(accuracy: Accuracy, rows: list[NamedLayer]) -> Finding:
    assert accuracy.sqnr is not None
    sentences = [
        f"Quantizing ruins the model: its output has {_measured(accuracy.sqnr, accuracy.inputs)}.",
    ]
    causes = harmful_causes(rows)
    named = causes[:_MOST_CAUSES]
    if named:
        sentences.append(_causes(named))
    if more := len(causes) - len(named):
        sentences.append(f"trace.accuracy has the cause for {counted(more, 'more layer')}.")
    if rows:
        worst = costliest_first(rows)[0]
        named = [*named, worst]
        sentences.append(f"The worst layer is {worst.name}, with {layer_ratios(worst.layer)}.")
        if len(rows) > 1:
            sentences.append("No single layer was found to answer for the loss.")
    spared = tried_in_float(rows)
    if len(spared) > 1:
        without = spared[-1].layer.without
        assert without is not None
        sentences.append(f"With the {len(spared)} costliest in float, it has {decibels(without)}.")
    return Finding(
        QUANT_LOSS.name,
        "warning",
        accuracy.step,
        tuple(dict.fromkeys(node for row in named for node in row.layer.nodes)),
        " ".join(sentences),
        advice=_ADVICE_FOR_CAUSES if causes else _ADVICE_IF_RUINED,
    )


def _causes(rows: list[NamedLayer]) -> str:
    """As one sentence, since an overview shows only the first two."""
    clauses = []
    for row in rows:
        cause = str(row.layer.cause).removesuffix(".")
        clauses.append(f"{row.name}, {cause[0].lower()}{cause[1:]}")
    return f"In {'; in '.join(clauses)}."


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
    advice="Calibrate on inputs like the real ones, or leave the named layers in float.",
    can_cause_exception=False,
    shrinkable=False,
)
