"""Records the steps that run in a `with` block, and never lets a fault of its own escape."""

import importlib
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from graphscope.capture.hooks import install
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, HookedFunction
from graphscope.capture.hooks.listeners import Listening, run_suspended
from graphscope.capture.snapshot.targets import require_graphs, target_of
from graphscope.capture.steps.cpu_clock import CPU_CLOCK
from graphscope.capture.steps.gaps import Gaps
from graphscope.capture.steps.instrument import Instrument
from graphscope.capture.steps.instruments import Instruments
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.requests import StepRequest
from graphscope.capture.steps.saving import Saving
from graphscope.capture.steps.tree import StepTree
from graphscope.capture.steps.versions import too_old, versions
from graphscope.formats.gscope.journal import Journal
from graphscope.model import Accuracy, Check, GraphscopeError, Metric, Recording, Retry
from graphscope.model import traits as known_traits
from graphscope.model.backend import BackendFacts
from graphscope.plugins import entry_points
from graphscope.plugins.installed import facts_of, load_backends
from graphscope.plugins.pass_traits import missing_passes
from graphscope.plugins.registry import frontends

ELSEWHERE = (
    "steps ran in another thread or asyncio task, and were not recorded: use gs.record() there"
)
INTERRUPTED = "the recording was interrupted, so the checks that had not yet run were left out"
FORKED = "this process was forked inside the recording, so its trace has no checks"

_named_blocks: ContextVar[tuple[HookedCall, ...]] = ContextVar("named_blocks", default=())
"""The `gs.step` blocks that the running asyncio task is inside."""


def all_hooks() -> list[AnyHook]:
    """The hooks of every front end in the registry."""
    hooks = []
    for frontend in frontends():
        hooks += importlib.import_module(frontend.hooks_module).hooks()
    return hooks


class Recorder:
    """Records the thread or asyncio task that enters it, once. Recordings may be nested."""

    def __init__(
        self,
        instruments: Iterable[Instrument] = (),
        journal: Journal | None = None,
        warns: bool = True,
    ) -> None:
        self.lineage = LiveLineage()
        self._gaps = Gaps()
        self._gaps.warns = warns
        self._instruments = Instruments(instruments, self._gaps.add_internal_error)
        self._journal = journal
        self._hooks: list[AnyHook] = []
        self._backends: tuple[BackendFacts, ...] = ()
        self._rule_packages: tuple[str, ...] = ()
        self._was_entered = False
        self._tree: StepTree | None = None
        """None outside the block."""
        self._saving: Saving | None = None
        self._recording = Recording((), {})
        self._own_seconds = 0.0
        self._interrupted = False

    # The block

    def __enter__(self) -> "Recorder":
        if self._was_entered:
            raise GraphscopeError(
                "this recording has been used; call gs.record() again for another"
            )
        self._was_entered = True
        run_suspended(self._load_packages)  # Their imports are no part of a recording around this.
        self._tree = StepTree(self.lineage, self._instruments, self._gaps)
        if self._journal is not None:
            self._saving = Saving(self._journal, self._tree)
        self._hooks = all_hooks()
        self._check_installation()
        try:
            install.attach(self, self._hooks)
        except BaseException:
            install.detach(self)
            raise
        self._collections = CPU_CLOCK.collections  # Another thread may end the block.
        self._collections.watch()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        tree = self._tree
        assert tree is not None
        try:
            if isinstance(error, Exception | SystemExit | None):
                self._finish(tree, error)
            else:
                self._finish_at_once(tree, error)
        except BaseException as interrupt:
            self._finish_at_once(tree, interrupt)
            raise
        finally:
            self._collections.unwatch()
            self._keep_results(tree)

    def _finish(self, tree: StepTree, error: BaseException | None) -> None:
        install.detach(self)
        self._check_installation()  # The block may have imported more.
        if tree.calls.running:  # A `gs.step` in another asyncio task is still waiting.
            self._work(tree, "ending the recording", tree.end, tree.calls.running[0], None, error)
        self._work(tree, "ending the recording", tree.finish_pending)
        self._work(
            tree, "looking for changes", lambda: tree.add_unattributed_steps([], everywhere=True)
        )
        self._work(tree, "checking", self._instruments.finish, self.recording(), False)

    def _finish_at_once(self, tree: StepTree, interrupt: BaseException) -> None:
        """Reads no graph and starts no check. It also completes a `_finish` that was cut short."""
        install.detach(self)
        self._interrupted = True
        self._gaps.add(INTERRUPTED, warn=False)
        if tree.calls.running:
            self._work(tree, "ending the recording", tree.abandon, tree.calls.running[0], interrupt)
        self._work(tree, "checking", self._instruments.finish, self.recording(), True)

    def _keep_results(self, tree: StepTree) -> None:
        """Makes the final recording, and lets go of everything else."""
        try:
            tree.progress.close()
        except Exception as error:  # noqa: BLE001
            self._gaps.add_failure("showing progress", error)
        if self._instruments.are_in_forked_child:
            self._gaps.add(FORKED, warn=False)
        self._place_gaps(tree, None)
        results = self._instruments.results
        measured = [result for result in results if isinstance(result, Metric)]
        self._recording = replace(
            self._recording_of(tree),
            checks=tuple(result for result in results if isinstance(result, Check)),
            metrics=(*tree.draft.metrics, *measured),
            accuracies=tuple(result for result in results if isinstance(result, Accuracy)),
            retries=tuple(result for result in results if isinstance(result, Retry)),
            interrupted=self._interrupted,
        )
        self._tree = None
        self._saving = None
        self._journal = None
        self.lineage = LiveLineage()

    def _load_packages(self) -> None:
        loaded = load_backends()
        for gap in loaded.gaps:
            self._gaps.add(gap)
        self._backends = facts_of(loaded)
        self._rule_packages = entry_points.packages_with(entry_points.RULES)

    def _check_installation(self) -> None:
        self._check_versions()
        install.report_moved_modules(self, self._hooks)
        for sentence in missing_passes():
            self._gaps.add(sentence)

    def _check_versions(self) -> None:
        for sentence in too_old():
            self._gaps.add_old_version(sentence)

    # What has been recorded

    def recording(self) -> Recording:
        """All that is recorded so far. It is the same object until there is more."""
        tree = self._tree
        last = self._recording
        if tree is not None:
            has_more = (
                tuple(tree.draft.steps) != last.steps
                or tuple(self._gaps.of_trace) != last.gaps
                or tuple(self._gaps.internal_errors) != last.internal_errors
            )
            if has_more or not last.versions:
                self._recording = self._recording_of(tree)
        return self._recording

    def _recording_of(self, tree: StepTree) -> Recording:
        steps = tuple(tree.draft.steps)
        has_same_steps = steps == self._recording.steps
        return replace(
            self._facts(tree),
            steps=steps,
            lineage=self._recording.lineage if has_same_steps else tree.lineage.recorded(),
            programs=tuple(tree.draft.programs.all),
            ptes=tuple(tree.draft.ptes),
            metrics=tuple(tree.draft.metrics),
        )

    def _facts(self, tree: StepTree) -> Recording:
        """What belongs to the whole trace, without any step."""
        return Recording(
            steps=(),
            versions=versions(),
            gaps=tuple(self._gaps.of_trace),
            internal_errors=tuple(self._gaps.internal_errors),
            model=tree.draft.model,
            backends=self._backends,
            rule_packages=self._rule_packages,
        )

    # What the hooks tell it. Another thread may have ended the block by then.

    def begin(self, call: HookedCall) -> None:
        tree = self._tree
        if tree is None:
            return
        if _is_in_another_tasks_block(tree):
            self.ran_elsewhere()
            return
        if tree.calls.hides(call.callee_id):
            return
        earlier_steps = len(tree.draft.steps)
        self._work(tree, f"recording {call.name}", _begin_call, tree, call)
        latest = len(tree.draft.steps) - 1
        self._place_gaps(tree, latest if latest >= earlier_steps else None)
        self._save(tree)

    def end(self, call: HookedCall, result: object, error: BaseException | None) -> None:
        tree = self._tree
        if tree is not None and (running := tree.calls.find(call)):
            self._work(tree, f"recording {call.name}", tree.end, running, result, error)
            self._place_gaps(tree, running.step.index if running.step else None)
            self._save(tree)

    def abandon(self, call: HookedCall, interrupt: BaseException) -> None:
        tree = self._tree
        if tree is not None and (running := tree.calls.find(call)):
            self._work(tree, f"recording {call.name}", tree.abandon, running, interrupt)
            self._save(tree)

    def report_gap(self, what: str, error: Exception) -> None:
        self._gaps.add_internal_error(what, error)

    def hook_has_moved(self, text: str) -> None:
        self._check_versions()
        self._gaps.add_missing_hook(text)

    def ran_elsewhere(self) -> None:
        self._gaps.add(ELSEWHERE)

    # Doing its own work

    def _work(self, tree: StepTree, what: str, work: Callable[..., None], *arguments: Any) -> None:
        """Runs `work` with the hooks suspended and the clock stopped. An exception is a gap."""
        start = time.perf_counter()
        tree.clock = start - self._own_seconds
        try:
            run_suspended(work, *arguments)
        except Exception as error:  # noqa: BLE001
            self._gaps.add_internal_error(what, error)
        finally:
            if not tree.calls.running:
                tree.reader.let_go()
            self._own_seconds += time.perf_counter() - start

    def _place_gaps(self, tree: StepTree, index: int | None) -> None:
        """Puts the new internal errors on that step, else on the running one or on the trace."""
        for text in self._gaps.take_unplaced():
            if index is not None:
                tree.draft.add_gap(index, text)
            elif tree.calls.innermost is not None:
                tree.draft.add_gap(tree.calls.innermost.index, text)
            else:
                self._gaps.add(text, warn=False)

    def _save(self, tree: StepTree) -> None:
        if self._saving is not None and tree.draft.unsaved:
            self._work(tree, "saving the steps so far", self._write_journal, self._saving, tree)

    def _write_journal(self, saving: Saving, tree: StepTree) -> None:
        # After one failure, such as a full disk, later lines would refer to a lost one.
        self._saving = None
        try:
            saving.write(self._facts(tree))
        except Exception as error:  # noqa: BLE001
            self._gaps.add_failure("saving the steps so far", error)
        else:
            self._saving = saving


def _begin_call(tree: StepTree, call: HookedCall) -> None:
    request = call.function.hook.begin(tree, call)
    if request is not None:
        tree.begin(request, token=call)


def _is_in_another_tasks_block(tree: StepTree) -> bool:
    """Whether a `gs.step` is open whose asyncio task is waiting, while another task runs."""
    for call in tree.calls.running:
        is_named_block = call.step is not None and call.step.request.is_named_block
        if is_named_block and call.token not in _named_blocks.get():
            return True
    return False


@contextmanager
def named_step(name: str, graph_module: object, traits: Iterable[str] = ()) -> Iterator[None]:
    """Makes the block's in-place edit of a graph a step, if there is a recording."""
    if not isinstance(name, str) or not name:
        raise GraphscopeError(f"a step's name must be a non-empty string, not {name!r}")
    require_graphs(graph_module)
    traits = (traits,) if isinstance(traits, str) else tuple(traits)
    for trait in traits:
        if trait not in known_traits.ALL:
            raise GraphscopeError(f"no trait named {trait!r}; use {', '.join(known_traits.ALL)}")

    block = HookedFunction(Hook("", name, _begin_named_block, traits), name)
    call = HookedCall(block, (target_of(graph_module),), {})
    _named_blocks.set((*_named_blocks.get(), call))
    try:
        with Listening(call):
            yield
    finally:
        _named_blocks.set(tuple(other for other in _named_blocks.get() if other is not call))


def _begin_named_block(tree: StepTree, call: HookedCall) -> StepRequest:
    return call.step(call.name, "pass", is_named_block=True)
