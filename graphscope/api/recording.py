"""`record` and `step`: the two context managers."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from types import TracebackType

from graphscope.analysis import rules
from graphscope.api.trace import Trace
from graphscope.model.collector import collector_paused
from graphscope.model.notebook import in_notebook


class _Record(AbstractContextManager[Trace, None]):
    def __init__(self, verify: object, profile: bool) -> None:
        self._verify, self._profile = verify, profile

    def __enter__(self) -> Trace:
        from graphscope.capture.recorder import Recorder
        from graphscope.verify import instruments

        self._recorder = Recorder(instruments(self._verify, self._profile))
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
        recording = recorder.recording()
        trace._source = lambda: recording
        if isinstance(error, Exception) or (error is None and in_notebook()):
            with collector_paused():
                _conclude(trace, error)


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


def record(verify: object = False, profile: bool = False) -> AbstractContextManager[Trace, None]:
    """Records every stage, pass and partitioner round inside the `with` block.

    An exception propagates as the same object, and the trace is kept up to the failed step.
    `verify=True` also runs the graph around each changing step, on the inputs that `export` saw;
    `verify=inputs` gives the inputs. `profile=True` times the final program on this machine.
    """
    return _Record(verify, profile)


def step(
    name: str, graph_module: object, *, traits: Iterable[str] = ()
) -> AbstractContextManager[None]:
    """Names the in-place edit of `graph_module` inside the `with` block as a step.

    `traits` says what the edit is meant to do, so that the rules do not call that a fault.
    """
    from graphscope.capture.recorder import named_step

    return named_step(name, graph_module, traits)
