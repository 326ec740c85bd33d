"""Reads each figure that is held to a limit, or says how it could have been measured."""

from dataclasses import dataclass, replace

from graphscope.analysis.facts.delegation import keeps_no_passes
from graphscope.analysis.facts.modules import called_delegate
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.quant import quant_op
from graphscope.analysis.wording import listed
from graphscope.model import Check
from graphscope.plugins.registry import backends_in

_EXACT_DB = 150.0
"""What the accuracy card gives for no error at all."""
_EXAMPLE = "the example"


@dataclass(frozen=True, slots=True)
class Reading:
    value: float | None
    remark: str = ""
    """A sentence on what the value leaves out. Without a value, on why there is none."""
    not_counted: str | None = None
    """What it leaves out, in a word."""
    is_partial: bool = False
    """A part of it is missing, so it can show a fault, but not that all is well."""
    is_out_of_reach: bool = False
    """No file of this kind holds the figure, so nothing was left undone."""
    inputs: str = ""
    """What it was measured on."""
    lacks_inputs: bool = False
    """Some of the user's inputs were not run. It can be compared, but cannot meet a budget."""
    is_of_float: bool = False
    """It is the SQNR of a program that is not quantized, which need not be measured again."""


def read_bytes(facts: MethodFacts) -> Reading:
    if facts.owner.result.pte is None:
        return _without_pte(facts)
    if facts.figures.bytes is None:
        why = "A .ptd with some of its weights is missing: put it beside the .pte."
        return Reading(facts.shared.counted_bytes, why, not_counted=".ptd", is_partial=True)
    return Reading(facts.figures.bytes)


def read_ram(facts: MethodFacts) -> Reading:
    """A microcontroller's delegate takes its scratch from the very RAM that a budget is for.

    Others, such as XNNPACK's, allocate their own as they load, and no file states how much.
    """
    if facts.ram_bytes is None:
        return _without_pte(facts)
    silent = _silent_backends(facts)
    if not silent:
        return Reading(facts.ram_bytes)
    known = backends_in(facts.owner.ancestry.timeline.recording)
    embedded = {name for backend in known if backend.counts_ticks for name in backend.ids}
    if embedded.intersection(silent):
        why = f"The scratch of {listed(silent)} is unknown, and a microcontroller must hold it"
        return Reading(None, f"{why}: lower the model again, and check that .pte or trace.")
    remark = f"RAM does not count the scratch of {listed(silent)}, which the file does not state."
    return Reading(facts.ram_bytes, remark, not_counted="scratch")


def read_delegates(facts: MethodFacts) -> Reading:
    return _counted(facts, facts.figures.delegates)


def read_ops_outside(facts: MethodFacts) -> Reading:
    if facts.figures.delegates is not None and facts.figures.ops_outside is None:
        return Reading(None, "A file without passes does not tell them.", is_out_of_reach=True)
    return _counted(facts, facts.figures.ops_outside)


def read_sqnr(facts: MethodFacts) -> Reading:
    reading = _measured_sqnr(facts)
    checks = facts.owner.ancestry.timeline.recording.checks
    unused = next((check for check in checks if check.cause == "unused"), None)
    if reading.value is None or unused is None:
        return reading
    remark = (
        f"The SQNR leaves out some of your inputs ({unused.description}). "
        "For a budget, record with only those that were run."
    )
    return replace(reading, remark=f"{reading.remark} {remark}".strip(), lacks_inputs=True)


def _measured_sqnr(facts: MethodFacts) -> Reading:
    """The accuracy card's figure. For a float program, what `verify` measured at its end."""
    if measured := facts.finished_accuracy:
        return Reading(measured.sqnr, _stand_in(measured), inputs=measured.inputs)
    if facts.accuracy and facts.accuracy.sqnr is not None:
        remark = "The SQNR is that of the quantized graph, since the finished program was not run."
        return Reading(facts.accuracy.sqnr, remark, inputs=facts.accuracy.inputs)
    if facts.accuracy and facts.accuracy.why_not:
        return Reading(None, f"The reason: {facts.accuracy.why_not.rstrip('.')}.")
    if facts.accuracy:
        return Reading(None, "The reason: no output of the float model holds finite floats.")
    finals = _final_checks(facts)
    for check in finals:
        if check.sqnr is not None:
            sqnr = _finite(check.sqnr)
            return Reading(sqnr, _stand_in(check), inputs=check.inputs, is_of_float=True)
    if _is_plain_file(facts):
        why = "Only a trace holds it: check one from graphscope record --verify."
        return Reading(None, why, is_out_of_reach=True)
    why = "Record with --verify, from the float model through to_executorch()."
    if finals and finals[0].outcome != "quantized":
        why = f"The reason: {finals[0].description.rstrip('.')}."
    is_quantized = any(quant_op(node) for _, node in facts.owner.graph.walk())
    return Reading(None, why, is_of_float=not is_quantized)


def read_example_sqnr(facts: MethodFacts) -> Reading:
    """Of a quantized method. Its calibration batches flatter it, and they change with it."""
    reading = read_sqnr(facts)
    if reading.value is None or reading.is_of_float:
        return Reading(None, is_out_of_reach=True)
    finished = facts.finished_accuracy
    sqnr = reading.value if reading.inputs == _EXAMPLE else None
    if sqnr is None and finished:
        sqnr = finished.example_sqnr
    if sqnr is None:
        sqnr = _quantized_graph_on_example(facts)
    return Reading(None, is_out_of_reach=True) if sqnr is None else Reading(_finite(sqnr))


def _quantized_graph_on_example(facts: MethodFacts) -> float | None:
    """From the check of the step that quantized it, if the graph before that was in float."""
    if facts.accuracy is None:
        return None
    ancestry, step = facts.owner.ancestry, facts.accuracy.step
    for check in ancestry.timeline.recording.checks:
        if check.kind != "values" or check.outcome != "quantized":
            continue
        if check.step < step and ancestry.timeline.steps[check.step] in ancestry:
            return None
        if check.step == step and check.inputs == _EXAMPLE:
            return check.sqnr
    return None


def _finite(sqnr: float) -> float:
    return max(-_EXACT_DB, min(sqnr, _EXACT_DB))


def _stand_in(check: Check) -> str:
    if not check.in_pytorch:
        return ""
    return "The SQNR is that of the last graph that runs in PyTorch, and not of the runtime."


def _final_checks(facts: MethodFacts) -> list[Check]:
    owner = facts.owner
    found = []
    for check in owner.ancestry.timeline.recording.checks:
        is_own = check.step == owner.result.step.index and check.method in (None, owner.method)
        if is_own and check.kind == "final" and check.cause is None:
            found.append(check)
    return found


def _silent_backends(facts: MethodFacts) -> list[str]:
    """Those with a delegate whose scratch is unknown."""
    assert facts.scratch is not None
    names = []
    for call in facts.scratch.calls:
        if call.scratch is None:
            located = facts.owner.result.graph.locate(call.path)
            delegate = called_delegate(*located) if located else None
            names.append(
                delegate.lowered.backend if delegate and delegate.lowered else "a delegate"
            )
    return list(dict.fromkeys(names))


def _counted(facts: MethodFacts, count: int | None) -> Reading:
    if count is not None:
        return Reading(count)
    return _not_reached(facts, "Record the lowering through to_edge, or check the .pte.")


def _without_pte(facts: MethodFacts) -> Reading:
    return _not_reached(facts, "Record the lowering through to_executorch(), or check the .pte.")


def _not_reached(facts: MethodFacts, advice: str) -> Reading:
    return Reading(None, advice, is_out_of_reach=_is_plain_file(facts))


def _is_plain_file(facts: MethodFacts) -> bool:
    return keeps_no_passes(facts.owner.ancestry.timeline)
