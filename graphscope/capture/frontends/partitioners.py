"""Records the partitioners of torch.fx as rounds, each with a tagging that shows its parts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from graphscope.capture.frontends.refusals import Tagging, begin_support
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, import_path
from graphscope.capture.snapshot.tags import Tags
from graphscope.capture.snapshot.targets import live_graph_of, target_of
from graphscope.capture.snapshot.weights import attribute
from graphscope.capture.steps.handlers import Handler, OpenStep
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.programs import part, with_part
from graphscope.capture.steps.requests import CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Graph, Partition
from graphscope.model.traits import SPLITS


def add_tagging(
    tree: StepTree, round_: OpenStep, before: Graph | None, parts: Mapping[str, Any]
) -> int:
    """Adds a step that tags each op with the name of its part, and gives the step's index.

    `parts` are modules. An op that is in several has the tag of the first.
    """
    tags: dict[int, str] = {}
    for name, module in parts.items():
        for node in _ops_in(module):
            tags.setdefault(tree.lineage.id_of(node), name)
    (graph,) = round_.graphs
    request = StepRequest(round_.name, "tagging", traits=(SPLITS,))
    step = tree.add_step(request, [graph.for_inner_step()], before)
    if before is not None:
        tree.draft.amend(step.index, after=_tagged(before, graph.branch, tags))
    return step.index


def _ops_in(module: Any) -> Iterator[fx.Node]:
    for submodule in module.modules():
        if live := live_graph_of(submodule):
            yield from filter(_is_op, live.graph.nodes)


def _is_op(node: fx.Node) -> bool:
    return node.op in ("call_function", "call_method", "call_module")


def _tagged(graph: Graph, branch: tuple[str, ...], tags: dict[int, str]) -> Graph:
    partitions = dict.fromkeys(tags.values(), Partition())
    return with_part(graph, branch, Tags(tags, partitions).on(part(graph, branch)))


def _is_part_of_a_round(tree: StepTree) -> bool:
    """ExecuTorch's partitioners and backends use these for their own ends."""
    return tree.calls.innermost_of("round", "tagging", "query", "preprocess") is not None


# Rounds


def begin_partitioner_round(tree: StepTree, call: HookedCall) -> Request | None:
    """For a method of a partitioner, which holds its graph."""
    if _is_part_of_a_round(tree):
        return None
    partitioner = call.instance
    return call.step(
        type(partitioner).__name__,
        "round",
        target=partitioner.graph_module,
        callee=import_path(partitioner),
        handler=_Round(tree, partitioner.graph_module),
        graphs_in=_split_module_in,
    )


def begin_function_round(tree: StepTree, call: HookedCall) -> Request | None:
    target = call.find_target()
    if target is None or _is_part_of_a_round(tree):
        return None
    return call.step(call.name, "round", handler=_Round(tree, target), graphs_in=_split_module_in)


def begin_split(tree: StepTree, call: HookedCall) -> Request | None:
    """For the two functions that copy some nodes field by field, which no hook on nodes sees."""
    target = call.find_target()
    if target is None:
        return None
    if not _is_part_of_a_round(tree):
        return call.step(call.name, "round", handler=_SplitRound(tree, target))
    if tree.calls.around(Tagging):
        return CallRequest(_InnerSplit(tree.lineage, target.graph))
    return None


def _split_module_in(result: Any) -> Any:
    """A pipeline holds the module that was split."""
    return target_of(getattr(result, "split_gm", result))


class _Round(Tagging):
    """Its parts are the graph modules that it adds to the module that it is given."""

    def __init__(self, tree: StepTree, target: Any) -> None:
        super().__init__(tree)
        self.target = target
        self._earlier_children: set[int] = set()
        if hasattr(target, "children"):
            self._earlier_children = set(map(id, target.children()))

    def returned(self, result: Any) -> None:
        parts = {}
        for name, child in _split_module_in(result).named_children():
            if id(child) not in self._earlier_children and live_graph_of(child):
                parts[name] = child
        before = self.tree.draft.steps[self.step.index].before
        index = add_tagging(self.tree, self.step, before, parts)
        self.record_reasons(index, taken_tags=set(parts))


class _SplitRound(_Round):
    def returned(self, result: Any) -> None:
        _link_copies(self.tree.lineage, self.target.graph, target_of(result))
        super().returned(result)


@dataclass(eq=False)
class _InnerSplit(Handler):
    """A split that does a part of another partitioner's round."""

    lineage: LiveLineage
    whole: fx.Graph

    def returned(self, result: Any) -> None:
        _link_copies(self.lineage, self.whole, target_of(result))


def _link_copies(lineage: LiveLineage, whole: fx.Graph, split: fx.GraphModule) -> None:
    """Both functions keep the order of the nodes, and leave on each the name of its part."""
    members: dict[str, list[fx.Node]] = defaultdict(list)
    for node in filter(_is_op, whole.nodes):
        members[f"submod_{getattr(node, '_fx_partition', '')}"].append(node)  # split_module
        members[getattr(node, "tag", "")].append(node)  # split_by_tags

    for op in ("placeholder", "output"):
        for new, old in zip(split.graph.find_nodes(op=op), whole.find_nodes(op=op), strict=False):
            lineage.same(new, old)
    for call in split.graph.find_nodes(op="call_module"):
        submodule, _owner = attribute(split, str(call.target))
        _link_part(lineage, members[str(call.target)], submodule.graph)
    attributes = {node.target: node for node in whole.find_nodes(op="get_attr")}
    for node in split.graph.find_nodes(op="get_attr"):
        if node.target in attributes:
            lineage.same(node, attributes[node.target])


def _link_part(lineage: LiveLineage, originals: list[fx.Node], graph: fx.Graph) -> None:
    remaining = iter(graph.nodes)
    for original in originals:
        copy = next((node for node in remaining if _may_be_copy(node, original)), None)
        if copy is None:
            return
        lineage.same(copy, original)
        for operand, source in zip(copy.all_input_nodes, original.all_input_nodes, strict=False):
            if not _is_op(operand):
                lineage.derived(operand, source)


def _may_be_copy(node: fx.Node, original: fx.Node) -> bool:
    """A module has another path in the part, so its target says nothing."""
    return node.op == original.op and (node.op == "call_module" or node.target == original.target)


# Proposals


def begin_proposal(tree: StepTree, call: HookedCall) -> Request | None:
    if _is_part_of_a_round(tree):
        return None
    partitioner = call.instance
    name = f"{type(partitioner).__name__}.{call.name}"
    return call.step(name, "query", target=partitioner.graph_module, handler=_Proposal(tree))


@dataclass(eq=False)
class _Proposal(Tagging):
    """Partitions that are proposed outside a round have no names yet, only numbers."""

    tags: dict[int, str] = field(default_factory=dict)

    def returned(self, result: Any) -> None:
        for number, partition in enumerate(result):
            for node in partition.nodes:
                self.tags[self.tree.lineage.id_of(node)] = f"partition {number}"

    def ended(self, error: BaseException | None) -> None:
        index = self.step.index
        after = self.tree.draft.steps[index].after
        if after is not None:
            (graph,) = self.step.graphs
            self.tree.draft.amend(index, after=_tagged(after, graph.branch, self.tags))
            self.record_reasons(index, taken_tags=set(self.tags.values()))


_PASSES = "torch.fx.passes"
_INFRA = f"{_PASSES}.infra.partitioner"
_PARTITIONER = "CapabilityBasedPartitioner"


def hooks() -> list[AnyHook]:
    return [
        Hook(_INFRA, f"{_PARTITIONER}.partition_and_fuse", begin_partitioner_round, (SPLITS,)),
        Hook(_INFRA, f"{_PARTITIONER}.fuse_partitions", begin_partitioner_round, (SPLITS,)),
        Hook(_INFRA, f"{_PARTITIONER}.propose_partitions", begin_proposal, (SPLITS,)),
        Hook(f"{_PASSES}.operator_support", "OperatorSupportBase.is_node_supported", begin_support),
        Hook(f"{_PASSES}.utils.fuser_utils", "fuse_by_partitions", begin_function_round, (SPLITS,)),
        Hook(f"{_PASSES}.split_module", "split_module", begin_split, (SPLITS,)),
        Hook(f"{_PASSES}.split_utils", "split_by_tags", begin_split, (SPLITS,)),
        Hook(
            "torch.distributed.pipelining._IR",
            "Pipe._from_traced",
            begin_function_round,
            (SPLITS,),
            of_class=True,
        ),
    ]
