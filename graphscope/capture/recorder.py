"""Records the steps that run in a `with` block, and never lets a fault of its own escape."""

import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from importlib import metadata
from typing import TypeVar

from graphscope.capture.frontends import (
    aot_autograd,
    dynamo,
    executorch,
    export,
    fx,
    inductor,
    partitioners,
    pt2e,
)
from graphscope.capture.hooks import install
from graphscope.capture.hooks.hook import Begin, Hooked
from graphscope.capture.hooks.listeners import Listening, suspended
from graphscope.capture.snapshot.targets import require_graphs, target_of
from graphscope.capture.steps.instrument import Instrument, Result
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.saving import Saving
from graphscope.capture.steps.tree import StepTree
from graphscope.formats.gscope.journal import Journal
from graphscope.model import Accuracy, Check, FrozenDict, GraphscopeError, Metric, Recording
from graphscope.model import traits as known_traits

_FRONT_ENDS = (fx, partitioners, export, pt2e, executorch, dynamo, aot_autograd, inductor)
HOOKS = tuple(hook for front_end in _FRONT_ENDS for hook in front_end.HOOKS)
T = TypeVar("T")
_named_steps: ContextVar[tuple[object, ...]] = ContextVar("named_steps", default=())
"""The owners of the `gs.step` blocks that the running asyncio task is inside."""


class Recorder:
    """Records the thread or asyncio task that enters it, once. Recordings may be nested."""

    def __init__(
        self, instruments: Iterable[Instrument] = (), journal: Journal | None = None
    ) -> None:
        self._saving = journal and Saving(journal)
        self._instruments = tuple(instruments)
        self._tree: StepTree | None = None
        self.lineage = LiveLineage()
        self._used = False
        self._recording = Recording((), {})
        self._gaps: dict[str, None] = {}
        self._step_gaps: dict[str, None] = {}
        self._warned: set[str] = set()
        self._spent = 0.0
        self._entered_at = _place_of_caller()

    @property
    def tree(self) -> StepTree:
        assert self._tree is not None
        return self._tree

    def __enter__(self) -> "Recorder":
        if self._used:
            raise GraphscopeError(
                "this recording has been used; call gs.record() again for another"
            )
        self._used = True
        self._tree = StepTree(self.lineage, self._instruments, self.report_gap)
        try:
            install.attach(self, HOOKS)
        except BaseException:
            install.detach(self)
            raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        install.detach(self)
        tree, results = self.tree, list[Result]()
        try:
            while tree.calls:  # Left open by an interrupt inside a hook.
                self.end(tree.calls[0], None, error)
            self._work("ending the recording", tree.settle)
            self._work("looking for changes", lambda: tree.look_for_changes([], everywhere=True))
            steps = self.recording()
            interrupted = not isinstance(error, Exception | SystemExit | None)
            for instrument in self._instruments:
                what = f"the check {type(instrument).__name__}"
                results += self._work(what, partial(instrument.finish, steps, interrupted)) or ()
        finally:
            self._work("showing progress", tree.progress.close)
            self._mark(None)
            self._recording = replace(
                self.recording(),
                checks=tuple(each for each in results if isinstance(each, Check)),
                metrics=(*tree.metrics, *(each for each in results if isinstance(each, Metric))),
                accuracies=tuple(each for each in results if isinstance(each, Accuracy)),
            )
            self._tree, self._instruments, self.lineage = None, (), LiveLineage()
            self._saving = None

    def recording(self) -> Recording:
        """All that is recorded so far: the same object until there is more."""
        if (tree := self._tree) is not None:
            now, last = (tuple(tree.steps), tuple(self._gaps)), self._recording
            if now != (last.steps, last.gaps) or not last.versions:
                lineage = last.lineage if now[0] == last.steps else tree.lineage.recorded()
                new = Recording(now[0], lineage, (), _versions(), now[1], ptes=(*tree.ptes,))
                new = replace(new, programs=(*tree.programs.all,), model=tree.model)
                self._recording = replace(new, metrics=(*tree.metrics,))
        return self._recording

    def begin(self, begin: Begin, call: Hooked) -> OpenCall | None:
        if (tree := self._tree) is None:  # It was ended by another thread.
            return None
        for outer in tree.calls:
            if outer.by_user and outer.owner not in _named_steps.get():
                self.gap(install.ELSEWHERE)  # That step's task is waiting, and this is another.
                return None
            if outer.opaque or outer.owner == call.owner:
                return None
        count = len(tree.steps)
        opened = self._work(f"recording {call.name}", lambda: begin(tree, call))
        self._mark(len(tree.steps) - 1 if len(tree.steps) > count else None)
        self._save(tree)
        return opened

    def end(self, opened: OpenCall, result: object, error: BaseException | None) -> None:
        if (tree := self._tree) is not None:
            self._work(f"recording {opened.name}", lambda: tree.close(opened, result, error))
            self._mark(opened.index)
            self._save(tree)

    def _save(self, tree: StepTree) -> None:
        """After one failure, such as a full disk, later lines would refer to a lost one."""
        if tree.amended and (saving := self._saving):
            self._saving = None
            facts = Recording((), versions=_versions(), gaps=tuple(self._gaps), model=tree.model)
            if self._work("saving the steps so far", partial(saving.write, tree, facts)):
                self._saving = saving

    def report_gap(self, what: str, error: Exception) -> None:
        text = f"{what} failed: {type(error).__name__}"
        with suppress(Exception):
            text += f": {str(error)[:300]}"
        self._step_gaps[text] = None
        # One broken reader or hook fails again in every step, under each step's name.
        self._warn(text.partition(" failed: ")[2] if what.startswith("recording") else what, text)

    def gap(self, text: str) -> None:
        self._gaps[text] = None
        self._warn(text, text)

    def _work(self, what: str, work: Callable[[], T]) -> T | None:
        start = time.perf_counter()
        self.tree.clock = start - self._spent
        try:
            with suspended():
                return work()
        except Exception as error:  # noqa: BLE001
            self.report_gap(what, error)
            return None
        finally:
            if not self.tree.calls:
                self.tree.reader.let_go()
            self._spent += time.perf_counter() - start

    def _mark(self, index: int | None) -> None:
        """Puts the faults since the last call on a step, else on the running one or the trace."""
        if not self._step_gaps:
            return
        gaps, self._step_gaps, tree = self._step_gaps, {}, self.tree
        if index is None and tree.innermost is not None:
            index = tree.innermost.index
        if index is None:
            self._gaps |= gaps
        else:
            tree.amend(index, gaps=tuple(dict.fromkeys(tree.steps[index].gaps) | gaps))

    def _warn(self, cause: str, text: str) -> None:
        if cause in self._warned:
            return
        self._warned.add(cause)
        message = f"graphscope: {text}. The lowering is not affected; the trace has a gap."
        try:
            warnings.warn_explicit(message, RuntimeWarning, *self._entered_at)
        except RuntimeWarning:  # The user's filter makes warnings errors, which must not escape.
            print(message, file=sys.stderr)


@contextmanager
def named_step(name: str, graph_module: object, traits: Iterable[str] = ()) -> Iterator[None]:
    """Makes the block's in-place edit of a graph a step, if there is a recording."""
    if not isinstance(name, str) or not name:
        raise GraphscopeError(f"a step's name must be a non-empty string, not {name!r}")
    require_graphs(graph_module)
    traits = (traits,) if isinstance(traits, str) else tuple(traits)
    if unknown := [trait for trait in traits if trait not in known_traits.ALL]:
        raise GraphscopeError(f"no trait named {unknown[0]!r}; use {', '.join(known_traits.ALL)}")

    def begin(tree: StepTree, call: Hooked) -> OpenCall:
        return tree.open(call.step(name, "pass", by_user=True))

    call = Hooked(name, object(), (target_of(graph_module),), {}, traits)
    _named_steps.set((*_named_steps.get(), call.owner))
    try:
        with Listening(begin, call):
            yield
    finally:
        _named_steps.set(tuple(each for each in _named_steps.get() if each is not call.owner))


def _place_of_caller() -> tuple[str, int]:
    """The user's line that led here, which a warning about the recording should name."""
    callers = traceback.walk_stack(sys._getframe())
    frame, line = next(
        each
        for each in callers
        if not each[0].f_globals.get("__name__", "").startswith("graphscope.")
    )
    return frame.f_code.co_filename, line


def _versions() -> FrozenDict[str]:
    packages = filter(sys.modules.get, ("graphscope", "torch", "executorch", "torchao"))
    return FrozenDict({name: version for name in packages if (version := _version(name))})


@cache
def _version(package: str) -> str:
    try:
        return metadata.version("graphscope-fx" if package == "graphscope" else package)
    except metadata.PackageNotFoundError:
        return str(getattr(sys.modules[package], "__version__", ""))
