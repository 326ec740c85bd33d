"""The findings on steps that changed or broke a graph's results."""

from collections.abc import Iterator, Sequence

from graphscope.analysis.rules.values_changed.words import error, note
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Check, Finding


def findings(timeline: Timeline, checks: Sequence[Check]) -> Iterator[Finding]:
    for check in checks:
        if check.kind != "values":
            continue
        if check.outcome == "differs":
            yield error(check.step, check.nodes, _what_changed(timeline, check))
        elif check.outcome == "quantized":
            culprit = who(timeline, timeline.steps[check.step])
            yield note(check, f"{culprit} quantized the graph: {check.description}.")


def _what_changed(timeline: Timeline, check: Check) -> str:
    culprit = who(timeline, timeline.steps[check.step])
    if check.refused:
        return f"{culprit} left a graph that gives no result: {check.description}."
    message = f"{culprit} changed the results: {check.description}."
    if not check.nodes:
        return message
    first, *readers = check.nodes
    read_by = f", read by {readers[0]}" if readers else ""
    return f"{message} The first node that differs is {first}{read_by}."
