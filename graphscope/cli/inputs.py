"""Opens the file that a command reads, and says what its trace lacks."""

from graphscope.analysis.wording import NO_STEPS
from graphscope.api import functions
from graphscope.api.trace import Trace
from graphscope.cli.terminal import tell


def load_trace(file: str, etdump: str | None = None, clock_hz: float | None = None) -> Trace:
    trace = functions.load(file, etdump, clock_hz)
    if not trace.steps:
        tell(f"{file} has {NO_STEPS}")
    return trace


def tell_gaps(trace: Trace) -> None:
    for gap in trace.gaps:
        tell(f"gap: {gap}")
