"""The rule `dim-order`: a tensor lies in memory in an order that its reader does not expect."""

from collections.abc import Iterator

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step, scanning
from graphscope.analysis.facts.specs import has_specs, specs_of
from graphscope.analysis.operators import is_operator, users_of
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Check, Finding, Graph

_LAY_OUT = (
    "Give the input the layout of the export's example before the call, as with `.contiguous()`. "
    "This was tried: the runtime then agrees with PyTorch."
)


def dim_order(timeline: Timeline) -> Iterator[Finding]:
    test = appearing(timeline, scanning(_odd_orders, delegates=False))
    for group in by_step(blame(timeline, test)):
        message = (
            f"{who(timeline, group.step)} gave {first_few(group.texts)} "
            "ExecuTorch's kernels take only contiguous and channels-last tensors."
        )
        yield Finding(DIM_ORDER.name, "warning", group.step.index, group.nodes, message)
    for check in timeline.recording.checks:
        if check.cause == "strides" and check.outcome == "differs":
            yield _misread(timeline, check)


def _misread(timeline: Timeline, check: Check) -> Finding:
    names = listed([path.rpartition("/")[2] for path in check.nodes])
    message = (
        f"{who(timeline, timeline.steps[check.step])} made a program that misreads {names} in "
        f"{check.inputs}. Its strides are not those that the program was made for, and the runtime "
        f"takes its bytes as they lie. It shows in {check.description}."
    )
    return Finding(DIM_ORDER.name, "error", check.step, check.nodes, message, advice=_LAY_OUT)


def _odd_orders(graph: Graph) -> Iterator[Fault]:
    if not has_specs(graph):
        return
    for node in graph.nodes:
        if node.op == "output" or node.target == "executorch.exir.memory.alloc":
            continue
        order = specs_of(node)[0].get("dim_order", ())
        if _kernels_take(order):
            continue
        for user in users_of(graph, node):
            # The ops that change a dim order take any.
            if is_operator(user) and "dim_order" not in user.target:
                text = f"{node.name} the dim order {order}, and {user.name} reads it"
                yield Fault(order, (node.name, user.name), text, "warning")
                break


def _kernels_take(order: tuple[int, ...]) -> bool:
    contiguous = tuple(range(len(order)))
    channels_last = (0, *contiguous[2:], 1)
    return order == contiguous or (len(order) in (4, 5) and order == channels_last)


DIM_ORDER = Rule(
    name="dim-order",
    test=dim_order,
    needs=("to_executorch",),
    manual="findings.md#dim-order",
    advice="Make the tensor contiguous before the op that reads it.",
)
