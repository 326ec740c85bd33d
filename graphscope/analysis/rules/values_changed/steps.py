"""The findings on steps that changed or broke a graph's results."""

from collections.abc import Iterator, Sequence

from graphscope.analysis.facts import compiles
from graphscope.analysis.rules.values_changed.words import NAME, error, note
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Check, Finding
from graphscope.model.traits import CONVERTS, OBSERVES, QUANTIZES

_MAY_QUANTIZE = frozenset({CONVERTS, OBSERVES, QUANTIZES})
_DECLARE = 'If it is meant to, run it inside `gs.step(name, module, traits=["quantizes"])`.'


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.kind != "values" or check.since is not None:
            continue
        if check.outcome == "differs":
            yield error(check.step, check.nodes, _what_changed(timeline, check))
        elif check.outcome == "quantized":
            yield _quantized(timeline, check)


def _quantized(timeline: Timeline, check: Check) -> Finding:
    culprit = who(timeline, timeline.steps[check.step])
    around = timeline.around(check.step)
    if any(_MAY_QUANTIZE.intersection(timeline.traits(step.index)) for step in around):
        return note(check, f"{culprit} quantized the graph: {check.description}.")
    message = f"{culprit} adds quantization, and does not declare it: {check.description}."
    advice = f"{_DECLARE} This was not tried."
    return Finding(NAME, "warning", check.step, check.nodes, message, advice=advice)


def _what_changed(timeline: Timeline, check: Check) -> str:
    culprit = who(timeline, timeline.steps[check.step])
    on_inputs = "" if check.inputs in ("", "the example") else f" on {check.inputs}"
    if check.refused:
        return f"{culprit} left a graph that gives no result{on_inputs}: {check.description}."
    message = f"{culprit} changed the results{on_inputs}: {check.description}.{_node_detail(check)}"
    return message + compiles.pattern_sentence(timeline.steps[check.step], check.nodes)


def _node_detail(check: Check) -> str:
    if check.node_detail:
        return f" {check.node_detail}"
    if not check.nodes:
        return ""
    # A trace of an earlier release has only the nodes.
    first, *readers = check.nodes
    read_by = f", read by {readers[0]}" if readers else ""
    return f" The first node that differs is {first}{read_by}."
