"""`record` and `step`: the two context managers."""

import os
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from types import TracebackType
from typing import Any

from graphscope.analysis import rules
from graphscope.analysis.wording import NO_STEPS
from graphscope.api.trace import Trace
from graphscope.formats.gscope.journal import Journal
from graphscope.formats.paths import StrPath, expanded, for_rank
from graphscope.formats.writing import check_writable, is_stream
from graphscope.model import GraphscopeError
from graphscope.model.collector import collector_paused
from graphscope.model.notebook import in_notebook


class Record(AbstractContextManager[Trace, None]):
    """With a `journal`, the steps are written there as they run."""

    def __init__(
        self, verify: object, profile: bool, journal: StrPath | None = None, source: bool = True
    ) -> None:
        self._verify, self._profile = verify, profile
        self._path, self._source = journal, source

    def __enter__(self) -> Trace:
        from graphscope.capture.recorder import Recorder
        from graphscope.verify import instruments

        chosen = instruments(self._verify, self._profile)
        path = self._path
        self._journal = None if path is None or is_stream(path) else Journal(path, self._source)
        self._recorder = Recorder(chosen, self._journal)
        self._trace = Trace(self._recorder.recording)
        self._recorder.__enter__()
        return self._trace

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        recorder, trace = self._recorder, self._trace
        del self._recorder, self._trace
        recorder.__exit__(kind, error, traceback)
        if self._journal:
            with suppress(OSError):
                self._journal.close()
        recording = recorder.recording()
        trace._source = lambda: recording
        if isinstance(error, Exception) or (error is None and in_notebook()):
            with collector_paused():
                _conclude(trace, error)


class _Block(Record):
    """The user's own `with` block, which saves its file and tells them what went amiss."""

    def __init__(self, verify: object, profile: bool, path: StrPath | None) -> None:
        self._file, self._process = None, os.getpid()
        if path is not None:
            check_writable(path := for_rank(path))
            self._file = expanded(path).absolute()  # The block may change the working folder.
        super().__init__(verify, profile, self._file)

    def __exit__(self, *ending: Any) -> None:
        trace, told = self._trace, []
        super().__exit__(*ending)
        if ending[0] is None and not trace._source().steps:
            told.append(f"the trace has {NO_STEPS}.")
        try:
            if self._file and os.getpid() == self._process:
                trace.save(self._file)
        except GraphscopeError as error:
            told.append(str(error))
        for text in told:
            with suppress(Warning):
                warnings.warn(f"graphscope: {text}", RuntimeWarning, stacklevel=2)


def _conclude(trace: Trace, error: Exception | None) -> None:
    """Works out counts and findings now, for the exception's note or for the explorer to come.

    In a script they wait until they are asked for, or the trace is saved.
    """
    try:
        settled = trace._analysis.settled()
        if error is not None:
            note = rules.culprit(trace._analysis, trace._analysis.findings)
            if note and note not in (notes := vars(error).setdefault("__notes__", [])):
                notes.append(note)
        # Letting go of the analysis frees its diffs.
        trace._source, trace._latest = (lambda: settled), None
    except Exception as fault:  # noqa: BLE001 - recording never raises into the user's code
        with suppress(Warning):
            warnings.warn(f"graphscope could not analyse the trace: {fault!r}", stacklevel=3)


def record(
    verify: object = False, profile: bool = False, save: StrPath | None = None
) -> AbstractContextManager[Trace, None]:
    """Records every stage, pass and partitioner round inside the `with` block.

    An exception propagates as the same object, and the trace is kept up to the failed step.
    `verify=True` also runs the graph around each changing step, on the inputs that `export` saw;
    `verify=inputs` gives the inputs. `profile=True` times the final program on this machine.
    `save` is a `.gscope` file that opens however the process ends; under `torchrun`, one a rank.
    """
    return _Block(verify, profile, save)


def step(
    name: str, graph_module: object, *, traits: Iterable[str] = ()
) -> AbstractContextManager[None]:
    """Names the in-place edit of `graph_module` inside the `with` block as a step.

    `traits` says what the edit is meant to do, so that the rules do not call that a fault.
    """
    from graphscope.capture.recorder import named_step

    return named_step(name, graph_module, traits)
