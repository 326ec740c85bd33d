"""`shrink`, and the Repro that it gives."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphscope import formats
from graphscope.analysis.wording import counted
from graphscope.api.findings import Finding, finding_rows
from graphscope.api.trace import Trace
from graphscope.formats.paths import StrPath
from graphscope.model import GraphscopeError
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.experiments.script.script import ScriptWriter
    from graphscope.experiments.shrink.fault import Fault
    from graphscope.experiments.shrink.limits import Stop
    from graphscope.experiments.shrink.search import Shrunk

_FEWEST_TRIALS = 2
"""To find the fault may take one trial without `verify` and one with it."""


@dataclass(frozen=True, slots=True, repr=False)
class Repro:
    """The smallest cut of a program that was found to show a fault."""

    program: Any
    """An ExportedProgram that nothing has lowered yet."""
    finding: Finding | None
    """The fault as the cut shows it. None for an exception from outside every step."""
    trials: int
    """How often the lowering was run."""
    stopped: "Stop"
    """Why the search ended."""
    _shrunk: "Shrunk" = field(compare=False)
    _writer: "ScriptWriter" = field(compare=False)

    def save(self, path: StrPath) -> None:
        """Writes a script that shows the fault in a fresh process. Warns if it holds weights."""
        script = self._writer.script(self._shrunk)
        # The warning comes first: where warnings are errors, no weights are written.
        if script.weights is not None:
            warnings.warn(f"{path} holds weights, or may. {script.weights}", stacklevel=2)
        formats.write_atomically(path, script.text.encode())

    def __repr__(self) -> str:
        calls = [node for node in self.program.graph.nodes if node.op == "call_function"]
        search = f"after {counted(self.trials, 'trial')} ({self.stopped})"
        message = self.finding.message if self.finding else self._shrunk.fault.message
        return visible(f"<Repro of {counted(len(calls), 'op')}, {search}: {message}>")


def shrink(program: Any, lower: Callable[[Any], object], *, max_trials: int = 500) -> Repro:
    """Cuts an ExportedProgram down while `lower(program)` shows the same fault.

    The fault is its exception, or else its gravest finding. `lower` only ever gets copies, and runs
    at most `max_trials` times. An interrupt gives the best cut so far.
    """
    from graphscope.experiments.script.script import ScriptWriter
    from graphscope.experiments.shrink.search import smallest_cut

    if not callable(lower):
        raise GraphscopeError(
            f"lower must be a function of the program, not a {type(lower).__name__}"
        )
    if not isinstance(max_trials, int) or max_trials < _FEWEST_TRIALS:
        raise GraphscopeError(
            f"max_trials must be a whole number, {_FEWEST_TRIALS} or more, not {max_trials!r}"
        )
    writer = ScriptWriter(lower)
    shrunk = smallest_cut(program, lower, max_trials)
    finding = _finding_of(shrunk.fault)
    return Repro(shrunk.program, finding, shrunk.trials, shrunk.stopped, shrunk, writer)


def _finding_of(fault: "Fault") -> Finding | None:
    if fault.finding is None:
        return None
    trace = Trace(lambda: fault.analysis.recording)
    (finding,) = finding_rows(fault.analysis, [fault.finding], trace._step)
    return finding
