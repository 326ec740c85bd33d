"""Records a partitioner's round: its tagging, and each delegate's `preprocess`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from graphscope.capture.frontends.refusals import Tagging
from graphscope.capture.hooks.hook import Hooked
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Kind, Partition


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


def begin_to_backend(tree: StepTree, call: Hooked) -> OpenCall | None:
    """`to_backend` is three functions in one, told apart by the first argument."""
    first = call.values[0]
    if isinstance(first, str):
        if tree.around(Round):
            return None
        return tree.open(call.step("to_backend", "stage"))
    if hasattr(first, "method_to_partitioner"):
        target, partitioners = dict(first.method_to_edge_program), first.method_to_partitioner
    else:
        target, partitioners = first, {None: call.values[1]}
    name = ", ".join(dict.fromkeys(type(each).__name__ for each in partitioners.values()))
    if not partitioners:
        return None
    state = Round()
    opened = tree.open(call.step(name, "round", target=target, context=state, owner=None))
    if (index := opened.index) is None:
        return opened
    for method in opened.methods:
        if None in partitioners or method.name in partitioners:
            earlier = (g.lowered.round or 0 for _, g in method.graph.graphs() if g.lowered)
            method.rounds = state.numbers[method.name] = max([method.rounds, *earlier]) + 1
    tree.amend(index, round=max(state.numbers.values(), default=None))
    opened.ended = lambda: _place_delegates(tree, index, state)
    return opened


def _place_delegates(tree: StepTree, index: int, state: Round) -> None:
    after = tree.steps[index].after
    for prefix, graph in after.graphs() if after else ():
        if graph.lowered and (step := state.preprocessed.get(graph.ids[-1])) is not None:
            tree.amend(step, delegate=prefix.removesuffix("/"))


def begin_partition(tree: StepTree, call: Hooked) -> OpenCall | None:
    if tree.around(Tagging):
        return None  # A partitioner that another one calls does part of the same tagging.
    partitioner, parent = call.args[0], tree.innermost
    state = parent.context if parent and isinstance(parent.context, Round) else None
    tagging = Tagging(has_configs=hasattr(partitioner, "target_partitioner_configs"))
    kind: Kind = "tagging" if state else "query"
    opened = tree.open(call.step(type(partitioner).__name__, kind, context=tagging))
    if (index := opened.index) is None or not opened.methods:
        return opened
    number = state.numbers.get(opened.methods[0].name) if state else None
    tree.amend(index, round=number)
    taken: set[str] = set()

    def returned(result: Any) -> None:
        specs = getattr(result, "partition_tags", None) or {}
        live = live_graph_of(getattr(result, "tagged_exported_program", None))
        taken.update(specs)
        for node in live.all_nodes() if live else ():
            if isinstance(tag := node.meta.get("delegation_tag"), str) and tag in specs:
                partition = Partition(number, getattr(specs[tag], "backend_id", None))
                tree.reader.partitions[tree.lineage.id_of(node), tag] = partition

    opened.returned = returned
    opened.ended = lambda: tagging.finish(tree, index, taken)
    return opened


def begin_preprocess(tree: StepTree, call: Hooked) -> OpenCall | None:
    end_implied_preprocess(tree)
    parent = tree.innermost
    if parent is not None and parent.kind == "preprocess":
        # A backend that hands its graph to another one, as Ethos-U does to TOSA.
        return tree.open(call.step(call.name, "pass"))
    return _open_preprocess(tree, call.step(call.name, "preprocess", apart=True))


def _open_preprocess(tree: StepTree, opened: OpenCall) -> OpenCall:
    parent, batch, live = tree.innermost, tree.around(Batch), live_graph_of(opened.target)
    output = tree.lineage.output_id(live.graph) if live else None
    if batch is not None and output in batch.context.programs:
        opened.name, opened.method = batch.context.backend, batch.context.programs[output][0]
    elif parent is not None and len(parent.methods) == 1:
        opened.method = parent.methods[0].name
    opened = tree.open(opened)
    if parent is None or not isinstance(parent.context, Round) or not (output and opened.index):
        return opened
    nodes = opened.methods[0].graph.nodes
    tags = Counter(node.tag for node in nodes if node.tag and node.op != "placeholder")
    tag = tags.most_common(1)[0][0] if tags else None
    number = parent.context.numbers.get(opened.method)
    tree.amend(opened.index, round=number, tag=tag)
    tree.reader.delegates[output] = {"tag": tag, "round": number, "round_step": parent.index}
    parent.context.preprocessed[output] = opened.index
    return opened


def begin_batch(tree: StepTree, call: Hooked) -> OpenCall | None:
    """A backend may compile all its partitions at once, and never call its `preprocess`."""
    round_ = tree.innermost
    if tree.around(Batch) or not (round_ and isinstance(round_.context, Round)):
        return None
    first = call.values[0]
    programs, specs = [value for value in call.values if isinstance(value, dict)][:2]
    batch = Batch(
        first.__name__ if isinstance(first, type) else call.name,
        {
            tree.lineage.output_id(program.graph): (method, program, spec)
            for method in programs
            for program, spec in zip(programs[method], specs[method], strict=False)
        },
    )

    def returned(_: object) -> None:
        for output in batch.programs:
            if output not in round_.context.preprocessed:
                tree.close(_open_implied(tree, batch, output), None, None)

    return tree.aside(OpenCall(context=batch, returned=returned))


def imply_preprocess(tree: StepTree, target: object) -> None:
    """Before a pass that a backend runs on a partition outside any `preprocess`, begins one."""
    if (parent := tree.innermost) is None or (parent.kind != "round" and parent.owner is not Batch):
        return
    if (batch := tree.around(Batch)) is None or (live := live_graph_of(target)) is None:
        return
    output = tree.lineage.output_id(live.graph)
    running = parent.owner is Batch and parent.methods[0].graph.ids[-1] == output
    if output in batch.context.programs and not running:
        end_implied_preprocess(tree)
        if (parent := tree.innermost) is not None and parent.kind == "round":
            _open_implied(tree, batch.context, output)


def end_implied_preprocess(tree: StepTree) -> None:
    if tree.calls and tree.calls[-1].owner is Batch:
        tree.close(tree.calls[-1], None, None)


def _open_implied(tree: StepTree, batch: Batch, output: int | None) -> OpenCall:
    _, program, specs = batch.programs[output]
    opened = OpenCall(
        Batch, batch.backend, "preprocess", program, apart=True, args=(program, specs)
    )
    return _open_preprocess(tree, opened)
