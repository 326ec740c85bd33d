"""Records the partitioners of torch.fx as rounds, each with a tagging that shows its parts."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from torch import fx

from graphscope.capture.frontends.refusals import Tagging, begin_support
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.snapshot.tags import Tags
from graphscope.capture.snapshot.targets import live_graph_of, target_of
from graphscope.capture.snapshot.weights import attribute
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.programs import grafted, part
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Graph, Partition
from graphscope.model.traits import SPLITS

_PARTITIONING = ("round", "tagging", "query", "preprocess")


def add_tagging(
    tree: StepTree, round_: OpenCall, before: Graph | None, parts: Mapping[str, Any]
) -> None:
    """`parts` are modules. A node that is in several has the tag of the first."""
    by_id: dict[int, str] = {}
    for name, module in reversed([*parts.items()]):
        graphs = filter(None, map(live_graph_of, module.modules()))
        calls = (node for live in graphs for node in live.graph.nodes if node.op.startswith("call"))
        by_id |= dict.fromkeys(map(tree.lineage.id_of, calls), name)
    (method,) = round_.methods
    tagging = OpenCall(name=round_.name, kind="tagging", methods=[method.inner()], traits=(SPLITS,))
    step = tree.add(tagging, before)
    tree.amend(step.index, after=before and _tagged(before, method.branch, by_id))
    if isinstance(round_.context, Tagging):
        round_.context.finish(tree, step.index, set(parts))


def _tagged(graph: Graph, branch: tuple[str, ...], by_id: dict[int, str]) -> Graph:
    tags = Tags(by_id, dict.fromkeys(by_id.values(), Partition()))
    return grafted(graph, branch, tags.on(part(graph, branch)))


def _is_part_of_a_round(tree: StepTree) -> bool:
    """ExecuTorch's partitioners and backends use these for their own ends."""
    return any(each.kind in _PARTITIONING for each in tree.calls)


def begin_round(tree: StepTree, call: Hooked) -> OpenCall | None:
    holder = call["self"]
    target = call.target if holder is None else holder.graph_module
    if target is None or _is_part_of_a_round(tree):
        return None
    name = call.name if holder is None else type(holder).__name__
    earlier = {id(module) for module in getattr(target, "children", tuple)()}
    opened = call.step(name, "round", target=target, context=Tagging(has_configs=False))
    opened.gives = lambda result: target_of(getattr(result, "split_gm", result))

    def returned(result: Any) -> None:
        children = opened.gives(result).named_children()
        new = {name: each for name, each in children if id(each) not in earlier}
        parts = {name: each for name, each in new.items() if live_graph_of(each)}
        add_tagging(tree, opened, tree.steps[opened.index or 0].before, parts)

    opened.returned = returned
    return tree.open(opened)


def begin_split(tree: StepTree, call: Hooked) -> OpenCall | None:
    """These two copy some nodes field by field, which no hook on nodes sees."""
    opened = begin_round(tree, call) or tree.aside(OpenCall())
    whole, then = call.target, opened.returned

    def returned(result: Any) -> None:
        if whole is not None and (opened.index is not None or tree.around(Tagging)):
            _link_copies(tree.lineage, whole.graph, target_of(result))
        if then:
            then(result)

    opened.returned = returned
    return opened


def _link_copies(lineage: LiveLineage, whole: fx.Graph, split: fx.GraphModule) -> None:
    """Both keep the order of the nodes, and leave on each the name of its part."""
    members: dict[str, list[fx.Node]] = defaultdict(list)
    for node in whole.nodes:
        if node.op.startswith("call"):
            members[f"submod_{getattr(node, '_fx_partition', '')}"].append(node)
            members[getattr(node, "tag", "")].append(node)
    for op in ("placeholder", "output"):
        for new, old in zip(split.graph.find_nodes(op=op), whole.find_nodes(op=op), strict=False):
            lineage.same(new, old)
    for call in split.graph.find_nodes(op="call_module"):
        copies = iter(attribute(split, str(call.target))[0].graph.nodes)
        for old in members[str(call.target)]:
            like = (
                n
                for n in copies
                if n.op == old.op and (n.op == "call_module" or n.target == old.target)
            )
            if (new := next(like, None)) is not None:
                lineage.same(new, old)
                for operand, source in zip(new.all_input_nodes, old.all_input_nodes, strict=False):
                    if not operand.op.startswith("call"):
                        lineage.derived(operand, source)
    attributes = {node.target: node for node in whole.find_nodes(op="get_attr")}
    for node in split.graph.find_nodes(op="get_attr"):
        if node.target in attributes:
            lineage.same(node, attributes[node.target])


def begin_proposal(tree: StepTree, call: Hooked) -> OpenCall | None:
    """Partitions that are proposed outside a round have no names yet, only numbers."""
    if _is_part_of_a_round(tree):
        return None
    partitioner, tagging = call["self"], Tagging(has_configs=False)
    name = f"{type(partitioner).__name__}.propose_partitions"
    opened = tree.open(call.step(name, "query", target=partitioner.graph_module, context=tagging))
    by_id: dict[int, str] = {}

    def returned(partitions: Any) -> None:
        for number, partition in enumerate(partitions):
            by_id.update(
                dict.fromkeys(map(tree.lineage.id_of, partition.nodes), f"partition {number}")
            )

    def ended() -> None:
        if opened.index is not None and (after := tree.steps[opened.index].after):
            tree.amend(opened.index, after=_tagged(after, opened.methods[0].branch, by_id))
            tagging.finish(tree, opened.index, set(by_id.values()))

    opened.returned, opened.ended = returned, ended
    return opened


_PASSES = "torch.fx.passes"
_CAPABILITY = f"{_PASSES}.infra.partitioner"

HOOKS = (
    Hook(_CAPABILITY, "CapabilityBasedPartitioner.partition_and_fuse", begin_round, (SPLITS,)),
    Hook(_CAPABILITY, "CapabilityBasedPartitioner.fuse_partitions", begin_round, (SPLITS,)),
    Hook(_CAPABILITY, "CapabilityBasedPartitioner.propose_partitions", begin_proposal, (SPLITS,)),
    Hook(f"{_PASSES}.operator_support", "OperatorSupportBase.is_node_supported", begin_support),
    Hook(f"{_PASSES}.utils.fuser_utils", "fuse_by_partitions", begin_round, (SPLITS,)),
    Hook(f"{_PASSES}.split_module", "split_module", begin_split, (SPLITS,)),
    Hook(f"{_PASSES}.split_utils", "split_by_tags", begin_split, (SPLITS,)),
    Hook(
        "torch.distributed.pipelining._IR",
        "Pipe._from_traced",
        begin_round,
        (SPLITS,),
        of_class=True,
    ),
)
