"""The search for the smallest cut of a kept graph on which its pass alone shows its fault."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass

from torch import fx

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.wording import counted
from graphscope.capture.steps.progress import Progress
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.rerun.rerun import rerun
from graphscope.experiments.shrink import random_tensors, suspects
from graphscope.experiments.shrink.branch import on_branch_at_fault
from graphscope.experiments.shrink.companions import Companions
from graphscope.experiments.shrink.fault import Fault, faults_of
from graphscope.experiments.shrink.graph_cut import GraphCut, GraphCutter
from graphscope.experiments.shrink.limits import RADII, OutOfTrialsError, Stop
from graphscope.experiments.shrink.minimize import minimized
from graphscope.experiments.trial import Trial

MOST_RERUNS = 200
_FIRST_SUSPECTS = 3
"""A finding may name every node that has the fault, and one of them is enough."""


@dataclass(frozen=True, slots=True)
class ShrunkPass:
    call: PassCall
    """The pass on the cut, not yet run. It shares nothing with the kept step."""
    fault: Fault | None
    """As the cut shows it. If the pass has none, the cut is one that the pass still changes."""
    analysis: Analysis
    """Of the rerun of `call`, whose first step is the pass."""
    tensors: dict[str, str]
    """For each placeholder or attribute, an expression of `torch` alone.

    In this order, and after `torch.manual_seed(0)`, they give the tensors of `call`.
    """
    needs_real_values: bool
    """Whether `call` has the user's tensors, since no random ones were seen to do."""
    trials: int
    """How often the pass was run."""
    stopped: Stop


def smallest_pass_cut(
    kept: KeptStep, max_trials: int = MOST_RERUNS, rules: Collection[str] | None = None
) -> ShrunkPass:
    """The fault is the pass's exception, or else its gravest finding of one of `rules`, or of any.

    An interrupt gives the best cut so far, once the pass has run on the whole graph.
    """
    with closing(Progress("trials", outermost=True)) as progress:
        search = PassSearch(kept.call, max_trials, rules, progress.show)
        try:
            search = search.inside_branch(kept) or search
            stopped = search.cut_ops()
            search.drop_values()
        except KeyboardInterrupt:
            stopped = "interrupted"
    return search.result(stopped)


@dataclass(frozen=True, slots=True)
class _Best:
    ops: list[fx.Node]
    cut: GraphCut | None
    """None for the whole graph."""
    analysis: Analysis
    fault: Fault | None
    tensors: dict[str, str] | None = None


class PassSearch:
    def __init__(
        self,
        call: PassCall,
        max_trials: int,
        rules: Collection[str] | None,
        show_progress: Callable[[int, str], None] = lambda *_: None,
    ) -> None:
        call.require_function()
        self._call = call
        self._max_trials = max_trials
        self._show_progress = show_progress
        self._cutter = GraphCutter(call)
        self._trials = 0
        self._tried: dict[tuple[fx.Node, ...], bool] = {}
        whole = self._rerun(call, verify=True)
        self._faults = faults_of(whole)
        self.wanted = _gravest(self._faults, rules)
        self._edited = suspects.edited(whole.analysis)
        self._at_fault = suspects.at_fault(self.wanted) if self.wanted else []
        self._companions = Companions(self._cutter.ops, whole.analysis)
        self._best = _Best(self._cutter.ops.all, None, whole.analysis, self.wanted)

    @property
    def ops(self) -> list[fx.Node]:
        """Those of the best cut so far."""
        return self._best.ops

    def inside_branch(self, kept: KeptStep) -> "PassSearch | None":
        """A search of the branch at fault alone, if that shows the fault as a graph of its own."""
        if self.wanted is None or (call := on_branch_at_fault(kept, self.wanted)) is None:
            return None
        inner = PassSearch(call, self._max_trials, {self.wanted.rule or ""}, self._show_progress)
        self._trials = inner._trials = self._trials + inner._trials
        return inner if inner.wanted is not None and inner.wanted.is_same(self.wanted) else None

    def cut_ops(self) -> Stop:
        try:
            for ops in self._first_cuts():
                if ops and self._ops_will_do(ops):
                    minimized(self._best.ops, self._ops_will_do)
                    return "smallest found"
        except OutOfTrialsError:
            return "trial limit"
        return "no cut shows the fault" if self._trials > 1 else "nothing can be cut"

    def drop_values(self) -> None:
        """Puts random tensors in place of the user's. Its few trials are beyond the limit."""
        ops, real = self._best.ops, self._best.cut
        if real is None or real.has_other_tensors:
            return
        with suppress(NotImplementedError, RuntimeError):  # Sparse and quantized tensors have none.
            for tensors in random_tensors.stand_ins(real.tensors):
                if self._will_do(ops, tensors):
                    return

    def result(self, stopped: Stop) -> ShrunkPass:
        best = self._best
        return ShrunkPass(
            call=(best.cut.call if best.cut else self._call).copy(),
            fault=best.fault,
            analysis=best.analysis,
            tensors=best.tensors or {},
            needs_real_values=best.tensors is None,
            trials=self._trials,
            stopped=stopped,
        )

    def _first_cuts(self) -> Iterator[list[fx.Node]]:
        """The likeliest come first: the ops at fault, then ever more of their neighbours."""
        ops = self._cutter.ops
        names = self._at_fault or self._edited or [op.name for op in ops.all[:1]]
        op_names = {node.name for node in ops.with_getitems(ops.all)}
        names = sorted(names, key=lambda name: name not in op_names)
        yield ops.around(names[:1], 0)
        for radius in (0, *RADII):
            yield ops.around(names[:_FIRST_SUSPECTS], radius)
        yield ops.around([*self._at_fault, *self._edited], 1)
        yield ops.all

    def _ops_will_do(self, ops: list[fx.Node]) -> bool:
        key = tuple(self._companions.added_to(ops))
        if key not in self._tried:
            if self._trials >= self._max_trials:
                raise OutOfTrialsError
            self._show_progress(self._trials, f"{counted(len(self._best.ops), 'op')} left")
            self._tried[key] = self._will_do(list(key))
        return self._tried[key]

    def _will_do(self, ops: list[fx.Node], tensors: dict[str, str] | None = None) -> bool:
        """If it does, the cut becomes the best."""
        cut = self._cut(ops, tensors or {})
        if cut is None:
            return False
        trial = self._rerun(cut.call, verify=self.wanted is None or self.wanted.needs_verify)
        faults = faults_of(trial)
        fault = next((fault for fault in faults if self._is_wanted(fault)), None)
        if fault is None and (self.wanted is not None or not self._is_like_whole(trial, faults)):
            return False
        self._best = _Best(ops, cut, trial.analysis, fault, tensors)
        return True

    def _cut(self, ops: list[fx.Node], tensors: Mapping[str, str]) -> GraphCut | None:
        try:
            return self._cutter.cut(ops, random_tensors.evaluated(tensors))
        except Exception:  # noqa: BLE001 - not every edge has a value that can be had or made up
            return None

    def _is_wanted(self, fault: Fault) -> bool:
        """The same fault at another kind of node may be one that the cut itself has made."""
        if self.wanted is None or not self.wanted.is_same(fault):
            return False
        targets = {node.name: node.target for node in self._call.module.graph.nodes}
        found = {targets.get(name) for name in suspects.at_fault(fault)}
        expected = {targets.get(name) for name in self._at_fault}
        return not found or not expected or not found.isdisjoint(expected)

    def _is_like_whole(self, trial: Trial, faults: list[Fault]) -> bool:
        """Whether a pass without a fault makes one of its edits on a cut, and gains no fault."""
        for fault in faults:
            if not any(fault.is_same(known) for known in self._faults):
                return False
        edited = set(suspects.edited(trial.analysis))
        return not self._edited or not edited.isdisjoint(self._edited)

    def _rerun(self, call: PassCall, verify: bool) -> Trial:
        self._trials += 1
        ran = rerun(call, verify=verify)
        return Trial(Analysis(ran.recording), ran.error)


def _gravest(faults: list[Fault], rules: Collection[str] | None) -> Fault | None:
    for fault in faults:
        if fault.cause is not None or rules is None or fault.rule in rules:
            return fault
    return None
