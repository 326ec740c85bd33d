"""The rule `crashed`: the process ended before its recording did."""

from collections.abc import Iterator

from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import who
from graphscope.model import Finding
from graphscope.model.step import CRASHED as CRASH_TYPE

_WHY = "It crashed in native code or was killed, unless it is still running."


def crashed(timeline: Timeline) -> Iterator[Finding]:
    recording = timeline.recording
    running = [step for step in timeline.steps if step.error and step.error.type == CRASH_TYPE]
    if running:
        step = running[-1]
        message = f"The process ended in {who(timeline, step)}. {_WHY}"
        if step.before:
            message += " The step shows the graph that it was given."
    elif recording.crashed and recording.incomplete:
        step = timeline.steps[-1]
        message = (
            "The process ended at an unknown step: its file could not be written past "
            f"{who(timeline, step)}. {_WHY}"
        )
    elif recording.crashed:
        step = timeline.children(None)[-1]
        message = f"The process ended after {who(timeline, step)}, outside any step. {_WHY}"
    else:
        return
    yield Finding(CRASHED.name, "error", step.index, (), message)


CRASHED = Rule(
    name="crashed",
    test=crashed,
    needs=("save",),
    manual="findings.md#crashed",
    advice="Run it again with `python -X faulthandler` to see the line that crashes.",
    shrinkable=False,
)
