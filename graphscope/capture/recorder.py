"""Records the steps that run in a `with` block, and never lets a fault of its own escape."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from typing import Self, TypeVar

from graphscope.capture.hooks import install
from graphscope.capture.hooks.calls import Begin, Hooked
from graphscope.capture.hooks.listeners import suspended
from graphscope.capture.snapshot.targets import require_graphs, target_of
from graphscope.capture.steps.instrument import Instrument
from graphscope.capture.steps.lineage import Genealogy
from graphscope.capture.steps.tree import Frame, Journal
from graphscope.model import Check, FrozenDict, GraphscopeError, Recording

T = TypeVar("T")

_DISTRIBUTIONS = {
    "graphscope": "graphscope-fx",
    "torch": "torch",
    "executorch": "executorch",
    "torchao": "torchao",
}


class Recorder:
    """Records the thread that enters it, once. Recordings may be nested."""

    def __init__(self, instruments: Iterable[Instrument] = ()) -> None:
        self._instruments = tuple(instruments)
        self._journal: Journal | None = None
        self.genealogy = Genealogy()
        self._used = False
        self._recording = Recording((), {})
        self._checks: tuple[Check, ...] = ()
        self._gaps: dict[str, None] = {}
        self._step_gaps: dict[str, None] = {}
        self._warned: set[str] = set()
        self._spent = 0.0

    @property
    def journal(self) -> Journal:
        assert self._journal is not None
        return self._journal

    def __enter__(self) -> Self:
        if self._used:
            raise GraphscopeError(
                "this recording has been used; call gs.record() again for another"
            )
        self._used = True
        self._journal = Journal(self.genealogy, self._instruments, self.fault)
        try:
            install.attach(self)
        except BaseException:
            install.detach(self)
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        install.detach(self)
        journal = self.journal
        try:
            while journal.frames:  # Left open by an interrupt inside a hook.
                self.end(journal.frames[0], None, error)
            self._work("ending the recording", journal.settle)
            self._work("looking for changes", lambda: journal.look_for_changes([], everywhere=True))
            for instrument in self._instruments:
                self._checks += (
                    self._work(f"the check {type(instrument).__name__}", instrument.finish) or ()
                )
        finally:
            self._work("showing progress", journal.progress.close)
            self._mark(None)
            self.recording()
            self._journal, self._instruments, self.genealogy = None, (), Genealogy()

    def recording(self) -> Recording:
        """All that is recorded so far: the same object until there is more."""
        if (journal := self._journal) is not None:
            now, last = (tuple(journal.steps), self._checks, tuple(self._gaps)), self._recording
            if now != (last.steps, last.checks, last.gaps) or not last.versions:
                lineage = journal.genealogy.lineage()
                self._recording = Recording(now[0], lineage, now[1], _versions(), now[2])
        return self._recording

    def begin(self, begin: Begin, call: Hooked) -> Frame | None:
        if (journal := self._journal) is None:  # It was ended by another thread.
            return None
        for frame in journal.frames:
            if frame.opaque or frame.owner == call.owner:
                return None
        count = len(journal.steps)
        opened = self._work(f"recording {call.name}", lambda: begin(journal, call))
        self._mark(len(journal.steps) - 1 if len(journal.steps) > count else None)
        return opened

    def end(self, frame: Frame, result: object, error: BaseException | None) -> None:
        if (journal := self._journal) is not None:
            self._work(f"recording {frame.name}", lambda: journal.close(frame, result, error))
            self._mark(frame.index)

    def fault(self, what: str, error: Exception) -> None:
        text = f"{what} failed: {type(error).__name__}"
        with suppress(Exception):
            text += f": {str(error)[:300]}"
        self._step_gaps[text] = None
        # One broken reader or hook fails again in every step, under each step's name.
        self._warn(text.partition(" failed: ")[2] if what.startswith("recording") else what, text)

    def gap(self, text: str, *, warn: bool = True) -> None:
        self._gaps[text] = None
        if warn:
            self._warn(text, text)

    def _work(self, what: str, work: Callable[[], T]) -> T | None:
        start = time.perf_counter()
        self.journal.clock = start - self._spent
        try:
            with suspended():
                return work()
        except Exception as error:  # noqa: BLE001
            self.fault(what, error)
            return None
        finally:
            if not self.journal.frames:
                self.journal.camera.let_go()
            self._spent += time.perf_counter() - start

    def _mark(self, index: int | None) -> None:
        """Puts the faults since the last call on a step, else on the running one or the trace."""
        if not self._step_gaps:
            return
        gaps, self._step_gaps, journal = self._step_gaps, {}, self.journal
        if index is None and journal.innermost is not None:
            index = journal.innermost.index
        if index is None:
            self._gaps |= gaps
        else:
            journal.amend(index, gaps=tuple(dict.fromkeys(journal.steps[index].gaps) | gaps))

    def _warn(self, cause: str, text: str) -> None:
        if cause in self._warned:
            return
        self._warned.add(cause)
        message = f"graphscope: {text}. The lowering is not affected; the trace has a gap."
        try:
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        except RuntimeWarning:  # The user's filter makes warnings errors, which must not escape.
            print(message, file=sys.stderr)


@contextmanager
def named_step(name: str, graph_module: object) -> Iterator[None]:
    """Makes the block's in-place edit of a graph a step, if there is a recording."""
    if not isinstance(name, str) or not name:
        raise GraphscopeError(f"a step's name must be a non-empty string, not {name!r}")
    require_graphs(graph_module)

    def begin(journal: Journal, call: Hooked) -> Frame:
        return journal.open(call.frame(name, "pass", by_user=True))

    call = Hooked(name, object(), (target_of(graph_module),), {}, lambda *_: None)
    with install.Listening(begin, call):
        yield


def _versions() -> FrozenDict[str]:
    found = {name: _version(name) for name in _DISTRIBUTIONS if name in sys.modules}
    return FrozenDict({name: version for name, version in found.items() if version})


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(_DISTRIBUTIONS[package])
    except metadata.PackageNotFoundError:
        return str(getattr(sys.modules[package], "__version__", ""))
