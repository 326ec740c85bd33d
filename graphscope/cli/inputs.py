"""Opens the file that a command reads, and says what its trace lacks."""

from collections.abc import Iterator

from graphscope.analysis.wording import NO_STEPS, counted
from graphscope.api import functions
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.terminal import tell


def load_trace(file: str, etdump: str | None = None, clock_hz: float | None = None) -> Trace:
    trace = functions.load(file, etdump, clock_hz)
    if not trace.steps:
        tell(f"{file} has {NO_STEPS}")
    return trace


def tell_gaps(trace: Trace) -> None:
    for gap in trace.gaps:
        tell(f"gap: {gap}")


def why_not_whole(trace: Trace, file: str) -> Iterator[str]:
    """Each reason why finding nothing in the trace proves nothing."""
    if errors := trace.internal_errors:
        yield (
            f"{file} was not checked whole, so a fault may have been missed: "
            f"{counted(len(errors), 'part')} of the check failed. The first: {errors[0]}"
        )
    analysis = analysis_of(trace)
    if analysis.recording.interrupted:
        yield f"{file} was not checked whole: its recording was interrupted"
    if analysis.steps and not any(step.before or step.after for step in analysis.steps):
        yield f"{file} has no graph to check"
