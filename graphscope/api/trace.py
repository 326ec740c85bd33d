"""The public Trace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from graphscope import formats, model
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.by_source import DelegationRow
from graphscope.analysis.facts.constants import ConstantRow
from graphscope.analysis.facts.delegation import PlacedDelegate
from graphscope.analysis.facts.loading import InputRow, OperatorRow
from graphscope.analysis.facts.passes import PassRow
from graphscope.analysis.facts.runtime_log import Subject
from graphscope.analysis.facts.timing import TimingRow
from graphscope.analysis.figures import Figures
from graphscope.analysis.reports import tables
from graphscope.analysis.wording import NO_STEPS, counted, first_sentence
from graphscope.api import answers, compiles, loading
from graphscope.api.checks import CheckRow, check_rows
from graphscope.api.display import Explorable, Rows
from graphscope.api.findings import Finding, finding_rows
from graphscope.api.keeping import Kept, steps_at_fault
from graphscope.api.naming import not_found
from graphscope.api.own_rules import analysis_with_rules, checked
from graphscope.api.passes import passes
from graphscope.api.rows import Delegate, Event, History, NotDelegated
from graphscope.api.sharing import offline_page, without_source
from graphscope.api.snapshot import Node, Snapshot
from graphscope.api.step import Step
from graphscope.api.summary import Summary
from graphscope.api.values import value_readers
from graphscope.formats.paths import StrPath
from graphscope.model.step import GRAPH_BREAK, RECOMPILE
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.experiments.rerun.kept import KeptStep
    from graphscope.explorer.content import Content


class Trace(Explorable):
    """A recorded lowering: every stage, pass and partitioner round, as a tree of steps."""

    def __init__(self, source: Callable[[], model.Recording], kept: Kept | None = None) -> None:
        """`source` gives the recording so far, which grows while the `with` block runs."""
        self._source = source
        self._kept = kept or Kept()
        self._latest: Analysis | None = None
        self._handles: dict[int, Step] = {}

    @property
    def steps(self) -> list[Step]:
        """In call order, parents first."""
        return [self._step(step.index) for step in self._analysis.steps]

    def find(self, name: str) -> Step:
        """The first step of that name that changed the graph or raised, else the first.

        A method's step, such as `XNNPACKQuantizer.annotate`, is also found by its last part.
        Of the runs that `keep=` has kept, one with an error or a warning comes first.
        """
        analysis = self._analysis
        if not analysis.steps:
            raise model.NotFoundError(f"no step named {name!r}; the trace has {NO_STEPS}")
        named = [step for step in analysis.steps if step.name == name]
        named = named or [step for step in analysis.steps if step.name.rpartition(".")[2] == name]
        if not named:
            raise not_found("step", name, (step.name for step in analysis.steps))
        if kept := [step for step in named if step.index in self._kept.steps]:
            named = steps_at_fault(analysis, kept) or kept
        telling = (step for step in named if step.error or analysis.changed(step.index))
        return self._step(next(telling, named[0]).index)

    def first(self, predicate: Callable[[Snapshot], object]) -> Step | None:
        """The first innermost step after which `predicate(snapshot)` is true, or None.

        For a step over several methods the predicate is asked about each method.
        """

        @cache
        def holds(graph: model.Graph | None) -> bool:
            if graph is None:
                return False
            snapshot = Snapshot(graph, "snapshot", self)
            parts = snapshot.subgraphs.values() if graph.methods else [snapshot]
            return any(predicate(part) for part in parts)

        for step, side in self._analysis.boundaries:
            if side == "after" and holds(step.after):
                # If it held already, the stage around the step made it so.
                for outer in self._analysis.ancestors(step.index):
                    if not (holds(step.before) and holds(outer.after)):
                        break
                    step = outer
                return self._step(step.index)
        return None

    @property
    def findings(self) -> list[Finding]:
        """What is wrong, the step that introduced it, and the nodes."""
        return finding_rows(self._analysis, self._analysis.findings, self._step)

    @property
    def checks(self) -> list[CheckRow]:
        """Each link that `verify` owes an answer on, those that it could not run too."""
        return check_rows(self._analysis, self._step)

    def check(self, rule: Callable[[Snapshot], Iterable[Node] | None]) -> list[Finding]:
        """The findings of your own rule, which gives the nodes of a graph that break it.

        Each is on the innermost step after which the fault lasts, as for the built-in rules.
        """
        return finding_rows(self._analysis, checked(self, rule), self._step)

    @property
    def gaps(self) -> list[str]:
        """What could not be recorded or worked out, as sentences."""
        return list(self._analysis.gaps)

    @property
    def internal_errors(self) -> list[str]:
        """The gaps where graphscope itself failed, so that a fault may have been missed."""
        return list(self._analysis.internal_errors)

    @property
    def figures(self) -> list[Figures]:
        """The numbers of each method of each program's result. None is unknown."""
        return answers.figures(self._analysis)

    @property
    def passes(self) -> list[PassRow]:
        """Each distinct pass: how often it ran, how often it changed the graph, its CPU time."""
        return passes(self._analysis)

    @property
    def delegates(self) -> list[Delegate]:
        """Those of each result."""
        analysis = self._analysis
        rows = map(self._delegate, analysis.delegates)
        return Rows(
            rows, lambda: tables.delegates_table(analysis, analysis.delegates, analysis.methods)
        )

    @property
    def not_delegated(self) -> list[NotDelegated]:
        """Each operator that is outside every delegate after its method's last round."""
        analysis = self._analysis
        rows = []
        for facts in analysis.methods:
            model_name, method = facts.owner.model, facts.owner.method
            for op in facts.left_out or ():
                name, target = op.node.name, op.node.target
                rows.append(NotDelegated(model_name, method, name, op.path, target, [*op.reasons]))
        return Rows(rows, lambda: tables.not_delegated_table(analysis, analysis.methods))

    @property
    def constants(self) -> list[ConstantRow]:
        """The parameters, buffers and lifted tensors of each result, delegates included."""
        rows = self._analysis.constants
        return Rows(rows, lambda: tables.constants_table(rows, self._analysis.delegates))

    @property
    def summary(self) -> Summary:
        """The overview. `str()` of it is Markdown."""
        return Summary(self._analysis.overview, self._content)

    @property
    def delegation(self) -> list[DelegationRow]:
        """What stayed outside the delegates: a row for each source line."""
        return answers.delegation(self._analysis)

    @property
    def accuracy(self) -> list[answers.AccuracyRow]:
        """The SQNR of each quantized layer, in running order. It needs `verify`."""
        return answers.accuracy(self._analysis)

    @property
    def size(self) -> list[answers.SizeRow]:
        """Each `.pte` by part. A model's bytes add up to the length of its files."""
        return answers.size(self._analysis)

    @property
    def memory(self) -> list[answers.MemoryRow]:
        """Each planned arena of each method, with what is live at its peak."""
        return answers.memory(self._analysis)

    @property
    def timing(self) -> list[TimingRow]:
        """Each op and delegate call of each `.pte`. It needs `profile` or an ETDump."""
        return answers.timing(self._analysis)

    @property
    def operators(self) -> list[OperatorRow]:
        """What the runtime must link to load each `.pte`: a row for each kernel and backend."""
        return loading.operators(self._analysis)

    @property
    def inputs(self) -> list[InputRow]:
        """What each method of each `.pte` demands of its inputs: dtype, sizes and layout."""
        return loading.inputs(self._analysis)

    def locate(self, text: str) -> list[Node]:
        """The nodes of the `.pte` that a line of the runtime's log, or a whole log, is about."""

        def node_of(subject: Subject) -> Node:
            snapshot = self._step(subject.step).after
            assert snapshot is not None
            return snapshot[subject.path]

        return loading.locate(self._analysis, text, node_of)

    @property
    def graph_breaks(self) -> list[compiles.RemarkRow]:
        """Each place where Dynamo ended a graph or gave up on a frame, and why."""
        return compiles.remarks(self._analysis, GRAPH_BREAK)

    @property
    def recompiles(self) -> list[compiles.RemarkRow]:
        """Each time that a frame was compiled again, with the guard that had failed."""
        return compiles.remarks(self._analysis, RECOMPILE)

    @property
    def saved_for_backward(self) -> list[compiles.SavedRow]:
        """Each tensor that a compiled forward graph keeps for its backward, the largest first."""
        return compiles.saved(self._analysis)

    @property
    def kernels(self) -> list[compiles.KernelRow]:
        """Each call of a kernel that Inductor made, with its nodes and its source."""
        return compiles.kernels(self._analysis)

    def history(self, step: Step | int | str, path: str | Node) -> History:
        """The life of the node at `path` after a step, or of one that the step removed."""
        step = self._resolve(step)
        wanted = path.path if isinstance(path, Node) else path
        graphs = [graph for graph in (step._data.after, step._data.before) if graph is not None]
        if not any(graph.locate(wanted) for graph in graphs):
            paths = (known for graph in graphs for known, _ in graph.walk())
            raise not_found("node", wanted, paths)
        # A removed Node may have left its name to another.
        is_removed = isinstance(path, Node) and path in step.diff.removed
        life = self._analysis.history(step.index, wanted, "before" if is_removed else None)
        origins = [getattr(self._step(index), side)[name] for index, name, side in life.origins]
        created_by = None if life.created_by is None else self._step(life.created_by)
        events = [
            Event(event.kind, self._step(event.step), event.path, event.detail, event.partly)
            for event in life.events
        ]
        return History(origins, created_by, events)

    def save(self, path: StrPath, *, source: bool = True) -> None:
        """Writes a `.gscope` file. `source=False` leaves out source lines and file paths."""
        formats.save(self._shareable(source), path)

    def to_html(self, path: StrPath, *, source: bool = True) -> None:
        """Writes one page that shows the trace offline. `source` is as for `save`."""
        from graphscope.explorer.content import Content

        page = offline_page(Content(shared_analysis(self, source)))
        formats.write_atomically(path, page.encode())

    @property
    def _analysis(self) -> Analysis:
        recording = self._source()
        if self._latest is None or self._latest.recording is not recording:
            self._latest = analysis_with_rules(recording)
        return self._latest

    def _shareable(self, source: bool) -> model.Recording:
        recording = self._analysis.with_summary()
        return recording if source else without_source(recording)

    def _step(self, index: int) -> Step:
        if index not in self._handles:
            self._handles[index] = Step(self, index)
        return self._handles[index]

    @property
    def _kept_steps(self) -> Mapping[int, "KeptStep"]:
        return self._kept.steps

    def _rerun(self, index: int, new_pass: object) -> "Trace":
        recording, kept = self._kept.rerun(self._analysis, index, new_pass)
        return _Rerun(lambda: recording, kept)

    def _delegate(self, placed: PlacedDelegate) -> Delegate:
        lowered = placed.lowered
        return Delegate(
            model=placed.owner.model,
            method=placed.owner.method,
            key=placed.key,
            backend=lowered.backend,
            round=None if lowered.round_step is None else self._step(lowered.round_step),
            size=lowered.size,
            compile_specs=dict(lowered.compile_specs),
            info=lowered.info,
            weights=lowered.weights,
        )

    def _resolve(self, step: Step | int | str) -> Step:
        if isinstance(step, str):
            return self.find(step)
        if isinstance(step, Step) and step._trace is self:
            return step
        count = len(self._analysis.steps)
        if isinstance(step, int) and -count <= step < count:
            return self._step(step % count)
        raise model.NotFoundError(
            f"{step!r} is not a step of this trace; pass one of its {count} steps, "
            "or its index or name"
        )

    def _content(self) -> "Content":
        from graphscope.explorer.content import Content

        return Content(self._analysis, values=value_readers(self._kept_steps))

    def __repr__(self) -> str:
        analysis = self._analysis
        remarks = [_stage_names(analysis) if analysis.steps else f"with {NO_STEPS}"]
        ended = (step for step, side in analysis.boundaries if side == "after")
        if failed := next((step for step in ended if step.error), None):
            remarks.append(f"{failed.name} raised")
        # The rules' gaps are left out, since a repr must not run the rules.
        if gaps := analysis.recorded_gaps:
            sentence, _ = first_sentence(gaps[0])
            remarks.append(f"{counted(len(gaps), 'gap')}: {sentence}")
        return visible(f"<Trace {'; '.join(remarks)}>")


class _Rerun(Trace):
    """The trace of one pass. It opens on that pass's diff, and not on an overview."""

    def _content(self) -> "Content":
        return replace(super()._content(), start=0 if self._analysis.steps else None)


def analysis_of(trace: Trace) -> Analysis:
    """What has been worked out about a trace, for graphscope's own command line and reports."""
    return trace._analysis


def shared_analysis(trace: Trace, source: bool) -> Analysis:
    """What a page for others shows of a trace."""
    return trace._analysis if source else Analysis(trace._shareable(source))


def _stage_names(analysis: Analysis) -> str:
    names = list(dict.fromkeys(step.name for step in analysis.children(None)))
    if len(names) > 6:
        names = [*names[:3], "…", *names[-2:]]
    return f"of {counted(len(analysis.steps), 'step')}: {', '.join(names)}"
