"""Records a round of an ExecuTorch partitioner: its tagging, and each delegate's `preprocess`."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from graphscope.capture.frontends.refusals import Tagging
from graphscope.capture.hooks.hook import HookedCall, import_path
from graphscope.capture.snapshot.delegates import DelegateOrigin
from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.programs import TrackedGraph
from graphscope.capture.steps.requests import CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Graph, Partition

# The round


def begin_to_backend(tree: StepTree, call: HookedCall) -> Request | None:
    """`to_backend` is three functions in one, which the first argument tells apart."""
    first = call.values[0]
    if isinstance(first, str):  # A backend's id, and a program that becomes one delegate.
        return None if tree.calls.around(Round) else call.step("to_backend", "stage")
    if hasattr(first, "method_to_partitioner"):
        target = dict(first.method_to_edge_program)
        partitioners = first.method_to_partitioner
    else:
        target = first
        partitioners = {None: call.values[1]}
    if not partitioners:
        return None
    classes = list(dict.fromkeys(type(partitioner) for partitioner in partitioners.values()))
    return call.step(
        ", ".join(dict.fromkeys(cls.__name__ for cls in classes)),
        "round",
        target=target,
        callee=import_path(classes[0]) if len(classes) == 1 else call.function.callee,
        handler=Round(tree, methods=set(partitioners)),
        callee_id=None,  # A round calls `to_backend` again for each partition.
    )


@dataclass(eq=False)
class Round(Handler):
    tree: StepTree
    methods: set[str | None]
    """Those that have a partitioner. None stands for a program that is given alone."""
    numbers: dict[str | None, int] = field(default_factory=dict)
    """For each of those methods, which of its rounds this is."""
    preprocess_steps: dict[int, int] = field(default_factory=dict)
    """By the id of a partition's output node."""

    def began(self) -> None:
        for graph in self.step.graphs:
            if None in self.methods or graph.method in self.methods:
                graph.rounds = _earlier_rounds(graph) + 1
                self.numbers[graph.method] = graph.rounds
        self.tree.draft.amend(self.step.index, round=max(self.numbers.values(), default=None))

    def ended(self, error: BaseException | None) -> None:
        """Gives each preprocess step the path of the delegate that it made."""
        after = self.tree.draft.steps[self.step.index].after
        if after is None:
            return
        for prefix, graph in after.graphs():
            if graph.lowered and graph.ids[-1] in self.preprocess_steps:
                index = self.preprocess_steps[graph.ids[-1]]
                self.tree.draft.amend(index, delegate=prefix.removesuffix("/"))


def _earlier_rounds(graph: TrackedGraph) -> int:
    """Its delegates may tell of rounds on another copy of the graph."""
    rounds = graph.rounds
    for _, level in graph.snapshot.graphs():
        if level.lowered and level.lowered.round is not None:
            rounds = max(rounds, level.lowered.round)
    return rounds


# The tagging


def begin_partition(tree: StepTree, call: HookedCall) -> Request | None:
    if tree.calls.around(Tagging):
        return None  # A partitioner that another one calls does part of the same tagging.
    partitioner = call.instance
    round_ = tree.calls.directly_in(Round)
    has_configs = hasattr(partitioner, "target_partitioner_configs")
    return call.step(
        type(partitioner).__name__,
        "tagging" if round_ else "query",
        callee=import_path(partitioner),
        handler=_Partitioning(tree, has_configs, round_=round_),
    )


@dataclass(eq=False)
class _Partitioning(Tagging):
    round_: Round | None = None
    number: int | None = None
    """The round's, for this method."""
    taken_tags: set[str] = field(default_factory=set)

    def began(self) -> None:
        if self.round_ is not None and self.step.graphs:
            self.number = self.round_.numbers.get(self.step.graphs[0].method)
            self.tree.draft.amend(self.step.index, round=self.number)

    def returned(self, result: Any) -> None:
        """A user's partitioner may return anything. ExecuTorch will complain of that itself."""
        specs = getattr(result, "partition_tags", None) or {}
        self.taken_tags.update(specs)
        live = live_graph_of(getattr(result, "tagged_exported_program", None))
        if live is None:
            return
        for node in live.all_nodes():
            tag = node.meta.get("delegation_tag")
            if isinstance(tag, str) and tag in specs:
                partition = Partition(self.number, getattr(specs[tag], "backend_id", None))
                self.tree.reader.partitions[self.tree.lineage.id_of(node), tag] = partition

    def ended(self, error: BaseException | None) -> None:
        self.record_reasons(self.step.index, self.taken_tags)


# The backend's work on each partition


def begin_preprocess(tree: StepTree, call: HookedCall) -> Request:
    tree.end_implied_step()
    outer_step = tree.calls.innermost
    if outer_step is not None and outer_step.kind == "preprocess":
        # A backend gives its graph to another one, as Ethos-U does to TOSA.
        return call.step(call.name, "pass")
    return _completed(tree, call.step(call.name, "preprocess"))


def _completed(tree: StepTree, request: StepRequest, is_implied: bool = False) -> StepRequest:
    """Adds to the request for a preprocess step what its round and its batch know."""
    outer_step = tree.calls.innermost
    batch = tree.calls.around(_Batch)
    output = _output_id(tree, request.target)
    if batch is not None and output in batch.partitions:
        method = batch.partitions[output].method
        request = replace(request, name=batch.backend, method=method)
    elif outer_step is not None and len(outer_step.graphs) == 1:
        request = replace(request, method=outer_step.graphs[0].method)
    handler = _Preprocess(tree, tree.calls.directly_in(Round), request.method, output, is_implied)
    return replace(request, handler=handler, own_program=True)


def _output_id(tree: StepTree, target: object) -> int | None:
    """It names a partition, since all copies of the partition's graph share it."""
    live = live_graph_of(target)
    return None if live is None else tree.lineage.output_id(live.graph)


@dataclass(eq=False)
class _Preprocess(Handler):
    tree: StepTree
    round_: Round | None
    method: str | None
    output: int | None
    is_implied: bool

    def began(self) -> None:
        if self.round_ is None or self.output is None:
            return
        tag = _commonest_tag(self.step.graphs[0].snapshot)
        number = self.round_.numbers.get(self.method)
        self.tree.draft.amend(self.step.index, round=number, tag=tag)
        origin = DelegateOrigin(tag, number, self.round_.step.index)
        self.tree.reader.delegate_origins[self.output] = origin
        self.round_.preprocess_steps[self.output] = self.step.index


def _commonest_tag(graph: Graph) -> str | None:
    tags = Counter(node.tag for node in graph.nodes if node.tag and node.op != "placeholder")
    return max(tags, key=tags.__getitem__, default=None)


# Backends that compile all their partitions in one call


class _BatchPartition(NamedTuple):
    method: str
    program: Any
    compile_specs: Any


@dataclass(eq=False)
class _Batch(Handler):
    """A call of `preprocess_multimethod`. The backend may never call its `preprocess`."""

    tree: StepTree
    round_: Round
    backend: str
    callee: str
    partitions: dict[int | None, _BatchPartition]
    """By the id of the output node."""

    def returned(self, result: Any) -> None:
        for output in self.partitions:
            if output not in self.round_.preprocess_steps:
                self.begin_implied_preprocess(output)
                self.tree.end_implied_step()

    def begin_implied_preprocess(self, output: int | None) -> None:
        _, program, compile_specs = self.partitions[output]
        request = StepRequest(
            self.backend, "preprocess", program, callee=self.callee, args=(program, compile_specs)
        )
        self.tree.begin(_completed(self.tree, request, is_implied=True))


def begin_batch(tree: StepTree, call: HookedCall) -> Request | None:
    round_ = tree.calls.directly_in(Round)
    if round_ is None or tree.calls.around(_Batch):
        return None
    # An override may be a class method or a static one.
    programs, specs, *_ = (value for value in call.values if isinstance(value, dict))
    backend, callee = call.name, call.function.callee
    if isinstance(call.values[0], type):
        backend, callee = call.values[0].__name__, import_path(call.values[0])
    partitions = {}
    for method in programs:
        for program, spec in zip(programs[method], specs[method], strict=False):
            partitions[_output_id(tree, program)] = _BatchPartition(method, program, spec)
    return CallRequest(_Batch(tree, round_, backend, callee, partitions))


def imply_preprocess(tree: StepTree, target: object) -> None:
    """Before a pass that a backend runs on a partition outside any `preprocess`, begins one."""
    batch = tree.calls.around(_Batch)
    if batch is None:
        return
    preprocess = tree.calls.directly_in(_Preprocess)
    if preprocess is not None and preprocess.is_implied:
        output = _output_id(tree, target)
        if output == preprocess.output or output not in batch.partitions:
            return
        tree.end_implied_step()
    if tree.calls.directly_in(Round):
        output = _output_id(tree, target)
        if output in batch.partitions:
            batch.begin_implied_preprocess(output)
