"""The search for the smallest cut of a program on which the user's lowering shows its fault."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from torch import fx
from torch.export import ExportedProgram

from graphscope.analysis.wording import counted
from graphscope.capture.steps.progress import Progress
from graphscope.experiments.program_copy import program_copy
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.shrink.cut import Cut, Cutter, Keep
from graphscope.experiments.shrink.fault import Fault, faults_of
from graphscope.experiments.shrink.limits import RADII, OutOfTrialsError, Stop
from graphscope.experiments.shrink.minimize import minimized
from graphscope.experiments.shrink.short_cut import needed_by_pass
from graphscope.experiments.trial import Lower, Trial, run_trial
from graphscope.model import GraphscopeError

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


@dataclass(frozen=True, slots=True)
class _Best:
    program: ExportedProgram
    cut: Cut | None
    ops: list[fx.Node]
    fault: Fault
    keep: Keep = Keep.EVERYTHING
    kept: KeptStep | None = None
    """The step at fault, if its trial kept that."""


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
        self._failed: set[tuple[str, ...]] = set()
        """The lines of the cuts that did not show the fault."""
        self._needs_its_values = False
        self._needs_verify = False
        self._wanted = self._gravest_fault(program)
        self._best = _Best(program, None, self._cutter.ops.all, self._wanted)

    def run(self) -> Stop:
        stopped: Stop
        try:
            stopped = self._cut_ops()
        except OutOfTrialsError:
            stopped = "trial limit"
        if self._best.cut is not None:
            try:
                self._drop_values()
            except OutOfTrialsError:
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
        ops = len(self._cutter.ops.all)
        plain = faults_of(self._trial(program, ops, verify=False))
        if plain and plain[0].is_error:
            return plain[0]
        verified = faults_of(self._trial(program, ops, verify=True))
        if not verified:
            raise GraphscopeError(
                "the fault does not reproduce: lower(program) raised nothing, and its trace has no "
                "error or warning"
            )
        gravest = verified[0]
        self._needs_verify = not any(gravest.is_same(fault) for fault in plain)
        return gravest

    def _cut_ops(self) -> Stop:
        suspects = self._cutter.ops.around(self._wanted.origins(), 0)
        if len(suspects) == 1 and self._ops_show_fault(suspects, Keep.NOTHING):
            return "smallest found"
        for ops in self._first_cuts():
            keep_step = self._wanted.pass_name if len(ops) > 1 else None
            if ops and self._ops_show_fault(ops, keep_step=keep_step):
                if not self._cut_as_the_pass_needs():
                    minimized(self._best.ops, self._ops_show_fault)
                return "smallest found"
        return "no cut shows the fault" if self._cuts_tried else "nothing can be cut"

    def _first_cuts(self) -> Iterator[list[fx.Node]]:
        """The ops that the fault's node came from, with their neighbours, are the likeliest."""
        origins = self._wanted.origins()
        for radius in RADII:
            yield self._cutter.ops.around(origins, radius)
        yield self._cutter.ops.all

    def _cut_as_the_pass_needs(self) -> bool:
        """Runs the pass alone to find the ops, and the lowering only to confirm them.

        Gives whether that has left no op to take away.
        """
        best = self._best
        if best.kept is None:
            return False
        needed = needed_by_pass(best.kept, best.fault, best.program, best.ops)
        if needed is None:
            return False
        for keep in (Keep.NOTHING, Keep.EVERYTHING):
            for ops in (needed.ops, needed.with_quantization):
                if self._ops_show_fault(ops, keep):
                    return needed.are_all_needed
        return False

    def _ops_show_fault(
        self, ops: list[fx.Node], keep: Keep = Keep.EVERYTHING, keep_step: str | None = None
    ) -> bool:
        if ops == self._best.ops and self._best.cut is not None and keep is Keep.EVERYTHING:
            return True
        # The last trials are saved for taking the user's values out of the cut.
        saved_trials = 0 if self._best.cut is None else len(_LESS_DATA)
        self._require_trials(1 + saved_trials)
        return self._shows_fault(ops, keep, keep_step)

    def _drop_values(self) -> None:
        """Puts random values in place of as many of the user's as the fault allows."""
        full = self._best.cut
        assert full is not None
        for keep in _LESS_DATA:
            if self._best.keep is not Keep.EVERYTHING:
                break
            cut = self._cut(self._best.ops, keep)
            if cut is not None and cut.lines != full.lines:
                self._shows_fault(self._best.ops, keep)
        self._needs_its_values = True

    def _require_trials(self, count: int) -> None:
        if self._trials + count > self._max_trials:
            raise OutOfTrialsError

    def _cut(self, ops: list[fx.Node], keep: Keep) -> Cut | None:
        try:
            return self._cutter.cut(ops, keep)
        except Exception as error:  # noqa: BLE001 - not every op or value can be written
            self._cut_error = f"{type(error).__name__}: {error}"
            return None

    def _shows_fault(self, ops: list[fx.Node], keep: Keep, keep_step: str | None = None) -> bool:
        """If it does, the cut becomes the best."""
        cut = self._cut(ops, keep)
        if cut is None or cut.lines in self._failed:
            return False
        self._require_trials(1)
        if (program := self._exported(cut)) is not None:
            self._cuts_tried += 1
            trial = self._trial(program, len(self._best.ops), self._needs_verify, keep_step)
            for fault in faults_of(trial):
                if self._wanted.is_same(fault):
                    kept = trial.kept.get(fault.finding.step) if fault.finding else None
                    self._best = _Best(program, cut, ops, fault, keep, kept)
                    return True
        self._failed.add(cut.lines)
        return False

    def _exported(self, cut: Cut) -> ExportedProgram | None:
        try:
            return cut.export()
        except Exception as error:  # noqa: BLE001 - not every set of ops is a program
            self._cut_error = f"{type(error).__name__}: {error}"
            return None

    def _trial(
        self, program: ExportedProgram, ops_left: int, verify: bool, keep_step: str | None = None
    ) -> Trial:
        self._trials += 1
        self._show_progress(self._trials, f"{counted(ops_left, 'op')} left")
        return run_trial(self._lower, program, verify, keep_step)
