"""Builds the tree of steps, with a snapshot as each begins and ends."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch.export import ExportedProgram

from graphscope.capture.snapshot.meta import Fault
from graphscope.capture.snapshot.reader import Camera
from graphscope.capture.snapshot.targets import LiveGraph, LiveGraphs, live_graphs_of, target_of
from graphscope.capture.steps.edit_detector import Watch
from graphscope.capture.steps.failures import chain, failure_of, node_in_hand
from graphscope.capture.steps.instrument import Call, Instrument, Live
from graphscope.capture.steps.lineage import Genealogy
from graphscope.capture.steps.programs import UNREAD, Strand, find_strand, grafted
from graphscope.capture.steps.progress import Progress
from graphscope.model import Graph, Kind, Step

# `dataclasses.replace` takes several times as long, at every step.
_STEP_FIELDS = Step.__match_args__
_fields_of = operator.attrgetter(*_STEP_FIELDS)


@dataclass(slots=True, eq=False)
class Frame:
    """A hooked call that is running. One without an index is no step, and only gives context."""

    owner: object = None
    """The pass or function, so that its calls of itself are not steps again."""
    name: str = ""
    kind: Kind | None = None
    target: Any = None
    weights: ExportedProgram | None = None
    method: str | None = None
    opaque: bool = False
    """What runs inside is not recorded."""
    apart: bool = False
    """It is a step whatever its graph, and the enclosing step does not go on with that graph."""
    by_user: bool = False
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    context: Any = None
    """For the hooks that run inside: a round's state, say."""
    returned: Callable[[Any], None] | None = None
    """Called with the result, before the snapshot is taken."""
    ended: Callable[[], None] | None = None
    """Called when it is over, whether or not it raised."""
    index: int | None = None
    strands: list[Strand] = field(default_factory=list)
    given: list[LiveGraph] = field(default_factory=list)
    call: Call | None = None
    start: float = 0.0
    raised_below: BaseException | None = None
    in_hand: int | None = None
    """The id of the node that was in hand at the last exception here or below."""
    error: BaseException | None = None


class Journal:
    def __init__(
        self, genealogy: Genealogy, instruments: tuple[Instrument, ...], fault: Fault
    ) -> None:
        self.steps: list[Step] = []
        self.frames: list[Frame] = []
        self.genealogy = genealogy
        self.camera = Camera(fault, self.genealogy.identify)
        self.progress = Progress()
        self.clock = 0.0
        """The time in seconds. It stands still while the recorder works."""
        self.unfinished: Any = None
        """A run of small calls that make one step. It has `finish()`, called when any other is."""
        self._watch = Watch(self.camera, self.genealogy, fault)
        self._instruments = instruments
        self._fault = fault

    @property
    def innermost(self) -> Frame | None:
        """The innermost step that is running."""
        for frame in reversed(self.frames):
            if frame.index is not None:
                return frame
        return None

    def aside(self, frame: Frame) -> Frame:
        self.frames.append(frame)
        return frame

    def open(self, frame: Frame) -> Frame:
        """Begins a step, unless it works on a helper graph and not on the enclosing step's."""
        self.settle()
        parent, bodies = self.innermost, live_graphs_of(frame.target)
        if parent is None:
            self.look_for_changes(list(bodies.values()))
        readings = self.camera.readings
        strands = self.strands_of(bodies, frame)
        if strands is None:
            return self.aside(Frame(opaque=True))
        self.camera.let_go(but_since=readings)
        frame.strands, frame.given = strands, list(bodies.values())
        step = self.add(frame.name, frame.kind or "pass", strands, self._joined(strands))
        frame.index, frame.start = step.index, self.clock
        self.frames.append(frame)
        self.genealogy.turn_page()
        self.genealogy.hands_on = False
        frame.call = self._announce(step, frame, self._live(frame.target, strands))
        return frame

    def close(self, frame: Frame, result: object, error: BaseException | None) -> None:
        if frame not in self.frames:
            return
        while self.frames[-1] is not frame:
            self.close(self.frames[-1], None, error)
        frame.error = error
        try:
            if frame.index is not None:
                self.settle()
            if error is None and frame.returned:
                frame.returned(result)
            if frame.index is not None:
                self._end_step(frame, frame.index, result, error)
            if frame.ended:
                frame.ended()
        finally:
            self.frames.remove(frame)
            # The hooks' closures and the frame hold each other, and with that, graphs.
            frame.returned = frame.ended = frame.context = frame.error = frame.raised_below = None
            self.genealogy.hands_on = self.innermost is None

    def settle(self) -> None:
        unfinished, self.unfinished = self.unfinished, None
        if unfinished is not None:
            unfinished.finish()

    def add(self, name: str, kind: Kind, strands: list[Strand], before: Graph | None) -> Step:
        parent = self.innermost
        method = strands[0].method if len(strands) == 1 else None
        step = Step(len(self.steps), name, kind, parent.index if parent else None, method, before)
        self.steps.append(step)
        self.progress.show(len(self.steps), name)
        return step

    def amend(self, index: int, **fields: Any) -> None:
        step = self.steps[index]
        self.steps[index] = Step(**dict(zip(_STEP_FIELDS, _fields_of(step), strict=True), **fields))

    def look_for_changes(self, bodies: list[LiveGraph], *, everywhere: bool = False) -> None:
        for change in self._watch.changes(bodies, everywhere=everywhere):
            strand = change.strand
            step = self.add("unattributed", "unattributed", [strand], change.before)
            self.amend(step.index, after=strand.graph)
            before = Live(None, None, change.before, self.genealogy.so_far)
            call = self._announce(step, Frame(), before)
            self._tell("closed", call, self._live(strand.body.target, [strand]), None, False)

    def strands_of(self, bodies: LiveGraphs, frame: Frame) -> list[Strand] | None:
        """Takes the snapshots that a step begins with. None if its graph is a helper's."""
        parent = self.innermost
        welcome = parent is None or parent.by_user or frame.by_user or frame.apart
        strands = []
        for method, body in bodies.items():
            found = None
            if parent is not None and not frame.apart:
                candidates = sorted(parent.strands, key=lambda strand: strand.method != method)
                found = find_strand(body, candidates, self.genealogy)
            if found is not None:
                outer, branch = found
                strand = Strand(
                    body, outer.graph, outer.weights, outer.method, outer.rounds, outer, branch
                )
            elif not welcome:
                return None
            else:
                known = None if frame.apart else self._watch.recall(body)
                strand = (known and known.strand(body)) or Strand(body, UNREAD)
            strand.method = method or strand.method or frame.method
            if not strand.branch:
                strand.weights = frame.weights or self._weights_around() or strand.weights
            self.read(strand, body)
            strands.append(strand)
        return strands if strands or welcome else None

    def leave(self, given: list[LiveGraph], strands: list[Strand], raised: bool = False) -> None:
        """Hands what a step left to the enclosing step or, if there is none, to the watch."""
        for strand in strands:
            _hand_back(strand)
        if all(strand.outer is None for strand in strands):
            self._watch.after_step(given, strands, raised)

    def _weights_around(self) -> ExportedProgram | None:
        """The program of a pass manager or an adapter between this step and the enclosing one."""
        for frame in reversed(self.frames):
            if frame.index is not None:
                break
            if frame.weights is not None:
                return frame.weights
        return None

    def read(self, strand: Strand, body: LiveGraph) -> None:
        strand.body = body
        try:
            if strand.branch:
                strand.graph = grafted(strand.graph, strand.branch, self.camera.read(body))
            else:
                strand.weights = body.program or strand.weights
                strand.graph = self.camera.read(body, strand.weights)
        except Exception as error:  # noqa: BLE001
            self._fault("taking a snapshot", error)
            strand.graph = UNREAD

    def _end_step(
        self, frame: Frame, index: int, result: object, error: BaseException | None
    ) -> None:
        step = self.steps[index]
        if step.parent is None:
            self.camera.reread_delegates()
        target = target_of(result)
        passed_on = error is not None and any(each is frame.raised_below for each in chain(error))
        if target is not None:
            frame.strands = self._continued(frame, live_graphs_of(target))
        elif error is None or not (passed_on or frame.kind == "round"):
            target = self._reread(frame, error)
        after = self._joined(frame.strands)
        self.amend(index, after=after, seconds=max(0.0, self.clock - frame.start))
        if error is not None:
            if not passed_on:
                frame.in_hand = node_in_hand(error, step.before, after, self.genealogy.id_of)
            self.amend(index, error=failure_of(error, after, frame.in_hand))
            for outer in self.frames:
                outer.raised_below, outer.in_hand = error, frame.in_hand
        self.genealogy.turn_page()
        if step.parent is None or not frame.apart:
            self.leave(frame.given, frame.strands, error is not None)
        if frame.call is not None:
            live = None if target is None else self._live(target, frame.strands)
            self._tell("closed", frame.call, live, result, error is not None)

    def _reread(self, frame: Frame, error: BaseException | None) -> Any:
        """A step that returns no graph has edited in place: its own, or the last that it made."""
        in_place = frame.by_user or (frame.kind in ("pass", "query") and error is None)
        for position, strand in enumerate(frame.strands):
            body = frame.given[position] if in_place else strand.body
            self.read(strand, body.refreshed())
        return frame.strands[0].body.target if len(frame.strands) == 1 else frame.target

    def _continued(self, frame: Frame, bodies: LiveGraphs) -> list[Strand]:
        strands = []
        for method, body in bodies.items():
            same = (s for s in frame.strands if s.method == method or len(frame.strands) == 1)
            old = next(same, None)
            strand = old.copy() if old else Strand(body, UNREAD)
            strand.method = method or strand.method
            self.read(strand, body)
            strands.append(strand)
        return strands

    def _joined(self, strands: list[Strand]) -> Graph | None:
        if any(strand.graph is UNREAD for strand in strands):
            return None
        return self.camera.join({strand.method: strand.graph for strand in strands})

    def _live(self, target: Any, strands: list[Strand]) -> Live | None:
        if (graph := self._joined(strands)) is None:
            return None
        if len(strands) > 1:
            return Live(target, None, graph, self.genealogy.so_far)
        weights = strands[0].weights if strands[0].body.program is None else None
        return Live(target, weights, graph, self.genealogy.so_far, strands[0].branch)

    def _announce(self, step: Step, frame: Frame, before: Live | None) -> Call:
        call = Call(
            step.index, step.name, step.kind, step.parent, step.method, frame.args, frame.kwargs
        )
        self._tell("opened", call, before)
        return call

    def _tell(self, event: str, *arguments: object) -> None:
        for instrument in self._instruments:
            try:
                getattr(instrument, event)(*arguments)
            except Exception as error:  # noqa: BLE001
                self._fault(f"the check {type(instrument).__name__}", error)


def _hand_back(strand: Strand) -> None:
    if (outer := strand.outer) is not None:
        outer.graph, outer.rounds = strand.graph, strand.rounds
        if strand.branch == outer.branch:
            outer.body, outer.weights = strand.body, strand.weights
