"""Builds the tree of steps from what the hooks ask for as calls begin and end."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from graphscope.capture.snapshot.reader import SnapshotReader
from graphscope.capture.snapshot.targets import LiveGraph, live_graphs_of
from graphscope.capture.steps.calls import CallStack, RunningCall, RunningStep
from graphscope.capture.steps.cpu_clock import CPU_CLOCK
from graphscope.capture.steps.discards import Discards
from graphscope.capture.steps.draft import Draft
from graphscope.capture.steps.edit_detector import differs
from graphscope.capture.steps.failures import chain, failure_of, node_in_hand
from graphscope.capture.steps.gaps import Gaps
from graphscope.capture.steps.instrument import Call, Live
from graphscope.capture.steps.instruments import Instruments
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.programs import TrackedGraph, update_outer, with_part
from graphscope.capture.steps.progress import Progress
from graphscope.capture.steps.requests import HIDE, CallRequest, Request, StepRequest
from graphscope.capture.steps.tracker import GraphTracker
from graphscope.model import Graph, Parent, Step
from graphscope.model.traits import SKIPPED

State = TypeVar("State")

CUT_SHORT = "an interrupt came while this step was being recorded, so its result may be missing"


class StepTree:
    def __init__(self, lineage: LiveLineage, instruments: Instruments, gaps: Gaps) -> None:
        report_gap = gaps.add_internal_error
        self.draft = Draft()
        self.discards = Discards(self.draft)
        self.calls = CallStack()
        self.lineage = lineage
        self.reader = SnapshotReader(report_gap, lineage.identify)
        self.tracker = GraphTracker(self.calls, self.reader, lineage, report_gap)
        self.progress = Progress()
        self.clock = 0.0
        """The time in seconds. It stands still while the recorder works."""
        self._instruments = instruments
        self._gaps = gaps
        self._states: dict[type, Any] = {}
        self._pending: Callable[[], None] | None = None

    # The life of a call

    def begin(self, request: Request, token: object = None) -> RunningCall:
        """A step without a token is implied: it lasts until `end_implied_step` or its parent."""
        if isinstance(request, CallRequest):
            call = RunningCall(token, request)
            self.calls.running.append(call)
        else:
            call = self._begin_step(request, token)
        if call.request.handler is not None:
            self._guarded(call, call.request.handler.began)
        return call

    def end(self, call: RunningCall, result: object, error: BaseException | None) -> None:
        while self.calls.running[-1] is not call:
            self.end(self.calls.running[-1], None, error)
        handler = call.request.handler
        if call.step is not None:
            self._guarded(call, self.finish_pending)
        if handler is not None and error is None:
            self._guarded(call, handler.returned, result)
        if call.step is not None:
            self._guarded(call, self._end_step, call.step, result, error)
        if handler is not None:
            self._guarded(call, handler.ended, error)
        self._pop()

    def end_implied_step(self) -> None:
        """Ends the innermost call, if it is an implied step."""
        if self.calls.running and self.calls.running[-1].token is None:
            self.end(self.calls.running[-1], None, None)

    def abandon(self, call: RunningCall, interrupt: BaseException) -> None:
        """Ends a call and those inside it at once, without a snapshot."""
        while call in self.calls.running:
            running = self.calls.running[-1].step
            if running is not None:
                step = self.draft.steps[running.index]
                if step.after is None:
                    failure = failure_of(interrupt, None, None)
                    self.draft.amend(
                        step.index, after=step.before, error=failure, cpu_seconds=_cpu_of(running)
                    )
                self.draft.add_gap(step.index, CUT_SHORT)
            self._pop()

    # What front ends do beside asking for steps

    def state(self, state_class: type[State]) -> State:
        """The one object of that class in this recording, for a front end's lasting state."""
        if state_class not in self._states:
            self._states[state_class] = state_class()
        state: State = self._states[state_class]
        return state

    def add_step(
        self, request: StepRequest, graphs: list[TrackedGraph], before: Graph | None
    ) -> Step:
        """Adds a step inside the running one. Instruments are not told of it."""
        parent = request.late_part_of
        if parent is None and self.calls.innermost is not None:
            parent = self.calls.innermost.index
        step = Step(
            index=len(self.draft.steps),
            name=request.name,
            kind=request.kind,
            parent=parent,
            method=graphs[0].method if len(graphs) == 1 else None,
            before=before,
            program=self._program_for(request, graphs, parent),
            traits=request.traits,
            callee=request.callee,
            source=request.source,
        )
        self.draft.append(step)
        self.draft.model = self.draft.model or request.model
        self.progress.show(len(self.draft.steps), step.name)
        return step

    def add_ended_step(
        self, request: StepRequest, graph: TrackedGraph, before: Graph | None
    ) -> Step:
        """Adds a step that is already over, and has left `graph`."""
        step = self.add_step(request, [graph], before)
        self.draft.amend(step.index, after=self.tracker.snapshot_of([graph]))
        given = None if before is None else Live(None, None, before, self.lineage.so_far)
        self._show_instruments(step, request, given)
        left = self.tracker.for_instruments(graph.live.target, [graph])
        self._instruments.closed(step.index, left, None, raised=False)
        return step

    def add_gap(self, text: str) -> None:
        """Warns of something in the running step that cannot be recorded."""
        self._gaps.add(text)
        if self.calls.innermost is not None:
            self.draft.add_gap(self.calls.innermost.index, text)

    def add_unattributed_steps(self, given: list[LiveGraph], *, everywhere: bool = False) -> None:
        """Adds a step for each edit that was made since the last outermost step."""
        for edit in self.tracker.edits.find_edits(given, everywhere=everywhere):
            request = StepRequest("unattributed", "unattributed")
            step = self.add_ended_step(request, edit.graph, edit.before)
            self.draft.programs.note_left([edit.graph], _program_of(step), step.index)
            self.tracker.edits.remember(edit.graph)

    def pass_on(
        self, index: int, given: list[LiveGraph], left: list[TrackedGraph], raised: bool = False
    ) -> None:
        """Gives what a step left to the enclosing steps or, if there are none, to the next step."""
        for outer in self.calls.steps():
            outer.graphs = update_outer(left, outer.graphs)
        if all(graph.outer is None for graph in left):
            program = _program_of(self.draft.steps[index])
            self.draft.programs.note_left(left, program, len(self.draft.steps) - 1)
            self.tracker.edits.after_step(given, left, raised)

    def before_next_step(self, finish: Callable[[], None]) -> None:
        """For a step that is made of many calls: `finish` runs when another begins or ends."""
        self._pending = finish

    def finish_pending(self) -> None:
        finish = self._pending
        self._pending = None
        if finish is not None:
            finish()

    # Beginning a step

    def _begin_step(self, request: StepRequest, token: object) -> RunningCall:
        self.finish_pending()
        given = list(live_graphs_of(request.target).values())
        if self.calls.innermost is None:
            self.add_unattributed_steps(given)
        earlier_readings = self.reader.readings
        graphs = self.tracker.read_given(request)
        if graphs is None:
            return self.begin(HIDE, token)
        self.reader.let_go(but_since=earlier_readings)
        self._note_discards_before(graphs)
        self._add_edits_of_outer_step(graphs)

        step = self.add_step(request, graphs, self.tracker.snapshot_of(graphs))
        running = RunningStep(
            index=step.index,
            name=step.name,
            kind=step.kind,
            graphs=graphs,
            shows_own_edits=request.shows_own_edits,
            request=request,
            given=given,
            began_at=self.clock,
            cpu_at_begin=CPU_CLOCK.now(),
            handled=sys.exc_info()[1],
        )
        call = RunningCall(token, request, running)
        self.calls.running.append(call)
        if request.handler is not None:
            request.handler.step = running
        self.lineage.step_boundary()
        self.lineage.is_between_steps = False
        self._show_instruments(step, request, self.tracker.for_instruments(request.target, graphs))
        return call

    def _note_discards_before(self, graphs: list[TrackedGraph]) -> None:
        outer_step = self.calls.innermost
        if outer_step is None:
            return
        parent = outer_step.index
        for graph in graphs:
            if graph.outer is None or graph.outer.snapshot is graph.snapshot:
                continue
            if self.discards.goes_on_with(graph.snapshot, graph.method, parent, since=parent):
                graph.outer.snapshot = graph.snapshot

    def _add_edits_of_outer_step(self, graphs: list[TrackedGraph]) -> None:
        outer_step = self.calls.innermost
        if outer_step is None or not outer_step.shows_own_edits:
            return
        for graph in graphs:
            if graph.outer and not graph.branch and differs(graph.outer.snapshot, graph.snapshot):
                request = StepRequest(outer_step.name, "pass")
                self.add_ended_step(request, graph, graph.outer.snapshot)

    def _program_for(
        self, request: StepRequest, graphs: list[TrackedGraph], parent: int | None
    ) -> int:
        if parent is not None:
            outer_program = _program_of(self.draft.steps[parent])
            if request.late_part_of is not None:
                return outer_program
            if request.own_program:
                split_from = Parent(outer_program, len(self.draft.steps) - 1)
                return self.draft.programs.add([split_from], request.model)
            if any(graph.outer for graph in graphs):
                return outer_program
        return self.draft.programs.choose(graphs, request.own_program, request.model)

    def _show_instruments(self, step: Step, request: StepRequest, before: Live | None) -> None:
        call = Call(
            index=step.index,
            name=step.name,
            kind=step.kind,
            parent=step.parent,
            method=step.method,
            args=request.args,
            kwargs=request.kwargs,
            program=_program_of(step),
            traits=step.traits,
            programs=self.draft.programs.all,
            examples=request.examples,
            function=request.function,
            callee=step.callee,
        )
        self._instruments.opened(call, before)

    # Ending a step

    def _end_step(self, running: RunningStep, result: object, error: BaseException | None) -> None:
        request = running.request
        if error is not None and request.is_control_flow and request.is_control_flow(error):
            error = None
        raised = error is not None
        is_outermost = self.draft.steps[running.index].parent is None
        if is_outermost:
            self.reader.forget_delegates()

        target = self._read_result(running, result, error)
        after = self.tracker.snapshot_of(running.graphs)
        seconds = max(0.0, self.clock - running.began_at)
        self.draft.amend(running.index, after=after, seconds=seconds, cpu_seconds=_cpu_of(running))
        if error is not None:
            self._note_failure(running, error)
        else:
            self._note_discards_inside(running, result)
        self.lineage.step_boundary()

        if is_outermost and request.own_program and request.kind == "stage":
            # What a compiler left is its own, and no later step goes on with it.
            self.tracker.edits.after_step(running.given, [], raised=False)
        elif is_outermost or not request.own_program:
            self.pass_on(running.index, running.given, running.graphs, raised)
        if request.late_part_of is not None:
            self._complete_ancestors(self.draft.steps[running.index])

        left = None if target is None else self.tracker.for_instruments(target, running.graphs)
        self._instruments.closed(running.index, left, result, raised)

    def _read_result(
        self, running: RunningStep, result: object, error: BaseException | None
    ) -> Any:
        """Brings the step's graphs up to date. Gives the live objects that it read, if any."""
        returned = None if result is None else running.request.graphs_in(result)
        if returned is not None:
            self.tracker.read_returned(running, returned)
            return returned
        if error is not None and (_came_from_inside(running, error) or running.kind == "round"):
            return None  # Its graphs are as the last step inside it left them.
        return self.tracker.read_edited(running, raised=error is not None)

    def _note_discards_inside(self, running: RunningStep, result: object) -> None:
        parent = running.index
        self.discards.ended(parent, result)
        for graph in running.graphs:
            self.discards.goes_on_with(graph.snapshot, graph.method, parent, since=parent)

    def _note_failure(self, running: RunningStep, error: BaseException) -> None:
        step = self.draft.steps[running.index]
        if not _came_from_inside(running, error):
            running.node_in_hand = node_in_hand(error, step.before, step.after, self.lineage.id_of)
        failure = failure_of(error, step.after, running.node_in_hand, running.handled)
        self.draft.amend(step.index, error=failure)
        for outer in self.calls.steps()[:-1]:
            outer.inner_error = error
            outer.node_in_hand = running.node_in_hand

    def _complete_ancestors(self, late: Step) -> None:
        """The steps around a late part end with what that part left."""
        if late.after is None or late.method is None:
            return
        index = late.parent
        while index is not None and self.draft.steps[index].program == late.program:
            step = self.draft.steps[index]
            if step.after is not None and late.method in step.after.methods:
                after = with_part(step.after, (late.method,), late.after)
                self.draft.amend(index, after=after, seconds=step.seconds + late.seconds)
            if step.cpu_seconds is not None and late.cpu_seconds is not None:
                self.draft.amend(index, cpu_seconds=step.cpu_seconds + late.cpu_seconds)
            index = step.parent

    def _pop(self) -> None:
        call = self.calls.running.pop()
        if call.request.handler is not None:
            self._guarded(call, call.request.handler.clean_up)
        if call.step is not None:
            call.step.inner_error = None  # Its traceback holds frames, and those hold graphs.
            self.lineage.is_between_steps = self.calls.innermost is None
            # If a fault or an interrupt cut the step's end short, instruments still wait for it.
            self._instruments.closed(call.step.index, None, None, raised=True)

    def _guarded(self, call: RunningCall, work: Callable[..., None], *arguments: Any) -> None:
        """A fault in one part of a call's recording is a gap, and the other parts go on."""
        try:
            work(*arguments)
        except Exception as error:  # noqa: BLE001
            name = "a call" if call.step is None else call.step.name
            self._gaps.add_internal_error(f"recording {name}", error)


def _program_of(step: Step) -> int:
    assert step.program is not None
    return step.program


def _cpu_of(running: RunningStep) -> float:
    if SKIPPED in running.request.traits:
        return 0.0
    return max(0.0, CPU_CLOCK.now() - running.cpu_at_begin)


def _came_from_inside(running: RunningStep, error: BaseException) -> bool:
    """Whether the step only passes on, or wraps, the exception of a step inside it."""
    return any(link is running.inner_error for link in chain(error))
