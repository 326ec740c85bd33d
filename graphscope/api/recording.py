"""`record` and `step`: the two context managers."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from graphscope import formats
from graphscope.analysis import rules
from graphscope.analysis.facts.passes import skipped_names
from graphscope.analysis.wording import NO_STEPS
from graphscope.api.exception_notes import add_note
from graphscope.api.keeping import Keep, Kept, unmatched, wanted_steps
from graphscope.api.saving import Saved, save_trace
from graphscope.api.skip import note_skipped
from graphscope.api.trace import Trace
from graphscope.formats.gscope.output import Output
from graphscope.formats.paths import StrPath, expanded, for_rank
from graphscope.model import Recording
from graphscope.model.collector import collector_paused
from graphscope.model.notebook import in_notebook
from graphscope.model.process import process_id

if TYPE_CHECKING:
    from graphscope.capture.steps.instrument import Instrument

_ITERATOR = (
    "data= is an iterator, so the batches that are taken from it are gone for your own code. "
    "Pass a list or a DataLoader to keep them."
)


class Record(AbstractContextManager[Trace, None]):
    """Records a block, and saves its trace if it is given a `file`. It prints nothing."""

    def __init__(
        self,
        verify: object,
        profile: bool,
        file: Path | None = None,
        source: bool = True,
        data: object = None,
        keep: frozenset[str | int] = frozenset(),
        warns: bool = True,
    ) -> None:
        self._keep = keep
        self._warns = warns
        self._verify = verify
        self._data = data
        self._profile = profile
        self._file = file
        self._source = source
        self._output: Output | None = None
        self.saved = Saved()
        self.faults: list[str] = []
        """What went wrong in working out the findings."""

    def __enter__(self) -> Trace:
        from graphscope.capture.recorder import Recorder

        chosen, kept = self._instruments()
        self._process = process_id()
        self._output = Output(self._file, self._source) if self._file else None
        try:
            journal = self._output.journal if self._output else None
            self._recorder = Recorder(chosen, journal, warns=self._warns)
            self._trace = Trace(self._recorder.recording, kept)
            self._recorder.__enter__()
        except BaseException:
            if self._output:
                self._output.end()
                self._output.roll_back()
            raise
        return self._trace

    def _instruments(self) -> tuple[list["Instrument"], Kept]:
        from graphscope.experiments.rerun.keeper import Keeper
        from graphscope.verify import instruments

        if not self._keep:
            return instruments(self._verify, self._profile, self._data), Kept(is_from_a_file=False)
        # The value checks know the inputs that reach a step.
        verify = True if self._verify is False or self._verify is None else self._verify
        chosen = instruments(verify, self._profile, self._data)
        keeper = Keeper(self._keep, chosen)
        return [*chosen, keeper], Kept(self._keep, keeper.steps, is_from_a_file=False)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        recorder, trace = self._recorder, self._trace
        del self._recorder, self._trace
        try:
            recorder.__exit__(kind, error, traceback)
        except BaseException as interrupt:
            self._finish(trace, recorder.recording(), interrupt)
            raise
        self._finish(trace, recorder.recording(), error)

    def _finish(self, trace: Trace, recording: Recording, error: BaseException | None) -> None:
        trace._source = lambda: recording
        # A child that was forked in the block ends here too, and must leave its parent's file.
        output = self._output if process_id() == self._process else None
        if output:
            output.end()
        interrupted = error is not None and not isinstance(error, Exception | SystemExit)
        findings_needed = output is not None or isinstance(error, Exception) or in_notebook()
        try:
            if findings_needed and not interrupted:
                self._analyse(trace, error)
        finally:
            if output:
                self.saved = save_trace(trace._source(), output, ended_early=error is not None)

    def _analyse(self, trace: Trace, error: BaseException | None) -> None:
        """Works out counts and findings now, and not when they are first asked for."""
        try:
            with collector_paused():
                summarized = trace._analysis.with_summary()
                if isinstance(error, Exception):
                    add_note(error, rules.exception_note(trace._analysis, trace._analysis.findings))
                    note_skipped(error, skipped_names(trace._analysis.steps))
        except Exception as fault:  # noqa: BLE001 - recording never raises into the user's code
            self.faults.append(f"could not analyse the trace: {fault!r}")
            return
        trace._source = lambda: summarized
        trace._latest = None  # Letting go of the analysis frees its diffs.


class _UsersRecord(Record):
    """The user's own `with` block, which warns them of what went amiss."""

    def __enter__(self) -> Trace:
        if isinstance(self._data, Iterator):
            _warn(f"graphscope: {_ITERATOR}")
        return super().__enter__()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        trace = self._trace
        try:
            super().__exit__(kind, error, traceback)
        finally:
            messages = [*self.faults, *self.saved.messages]
            if error is None and not trace._source().steps:
                messages.insert(0, f"the trace has {NO_STEPS}.")
            elif error is None:
                messages += unmatched(self._keep, trace._source())
            for message in messages:
                _warn(f"graphscope: {message}")


def _warn(message: str) -> None:
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    except RuntimeWarning:  # The user's filter makes warnings errors, which must not escape.
        with suppress(OSError, ValueError):
            print(message, file=sys.stderr)


def record(
    verify: object = False,
    profile: bool = False,
    save: StrPath | None = None,
    data: Iterable[object] | None = None,
    keep: Keep = (),
) -> AbstractContextManager[Trace, None]:
    """Records every stage, pass and partitioner round inside the `with` block.

    An exception propagates as the same object, and the trace is kept up to the failed step.
    `verify=True` also runs the graph around each changing step, on the inputs that `export` saw;
    `verify=inputs` gives the inputs. `profile=True` times the final program on this machine.
    `save` is a `.gscope` file that opens however the process ends; under `torchrun`, one a rank.
    `data` is batches of inputs, each a tuple, in the order in which an app would call the model.
    It implies `verify`, which then also runs on them.
    `keep` names the steps whose live input is kept for `step.rerun`. It implies `verify` too.
    """
    wanted = wanted_steps(keep)
    if save is None:
        return _UsersRecord(verify, profile, data=data, keep=wanted)
    path = for_rank(save)
    formats.check_writable(path)
    # The block may change the working folder.
    return _UsersRecord(verify, profile, expanded(path).absolute(), data=data, keep=wanted)


def step(
    name: str, graph_module: object, *, traits: Iterable[str] = ()
) -> AbstractContextManager[None]:
    """Names the in-place edit of `graph_module` inside the `with` block as a step.

    `traits` says what the edit is meant to do, so that the rules do not call that a fault.
    """
    from graphscope.capture.recorder import named_step

    return named_step(name, graph_module, traits)
