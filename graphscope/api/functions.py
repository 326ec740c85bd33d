"""The public functions that need no recording."""

import os
from typing import TYPE_CHECKING

from graphscope import formats
from graphscope.analysis.diff import diff as analysis
from graphscope.api.comparison import Comparison
from graphscope.api.diff import Diff
from graphscope.api.display import Explorable
from graphscope.api.naming import not_found
from graphscope.api.sharing import without_source
from graphscope.api.snapshot import Snapshot
from graphscope.api.step import Step
from graphscope.api.trace import Trace
from graphscope.formats.paths import StrPath
from graphscope.model import GraphscopeError

if TYPE_CHECKING:
    from graphscope.explorer.widget import Explorer


def snapshot(x: object, *, method: str | None = None) -> Snapshot:
    """A Snapshot of an FX Graph or GraphModule, or of an exported, edge or lowered program.

    `method` picks one method of a program manager.
    """
    if isinstance(x, Snapshot):
        if method is None:
            return x
        if method not in x._graph.methods:
            raise not_found("method", method, x._graph.methods)
        return Snapshot(x._graph.subgraphs[method], method, x._trace)
    if isinstance(x, Explorable):
        example = "step" if isinstance(x, Step) else "trace.steps[-1]"
        raise GraphscopeError(
            f"a {type(x).__name__} is not one graph; pass a Snapshot, such as {example}.after"
        )
    from graphscope.capture.snapshot.reader import snapshot as capture

    return Snapshot(capture(x, method), method or _kind(x))


def _kind(x: object) -> str:
    return type(x).__name__.removesuffix("Impl")


def diff(a: object, b: object) -> Diff:
    """The Diff of two Snapshots, or of anything that `snapshot` takes."""
    before, after = snapshot(a), snapshot(b)
    if before._trace is not None and before._trace is after._trace:
        data = before._trace._analysis.between(before._graph, after._graph)
    else:
        data = analysis.diff(before._graph, after._graph)
    return Diff(data, f"{before._title} → {after._title}", (before._prefix, after._prefix))


def show(x: object) -> "Explorer":
    """An Explorer of a Trace, Step, Diff or Comparison, of a file, or of any graph."""
    from graphscope.explorer.widget import Explorer

    if isinstance(x, str | os.PathLike):
        x = load(x)
    subject = x if isinstance(x, Explorable) else snapshot(x)
    return Explorer(subject._content())


def load(path: StrPath, etdump: StrPath | None = None, clock_hz: float | None = None) -> Trace:
    """A Trace from a `.gscope`, `.pte`, `.pt2` or ETRecord file. Nothing in it is executed.

    `etdump` is a device's profile of that program, and `clock_hz` is the rate of its ticks.
    """
    recording = formats.load(path, etdump, clock_hz)
    return Trace(lambda: recording)


def compare(a: Trace | StrPath, b: Trace | StrPath) -> Comparison:
    """Aligns the steps of two traces, given as Traces or as files."""
    first, second = _trace(a), _trace(b)
    if first._analysis.recording.redacted or second._analysis.recording.redacted:
        # A placeholder is no difference from the text that it stands for.
        return Comparison(_redacted(first), _redacted(second))
    return Comparison(first, second)


def _redacted(trace: Trace) -> Trace:
    if trace._analysis.recording.redacted:
        return trace
    recording = without_source(trace._analysis.with_summary())
    return Trace(lambda: recording)


def _trace(x: object) -> Trace:
    if isinstance(x, str | os.PathLike):
        return load(x)
    if not isinstance(x, Trace):
        raise GraphscopeError(
            f"compare takes two Traces or trace files, not a {_kind(x)}; for two graphs use gs.diff"
        )
    return x
