"""The rule `dim-order`: a kernel gets a tensor that is neither contiguous nor channels-last."""

from collections.abc import Iterator

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step, nodes_of, scanning
from graphscope.analysis.facts.specs import has_specs, specs_of
from graphscope.analysis.operators import is_operator
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, who
from graphscope.model import Finding, Graph


def dim_order(timeline: Timeline) -> Iterator[Finding]:
    test = appearing(timeline, scanning(_odd_orders, delegates=False))
    for step, group in by_step(blame(timeline, test)):
        message = (
            f"{who(timeline, step)} gave {first_few([each.fault.text for each in group])} "
            "ExecuTorch's kernels take only contiguous and channels-last tensors."
        )
        nodes = nodes_of(each.fault for each in group)
        yield Finding(DIM_ORDER.name, "warning", step.index, nodes, message)


def _odd_orders(graph: Graph) -> Iterator[Fault]:
    for node in graph.nodes if has_specs(graph) else ():
        order = specs_of(node)[0].get("dim_order", ()) if node.op != "output" else ()
        plain = tuple(range(len(order)))
        if order == plain or (len(order) in (4, 5) and order == (0, *plain[2:], 1)):
            continue
        # The ops that change a dim order take any.
        users = (graph.by_name[name] for name in graph.users[node.name])
        kernels = [u.name for u in users if is_operator(u) and "dim_order" not in u.target]
        if kernels and node.target != "executorch.exir.memory.alloc":
            text = f"{node.name} the dim order {order}, and {kernels[0]} reads it"
            yield Fault(order, (node.name, kernels[0]), text, "warning")


DIM_ORDER = Rule(
    name="dim-order",
    test=dim_order,
    needs=("to_executorch",),
    manual="findings.md#dim-order",
    advice="Make the tensor contiguous before the op that reads it.",
)
