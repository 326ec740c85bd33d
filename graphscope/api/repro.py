"""`shrink`, and the Repro that it gives."""

import re
import traceback
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any

from graphscope import formats
from graphscope.analysis.wording import counted
from graphscope.api.findings import Finding
from graphscope.api.recording import Record
from graphscope.formats.paths import StrPath
from graphscope.model import SEVERITIES, GraphscopeError

if TYPE_CHECKING:
    from graphscope.experiments.shrink.cut import Cut, Cutter, Kept

Lower = Callable[[Any], object]
_NEED_VALUES = ("values-changed", "quant-loss")
_RADII = (1, 2, 4, 8)


@dataclass(frozen=True, slots=True)
class _Fault:
    """An exception, or else a finding."""

    finding: Finding | None
    raised_at: tuple[object, ...] | None = None
    said: str = ""

    @property
    def needs_values(self) -> bool:
        return self.finding is not None and self.finding.rule in _NEED_VALUES

    def is_like(self, other: "_Fault") -> bool:
        if self.raised_at or other.raised_at or not (self.finding and other.finding):
            # A message has the names and sizes of its own graph.
            a, b = (re.sub(r"\d+", "", each.said)[:200] for each in (self, other))
            return self.raised_at == other.raised_at and SequenceMatcher(None, a, b).ratio() > 0.6
        own, theirs = ((f.rule, f.severity, f.step.name) for f in (self.finding, other.finding))
        return own == theirs


@dataclass(frozen=True, slots=True, repr=False)
class Repro:
    """The smallest cut of a program that was found to show a fault."""

    program: Any
    """An ExportedProgram."""
    finding: Finding | None
    """The fault as the cut shows it. None for an exception from outside every step."""
    trials: int
    """How often the lowering was run."""
    _fault: _Fault = field(compare=False)
    _cut: "Cut | None"
    _lower: Lower

    def save(self, path: StrPath) -> None:
        """Writes a script that shows the fault in a fresh process."""
        from graphscope.experiments.shrink.script import script

        if self._cut is None:
            raise GraphscopeError(
                "no cut of the program showed the fault, so there is no script; it may depend on "
                "the names of modules, or on the range of a dynamic size"
            )
        fault, finding = self._fault, None if self._fault.raised_at else self.finding
        expected, rule = (finding.message, finding.rule) if finding else (fault.said, None)
        text = script(self._cut, self._lower, expected, rule, fault.needs_values)
        formats.write_atomically(path, text.encode())
        if self._cut.kept == "weights":
            warnings.warn(f"{path} holds weights of your model: the fault needs them", stacklevel=2)

    def __repr__(self) -> str:
        calls = [node for node in self.program.graph.nodes if node.op == "call_function"]
        what = self.finding.message if self.finding else self._fault.said
        return (
            f"<Repro of {counted(len(calls), 'op')}, after {counted(self.trials, 'trial')}: {what}>"
        )


def shrink(program: Any, lower: Lower) -> Repro:
    """Cuts an ExportedProgram down while `lower(program)` shows the same fault.

    The fault is its exception, or else its gravest finding. An interrupt gives the best cut so far.
    """
    from graphscope.capture.steps.progress import Progress
    from graphscope.experiments.shrink.cut import Cutter

    if not callable(lower):
        raise GraphscopeError(
            f"lower must be a function of the program, not a {type(lower).__name__}"
        )
    with closing(Progress("trials", outermost=True)) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        search = _Search(program, Cutter(program), lower, progress.show)
        with suppress(KeyboardInterrupt):
            search.run()
    return search.result()


class _Search:
    def __init__(
        self, program: Any, cutter: "Cutter", lower: Lower, show: Callable[[int, str], None]
    ) -> None:
        self._lower, self._show, self._trials = lower, show, 0
        self._cutter = cutter
        self._ops = self._cutter.ops
        self._tried: dict[tuple[object, ...], bool] = {}
        faults = self._faults(program, verify=False)
        if not any(f.raised_at or (f.finding and f.finding.severity == "error") for f in faults):
            faults = self._faults(program, verify=True)
        if not faults:
            raise GraphscopeError(
                "the fault does not reproduce: lower(program) raised nothing, and its trace has no "
                "error or warning"
            )
        self._wanted = faults[0]
        self._best: tuple[Any, _Fault, Cut | None] = program, faults[0], None

    def run(self) -> None:
        from graphscope.experiments.shrink.search import minimized

        # The ops that the fault's nodes came from, with their neighbours, are the likeliest.
        names = _origins(self._wanted.finding)
        starts = [*(self._cutter.around(names, radius) for radius in _RADII), self._ops]
        if start := next((ops for ops in starts if ops and self._holds(ops)), None):
            smallest = minimized(start, self._holds)
            _ = self._holds(smallest, "nothing") or self._holds(smallest, "inputs")

    def result(self) -> Repro:
        program, fault, cut = self._best
        return Repro(
            cut.program() if cut else program, fault.finding, self._trials, fault, cut, self._lower
        )

    def _holds(self, ops: list[Any], kept: "Kept" = "weights") -> bool:
        if (key := (kept, *ops)) not in self._tried:
            self._tried[key] = False
            try:
                program = (cut := self._cutter.cut(ops, kept)).program()
            except Exception:  # noqa: BLE001 - not every set of ops is a program
                return False
            faults = self._faults(program, self._wanted.needs_values)
            if same := next(filter(self._wanted.is_like, faults), None):
                self._tried[key], self._best, self._ops = True, (program, same, cut), ops
        return self._tried[key]

    def _faults(self, program: Any, verify: bool) -> list[_Fault]:
        """The gravest first."""
        from graphscope.capture.steps.failures import chain

        self._trials += 1
        self._show(self._trials, f"{counted(len(self._ops), 'op')} left")
        try:
            with Record(verify, profile=False) as trace:
                self._lower(program)
        except Exception as error:  # noqa: BLE001
            root = chain(error)[-1]
            frame = traceback.extract_tb(root.__traceback__)[-1:]
            place = (type(root).__name__, *((each.filename, each.lineno) for each in frame))
            raised = (f for f in trace.findings if (f.rule, f.severity) == ("pass-raised", "error"))
            said = f"{type(root).__name__}: {str(root).partition('While executing')[0].strip()}"
            return [_Fault(next(raised, None), place, said)]
        found = [finding for finding in trace.findings if finding.severity != "note"]
        found.sort(key=lambda f: (SEVERITIES.index(f.severity), f.rule == "not-delegated"))
        return list(map(_Fault, found))


def _origins(finding: Finding | None) -> set[str]:
    names: set[str] = set()
    for path in finding.nodes[:1] if finding else ():
        with suppress(LookupError):
            history = finding.step._trace.history(finding.step, path)  # type: ignore[union-attr]
            names.update(node.name for node in history.origins)
    return names
