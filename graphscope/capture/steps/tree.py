"""Builds the tree of steps, with a snapshot as each begins and ends."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from torch.export import ExportedProgram

from graphscope.capture.snapshot.meta import ReportGap
from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.snapshot.targets import LiveGraph, LiveGraphs, live_graphs_of
from graphscope.capture.steps.edit_detector import EditDetector, differs
from graphscope.capture.steps.failures import chain, failure_of, node_in_hand
from graphscope.capture.steps.instrument import Call, Instrument, Live
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.programs import (
    UNREAD,
    Method,
    Programs,
    find_method,
    grafted,
    hand_back,
)
from graphscope.capture.steps.progress import Progress
from graphscope.model import Graph, Metric, Parent, Pte, Remark, Step


class StepTree:
    def __init__(
        self, lineage: LiveLineage, instruments: tuple[Instrument, ...], report_gap: ReportGap
    ) -> None:
        self.steps: list[Step] = []
        self.amended: set[int] = set()
        """The steps that are new or have changed since this was last cleared."""
        self.calls: list[OpenCall] = []
        self.lineage = lineage
        self.reader = SnapshotReader(report_gap, self.lineage.identify)
        self.programs = Programs()
        self.model: str | None = None
        self.ptes: list[Pte] = []
        self.metrics: list[Metric] = []
        self.put_off: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        """For a graph that a tool may take up later, the step under which that belongs."""
        self.named_data: dict[tuple[int, str], list[tuple[int, ...]]] = {}
        """By a partition's output node and a key: each node that it is for, with its readers."""
        self.progress = Progress()
        self.clock = 0.0
        """The time in seconds. It stands still while the recorder works."""
        self.unfinished: Any = None
        """A run of small calls that make one step. It has `finish()`, called when any other is."""
        self._edits = EditDetector(self.reader, self.lineage, report_gap)
        self._instruments = instruments
        self._report_gap = report_gap

    @property
    def innermost(self) -> OpenCall | None:
        """The innermost step that is running."""
        for opened in reversed(self.calls):
            if opened.index is not None:
                return opened
        return None

    @property
    def inside_tool(self) -> bool:
        """Whether the running step is the work of a tool, as opposed to a `gs.step` or none."""
        return (parent := self.innermost) is not None and not parent.by_user

    def around(self, context: type) -> OpenCall | None:
        """The innermost running call with that kind of context."""
        return next((each for each in reversed(self.calls) if type(each.context) is context), None)

    def aside(self, opened: OpenCall) -> OpenCall:
        self.calls.append(opened)
        return opened

    def open(self, opened: OpenCall) -> OpenCall:
        """Begins a step, unless it works on a helper graph and not on the enclosing step's."""
        self.settle()
        parent, graphs = self.innermost, live_graphs_of(opened.target)
        if parent is None:
            self.look_for_changes(list(graphs.values()))
        readings = self.reader.readings
        methods = self.methods_of(graphs, opened)
        if methods is None:
            return self.aside(OpenCall(opaque=True))
        self.reader.let_go(but_since=readings)
        opened.methods, opened.given = methods, list(graphs.values())
        if parent is not None and parent.watched:
            self._own_edits(parent, methods)
        step = self.add(opened, self._joined(methods))
        opened.index, opened.start = step.index, self.clock
        self.calls.append(opened)
        self.lineage.step_boundary()
        self.lineage.hands_on = False
        opened.call = self._announce(step, opened, self._live(opened.target, methods))
        return opened

    def close(self, opened: OpenCall, result: object, error: BaseException | None) -> None:
        if opened not in self.calls:
            return
        while self.calls[-1] is not opened:
            self.close(self.calls[-1], None, error)
        opened.error = error
        try:
            if opened.index is not None:
                self.settle()
            if error is None and opened.returned:
                opened.returned(result)
            if error is not None and opened.handled and opened.handled(error):
                error = None
            if opened.index is not None:
                self._end_step(opened, opened.index, result, error)
            if opened.ended:
                opened.ended()
        finally:
            self.calls.remove(opened)
            # The hooks' closures and the call hold each other, and with that, graphs.
            opened.returned = opened.ended = opened.handled = opened.context = None
            opened.error = opened.raised_below = None
            self.lineage.hands_on = self.innermost is None

    def settle(self) -> None:
        unfinished, self.unfinished = self.unfinished, None
        if unfinished is not None:
            unfinished.finish()

    def add(self, opened: OpenCall, before: Graph | None) -> Step:
        parent, methods, index = self.innermost, opened.methods, len(self.steps)
        above = parent.index if parent and opened.under is None else opened.under
        around = None if above is None else self.steps[above]
        if around and opened.under is not None:
            program = around.program or 0
        elif around and opened.apart:
            program = self.programs.split(
                Parent(around.program or 0, index - 1), model=opened.model
            )
        elif around and any(method.outer for method in methods):
            program = around.program or 0
        else:
            program = self.programs.given(methods, opened.apart, opened.model)
        step = Step(
            index,
            opened.name,
            opened.kind or "pass",
            around.index if around else None,
            methods[0].name if len(methods) == 1 else None,
            before,
            program=program,
            traits=opened.traits,
            callee=opened.callee,
            source=opened.source,
        )
        self.steps.append(step)
        self.amended.add(index)
        self.progress.show(len(self.steps), step.name)
        return step

    def amend(self, index: int, **fields: Any) -> None:
        self.steps[index] = replace(self.steps[index], **fields)
        self.amended.add(index)

    def remark(self, index: int, remark: Remark) -> None:
        self.amend(index, remarks=tuple(dict.fromkeys((*self.steps[index].remarks, remark))))

    def insert(self, opened: OpenCall, before: Graph | None) -> Step:
        """Adds a step that is over. Its one method has the graph that it left."""
        (method,) = opened.methods
        step = self.add(opened, before)
        self.amend(step.index, after=self._joined([method]))
        given = None if before is None else Live(None, None, before, self.lineage.so_far)
        call = self._announce(step, opened, given)
        self._tell("closed", call, self._live(method.live.target, [method]), None, False)
        return step

    def _own_edits(self, parent: OpenCall, methods: list[Method]) -> None:
        for method in methods:
            outer = method.outer
            if outer and not method.branch and differs(outer.graph, method.graph):
                self.insert(OpenCall(name=parent.name, kind="pass", methods=[method]), outer.graph)

    def look_for_changes(self, graphs: list[LiveGraph], *, everywhere: bool = False) -> None:
        for before, method in self._edits.changes(graphs, everywhere=everywhere):
            opened = OpenCall(name="unattributed", kind="unattributed", methods=[method])
            step = self.insert(opened, before)
            self.programs.left([method], step.program or 0, step.index)
            self._edits.remember(method)

    def methods_of(self, graphs: LiveGraphs, opened: OpenCall) -> list[Method] | None:
        """Takes the snapshots that a step begins with. None if its graph is a helper's."""
        parent = self.innermost
        welcome = not self.inside_tool or opened.by_user or opened.apart
        methods = []
        for name, live in graphs.items():
            found = None
            if parent is not None and not opened.apart:
                candidates = sorted(parent.methods, key=lambda method: method.name != name)
                found = find_method(live, candidates, self.lineage)
            if found is not None:
                outer, branch = found
                method = replace(outer, live=live, outer=outer, branch=branch)
            elif not welcome:
                return None
            else:
                known = None if opened.apart else self._edits.recall(live)
                method = (known and known.method(live)) or Method(live, UNREAD)
            method.name = name or method.name or opened.method
            if not method.branch:
                method.weights = opened.weights or self._weights_around() or method.weights
            self.read(method, live)
            methods.append(method)
        return methods if methods or welcome else None

    def leave(
        self, index: int, given: list[LiveGraph], methods: list[Method], raised: bool = False
    ) -> None:
        """Hands what a step left to the enclosing step or, if there is none, to the next."""
        for outer in self.calls:
            outer.methods = hand_back(methods, outer.methods)
        if all(method.outer is None for method in methods):
            self.programs.left(methods, self.steps[index].program or 0, len(self.steps) - 1)
            self._edits.after_step(given, methods, raised)

    def _weights_around(self) -> ExportedProgram | None:
        """The program of a pass manager or an adapter between this step and the enclosing one."""
        for opened in reversed(self.calls):
            if opened.index is not None:
                break
            if opened.weights is not None:
                return opened.weights
        return None

    def read(self, method: Method, live: LiveGraph) -> None:
        method.live = live
        try:
            if method.branch:
                method.graph = grafted(method.graph, method.branch, self.reader.read(live))
            else:
                method.weights = live.program or method.weights
                method.graph = self.reader.read(live, method.weights)
        except Exception as error:  # noqa: BLE001
            self._report_gap("taking a snapshot", error)
            method.graph = UNREAD

    def _end_step(
        self, opened: OpenCall, index: int, result: object, error: BaseException | None
    ) -> None:
        step = self.steps[index]
        if step.parent is None:
            self.reader.reread_delegates()
        target = None if result is None else opened.gives(result)
        passed_on = error is not None and any(each is opened.raised_below for each in chain(error))
        if target is not None:
            opened.methods = self._continued(opened, live_graphs_of(target))
        elif error is None or not (passed_on or opened.kind == "round"):
            target = self._reread(opened, error)
        after = self._joined(opened.methods)
        self.amend(index, after=after, seconds=max(0.0, self.clock - opened.start))
        if error is not None:
            if not passed_on:
                opened.in_hand = node_in_hand(error, step.before, after, self.lineage.id_of)
            self.amend(index, error=failure_of(error, after, opened.in_hand))
            for outer in self.calls:
                outer.raised_below, outer.in_hand = error, opened.in_hand
        self.lineage.step_boundary()
        if step.parent is None and opened.apart and opened.kind == "stage":
            self._edits.after_step(opened.given, [], False)  # What it left is the compiler's own.
        elif step.parent is None or not opened.apart:
            self.leave(index, opened.given, opened.methods, error is not None)
        if opened.under is not None:
            self._complete(self.steps[index])
        if opened.call is not None:
            live = None if target is None else self._live(target, opened.methods)
            self._tell("closed", opened.call, live, result, error is not None)

    def _complete(self, late: Step) -> None:
        """The steps around a part that was put off end with what that part left."""
        index = late.parent
        while index is not None and self.steps[index].program == late.program:
            step = self.steps[index]
            if step.after and late.after and late.method and late.method in step.after.methods:
                after = grafted(step.after, (late.method,), late.after)
                self.amend(index, after=after, seconds=step.seconds + late.seconds)
            index = step.parent

    def _reread(self, opened: OpenCall, error: BaseException | None) -> Any:
        """A step that returns no graph has edited in place: its own, or the last that it made."""
        in_place = opened.by_user or (opened.kind in ("pass", "query") and error is None)
        for position, method in enumerate(opened.methods):
            live = opened.given[position] if in_place else method.live
            self.read(method, live.refreshed())
        targets = {method.name: method.live.target for method in opened.methods}
        return next(iter(targets.values())) if len(targets) == 1 else targets or None

    def _continued(self, opened: OpenCall, graphs: LiveGraphs) -> list[Method]:
        methods = []
        for name, live in graphs.items():
            same = (s for s in opened.methods if s.name == name or len(opened.methods) == 1)
            old = next(same, None)
            method = replace(old) if old else Method(live, UNREAD)
            method.name = name or method.name
            self.read(method, live)
            methods.append(method)
        return methods

    def _joined(self, methods: list[Method]) -> Graph | None:
        if any(method.graph is UNREAD for method in methods):
            return None
        return self.reader.join({method.name: method.graph for method in methods})

    def _live(self, target: Any, methods: list[Method]) -> Live | None:
        if (graph := self._joined(methods)) is None:
            return None
        if len(methods) > 1:
            return Live(target, None, graph, self.lineage.so_far)
        weights = methods[0].weights if methods[0].live.program is None else None
        return Live(target, weights, graph, self.lineage.so_far, methods[0].branch)

    def _announce(self, step: Step, opened: OpenCall, before: Live | None) -> Call:
        call = Call(
            step.index,
            step.name,
            step.kind,
            step.parent,
            step.method,
            opened.args,
            opened.kwargs,
            step.program or 0,
            step.traits,
            self.programs.all,
            opened.examples,
        )
        self._tell("opened", call, before)
        return call

    def _tell(self, event: str, *arguments: object) -> None:
        for instrument in self._instruments:
            try:
                getattr(instrument, event)(*arguments)
            except Exception as error:  # noqa: BLE001
                self._report_gap(f"the check {type(instrument).__name__}", error)
