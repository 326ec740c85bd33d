"""Records a partitioner's round: its tagging, its refusals, and each delegate's `preprocess`."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from graphscope.capture.hooks.calls import Hooked
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.failures import paths_by_id
from graphscope.capture.steps.tree import Frame, Journal
from graphscope.model import Kind, Partition, Refusal
from graphscope.model.long_text import shortened


@dataclass(slots=True)
class Round:
    numbers: dict[str | None, int] = field(default_factory=dict)
    """By method."""
    preprocessed: dict[int, int] = field(default_factory=dict)
    """From the id of a partition's output node to its preprocess step."""


@dataclass(slots=True)
class Batch:
    """The partitions that a backend was given in one call of `preprocess_multimethod`."""

    backend: str
    programs: dict[int | None, tuple[str, Any, Any]]
    """By the id of the output node: the method, the program and its compile specs."""


@dataclass(slots=True)
class Tagging:
    refusals: dict[tuple[int, str], None] = field(default_factory=dict)


def _around(journal: Journal, context: type) -> Frame | None:
    for frame in reversed(journal.frames):
        if type(frame.context) is context:
            return frame
    return None


def begin_to_backend(journal: Journal, call: Hooked) -> Frame | None:
    """`to_backend` is three functions in one, told apart by the first argument."""
    first = call.values[0]
    if isinstance(first, str):
        if _around(journal, Round):
            return None
        return journal.open(call.frame("to_backend", "stage"))
    if hasattr(first, "method_to_partitioner"):
        target, partitioners = dict(first.method_to_edge_program), first.method_to_partitioner
    else:
        target, partitioners = first, {None: call.values[1]}
    name = ", ".join(dict.fromkeys(type(each).__name__ for each in partitioners.values()))
    if not partitioners:
        return None
    state = Round()
    frame = journal.open(call.frame(name, "round", target=target, context=state, owner=None))
    if (index := frame.index) is None:
        return frame
    for strand in frame.strands:
        if None in partitioners or strand.method in partitioners:
            earlier = (g.lowered.round or 0 for _, g in strand.graph.graphs() if g.lowered)
            strand.rounds = state.numbers[strand.method] = max([strand.rounds, *earlier]) + 1
    journal.amend(index, round=max(state.numbers.values(), default=None))
    frame.ended = lambda: _place_delegates(journal, index, state)
    return frame


def _place_delegates(journal: Journal, index: int, state: Round) -> None:
    after = journal.steps[index].after
    for prefix, graph in after.graphs() if after else ():
        if graph.lowered and (step := state.preprocessed.get(graph.ids[-1])) is not None:
            journal.amend(step, delegate=prefix.removesuffix("/"))


def begin_partition(journal: Journal, call: Hooked) -> Frame | None:
    if _around(journal, Tagging):
        return None  # A partitioner that another one calls does part of the same tagging.
    partitioner, parent = call.args[0], journal.innermost
    state = parent.context if parent and isinstance(parent.context, Round) else None
    tagging = Tagging()
    kind: Kind = "tagging" if state else "query"
    frame = journal.open(call.frame(type(partitioner).__name__, kind, context=tagging))
    if (index := frame.index) is None or not frame.strands:
        return frame
    number = state.numbers.get(frame.strands[0].method) if state else None
    journal.amend(index, round=number)
    taken: set[str] = set()

    def returned(result: Any) -> None:
        specs = getattr(result, "partition_tags", None) or {}
        body = live_graph_of(getattr(result, "tagged_exported_program", None))
        taken.update(specs)
        for node in body.all_nodes() if body else ():
            if isinstance(tag := node.meta.get("delegation_tag"), str) and tag in specs:
                partition = Partition(number, getattr(specs[tag], "backend_id", None))
                journal.camera.partitions[journal.genealogy.id_of(node), tag] = partition

    frame.returned = returned
    frame.ended = lambda: journal.amend(index, refusals=_refusals(journal, index, tagging, taken))
    return frame


def _refusals(
    journal: Journal, index: int, tagging: Tagging, taken: set[str]
) -> tuple[Refusal, ...]:
    """A node that one check refused may have been taken all the same, as part of a pattern."""
    after = journal.steps[index].after
    if after is None or not tagging.refusals:
        return ()
    paths = paths_by_id(after)
    reasons: dict[str | None, list[str]] = {}
    for id_, reason in tagging.refusals:
        reasons.setdefault(paths.get(id_), []).append(reason)
    left_out = (path for path, node in after.walk() if node.operator and node.tag not in taken)
    return tuple(Refusal(path, reason) for path in left_out for reason in reasons.get(path, ()))


def note_refusal(journal: Journal, call: Hooked) -> None:
    """For a backend's `report(node, reason)`, or a `log(reason)` whose caller has the node."""
    if (frame := _around(journal, Tagging)) is None:
        return
    node = next((value for value in call.values if isinstance(value, fx.Node)), None)
    if (node := node or _node_of_caller()) is not None:
        reason = shortened(str(call.kwargs.get("reason", call.values[-1])))
        frame.context.refusals[journal.genealogy.id_of(node), reason] = None


def _node_of_caller() -> fx.Node | None:
    caller: Any = sys._getframe(1)
    while caller is not None and caller.f_code.co_name != "is_node_supported":
        caller = caller.f_back
    node = caller.f_locals.get("node") if caller else None
    return node if isinstance(node, fx.Node) else None


def begin_preprocess(journal: Journal, call: Hooked) -> Frame | None:
    end_implied_preprocess(journal)
    parent = journal.innermost
    if parent is not None and parent.kind == "preprocess":
        # A backend that hands its graph to another one, as Ethos-U does to TOSA.
        return journal.open(call.frame(call.name, "pass"))
    return _open_preprocess(journal, call.frame(call.name, "preprocess", apart=True))


def _open_preprocess(journal: Journal, frame: Frame) -> Frame:
    parent, batch, body = journal.innermost, _around(journal, Batch), live_graph_of(frame.target)
    output = journal.genealogy.output_id(body.graph) if body else None
    if batch is not None and output in batch.context.programs:
        frame.name, frame.method = batch.context.backend, batch.context.programs[output][0]
    elif parent is not None and len(parent.strands) == 1:
        frame.method = parent.strands[0].method
    frame = journal.open(frame)
    if parent is None or not isinstance(parent.context, Round) or not (output and frame.index):
        return frame
    nodes = frame.strands[0].graph.nodes
    tags = Counter(node.tag for node in nodes if node.tag and node.op != "placeholder")
    tag = tags.most_common(1)[0][0] if tags else None
    number = parent.context.numbers.get(frame.method)
    journal.amend(frame.index, round=number, tag=tag)
    journal.camera.delegates[output] = {"tag": tag, "round": number, "round_step": parent.index}
    parent.context.preprocessed[output] = frame.index
    return frame


def begin_batch(journal: Journal, call: Hooked) -> Frame | None:
    """A backend may compile all its partitions at once, and never call its `preprocess`."""
    round_frame = journal.innermost
    if _around(journal, Batch) or not (round_frame and isinstance(round_frame.context, Round)):
        return None
    first = call.values[0]
    programs, specs = [value for value in call.values if isinstance(value, dict)][:2]
    batch = Batch(
        first.__name__ if isinstance(first, type) else call.name,
        {
            journal.genealogy.output_id(program.graph): (method, program, spec)
            for method in programs
            for program, spec in zip(programs[method], specs[method], strict=False)
        },
    )

    def returned(_: object) -> None:
        for output in batch.programs:
            if output not in round_frame.context.preprocessed:
                journal.close(_open_implied(journal, batch, output), None, None)

    return journal.aside(Frame(context=batch, returned=returned))


def imply_preprocess(journal: Journal, target: object) -> None:
    """Before a pass that a backend runs on a partition outside any `preprocess`, begins one."""
    if (parent := journal.innermost) is None or (
        parent.kind != "round" and parent.owner is not Batch
    ):
        return
    if (batch := _around(journal, Batch)) is None or (body := live_graph_of(target)) is None:
        return
    output = journal.genealogy.output_id(body.graph)
    running = parent.owner is Batch and parent.strands[0].graph.ids[-1] == output
    if output in batch.context.programs and not running:
        end_implied_preprocess(journal)
        if (parent := journal.innermost) is not None and parent.kind == "round":
            _open_implied(journal, batch.context, output)


def end_implied_preprocess(journal: Journal) -> None:
    if journal.frames and journal.frames[-1].owner is Batch:
        journal.close(journal.frames[-1], None, None)


def _open_implied(journal: Journal, batch: Batch, output: int | None) -> Frame:
    _, program, specs = batch.programs[output]
    frame = Frame(Batch, batch.backend, "preprocess", program, apart=True, args=(program, specs))
    return _open_preprocess(journal, frame)
