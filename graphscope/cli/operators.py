"""`graphscope report --operators`: the ops of a `.pte`, as a selective build takes them."""

from dataclasses import asdict

from graphscope.analysis.facts.loading import libraries_to_link, selection
from graphscope.api.loading import unknown
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.terminal import say, say_json, tell
from graphscope.model import GraphscopeError
from graphscope.model.pte import KERNEL


def say_operators(trace: Trace, file: str, as_json: bool) -> None:
    """Only the list goes to standard output, so that a shell can hand it to CMake."""
    analysis = analysis_of(trace)
    if not analysis.recording.ptes:
        raise GraphscopeError(f"{file} does not tell its operators. {unknown(analysis)}")
    rows = trace.operators
    if as_json:
        say_json([asdict(row) for row in rows])
    else:
        say(selection(row.name for row in rows if row.kind == KERNEL))
        for library in libraries_to_link(rows):
            backends = {row.name for row in rows if row.library == library and row.kind != KERNEL}
            tell(f"link {library} for {', '.join(backends)}" if backends else f"link {library}")
        for name in dict.fromkeys(row.name for row in rows if row.library is None):
            tell(f"no known library has {name}")
    if reason := unknown(analysis):
        tell(reason)
