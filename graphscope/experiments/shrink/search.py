"""The search for the smallest cut of a program on which the user's lowering shows its fault."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from torch import fx
from torch.export import ExportedProgram

from graphscope.analysis.wording import counted
from graphscope.capture.steps.progress import Progress
from graphscope.experiments.program_copy import program_copy
from graphscope.experiments.shrink.cut import Cut, Cutter, Keep
from graphscope.experiments.shrink.fault import Fault, faults_of
from graphscope.experiments.shrink.minimize import minimized
from graphscope.experiments.trial import Lower, run_trial
from graphscope.model import GraphscopeError

Stop: TypeAlias = Literal[
    "smallest found", "trial limit", "interrupted", "no cut shows the fault", "nothing can be cut"
]

_RADII = (1, 2, 4, 8)
"""How far around the ops of the fault the first cuts reach."""
_LESS_DATA = (Keep.NOTHING, Keep.INPUTS, Keep.ACTIVATIONS)
"""What the smallest cut is tried with, the most private first."""


@dataclass(frozen=True, slots=True)
class Shrunk:
    """The result of a search. It shares no tensor with the user's program, nor with any trial."""

    program: ExportedProgram
    cut: Cut | None
    """None if `program` is the whole program."""
    fault: Fault
    """As `program` shows it."""
    needs_verify: bool
    needs_its_values: bool
    """Whether the cut was tried with fewer of the user's values, and lost the fault."""
    trials: int
    stopped: Stop
    cut_error: str | None
    """Why the last cut that could not be made failed."""


def smallest_cut(program: object, lower: Lower, max_trials: int) -> Shrunk:
    """An interrupt gives the best cut so far, once the whole program has shown its fault."""
    if not isinstance(program, ExportedProgram):
        raise GraphscopeError(f"shrink takes an ExportedProgram, not a {type(program).__name__}")
    if program.example_inputs is None:
        raise GraphscopeError("the program has no example inputs; export it again")
    with closing(Progress("trials", outermost=True)) as progress:
        search = _Search(program, lower, max_trials, progress.show)
        try:
            stopped = search.run()
        except KeyboardInterrupt:
            stopped = "interrupted"
    return search.result(stopped)


class _OutOfTrialsError(Exception):
    """Leaves the search from wherever it is."""


@dataclass(frozen=True, slots=True)
class _Best:
    program: ExportedProgram
    cut: Cut | None
    ops: list[fx.Node]
    fault: Fault


class _Search:
    def __init__(
        self,
        program: ExportedProgram,
        lower: Lower,
        max_trials: int,
        show_progress: Callable[[int, str], None],
    ) -> None:
        self._lower = lower
        self._max_trials = max_trials
        self._show_progress = show_progress
        self._cutter = Cutter(program)
        self._trials = 0
        self._cuts_tried = 0
        self._cut_error: str | None = None
        self._failed_ops: set[tuple[fx.Node, ...]] = set()
        self._needs_its_values = False
        self._needs_verify = False
        self._wanted = self._gravest_fault(program)
        self._best = _Best(program, None, self._cutter.ops, self._wanted)

    def run(self) -> Stop:
        stopped: Stop
        try:
            stopped = self._cut_ops()
        except _OutOfTrialsError:
            stopped = "trial limit"
        if self._best.cut is not None:
            try:
                self._drop_values()
            except _OutOfTrialsError:
                stopped = "trial limit"
        return stopped

    def result(self, stopped: Stop) -> Shrunk:
        cut = self._best.cut
        if cut is not None:
            cut = replace(cut, saved={name: value.clone() for name, value in cut.saved.items()})
        return Shrunk(
            program=program_copy(self._best.program),
            cut=cut,
            fault=self._best.fault,
            needs_verify=self._needs_verify,
            needs_its_values=self._needs_its_values,
            trials=self._trials,
            stopped=stopped,
            cut_error=self._cut_error,
        )

    def _gravest_fault(self, program: ExportedProgram) -> Fault:
        """The fault of the whole program. Values are checked only if no error shows without."""
        ops = len(self._cutter.ops)
        plain = self._faults(program, ops, verify=False)
        if plain and plain[0].is_error:
            return plain[0]
        verified = self._faults(program, ops, verify=True)
        if not verified:
            raise GraphscopeError(
                "the fault does not reproduce: lower(program) raised nothing, and its trace has no "
                "error or warning"
            )
        gravest = verified[0]
        self._needs_verify = not any(gravest.is_same(fault) for fault in plain)
        return gravest

    def _cut_ops(self) -> Stop:
        for ops in self._first_cuts():
            if ops and self._ops_show_fault(ops):
                minimized(ops, self._ops_show_fault)
                return "smallest found"
        return "no cut shows the fault" if self._cuts_tried else "nothing can be cut"

    def _first_cuts(self) -> Iterator[list[fx.Node]]:
        """The ops that the fault's node came from, with their neighbours, are the likeliest."""
        origins = self._wanted.origins()
        for radius in _RADII:
            yield self._cutter.around(origins, radius)
        yield self._cutter.ops

    def _ops_show_fault(self, ops: list[fx.Node]) -> bool:
        if tuple(ops) in self._failed_ops:
            return False
        # The last trials are saved for taking the user's values out of the cut.
        saved_trials = 0 if self._best.cut is None else len(_LESS_DATA)
        self._require_trials(1 + saved_trials)
        cut = self._cut(ops, Keep.EVERYTHING)
        if cut is not None and self._shows_fault(cut, ops):
            return True
        self._failed_ops.add(tuple(ops))
        return False

    def _drop_values(self) -> None:
        """Puts random values in place of as many of the user's as the fault allows."""
        full = self._best.cut
        assert full is not None
        tried = {full.lines}
        for keep in _LESS_DATA:
            cut = self._cut(self._best.ops, keep)
            if cut is None or cut.lines in tried:
                continue
            tried.add(cut.lines)
            self._require_trials(1)
            if self._shows_fault(cut, self._best.ops):
                break
        self._needs_its_values = True

    def _require_trials(self, count: int) -> None:
        if self._trials + count > self._max_trials:
            raise _OutOfTrialsError

    def _cut(self, ops: list[fx.Node], keep: Keep) -> Cut | None:
        try:
            return self._cutter.cut(ops, keep)
        except Exception as error:  # noqa: BLE001 - not every op or value can be written
            self._cut_error = f"{type(error).__name__}: {error}"
            return None

    def _shows_fault(self, cut: Cut, ops: list[fx.Node]) -> bool:
        """If it does, the cut becomes the best."""
        try:
            program = cut.export()
        except Exception as error:  # noqa: BLE001 - not every set of ops is a program
            self._cut_error = f"{type(error).__name__}: {error}"
            return False
        self._cuts_tried += 1
        for fault in self._faults(program, len(self._best.ops), self._needs_verify):
            if self._wanted.is_same(fault):
                self._best = _Best(program, cut, ops, fault)
                return True
        return False

    def _faults(self, program: ExportedProgram, ops_left: int, verify: bool) -> list[Fault]:
        self._trials += 1
        self._show_progress(self._trials, f"{counted(ops_left, 'op')} left")
        return faults_of(run_trial(self._lower, program, verify))
