"""The rule `quant-mismatch`: one tensor's values are read with other quant args than written."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from graphscope.analysis.blame.observers import annotator
from graphscope.analysis.blame.search import (
    Blame,
    Fault,
    appearing,
    blame,
    by_step,
    inherited,
    nodes_of,
    scanning,
)
from graphscope.analysis.history.node_index import NodeIndex
from graphscope.analysis.operators import MOVERS, family, source
from graphscope.analysis.quant import quant_args, quant_op
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Node, Plain, Ref, Severity, printed

IDENTITIES = frozenset(
    {"alias", "clone", "clone_dim_order", "contiguous", "detach", "dropout", "to_dim_order"}
)
"""Healthy quantizers leave a change of scale at these, so they excuse one."""
PER_TENSOR = ("scale", "zero_point", "dtype")
MEANING = (*PER_TENSOR, "granularity", "axis", "group_size")
RANGE = ("quant_min", "quant_max")


def quant_mismatch(timeline: Timeline) -> Iterator[Finding]:
    scan = scanning(_mismatches)
    blames = list(blame(timeline, appearing(timeline, scan)))
    converters = {blamed.step for blamed in blames}
    index = NodeIndex(timeline)
    for group in by_step(_traced_back(index, blamed) for blamed in blames):
        if group.step in converters:
            deed = "made quant args disagree."
        else:
            deed = "let the two sides of an op have an observer each. Once they are converted,"
        message = f"{who(timeline, group.step)} {deed} {first_few(group.texts)}"
        yield Finding(QUANT_MISMATCH.name, group.severity, group.step.index, group.nodes, message)
    for step, faults in inherited(timeline, scan):
        texts = first_few([fault.text for fault in faults])
        message = f"Quant args already disagreed in the graph given to {step.name}. {texts}"
        broken = any(fault.severity == "error" for fault in faults)
        severity: Severity = "error" if broken else "warning"
        yield Finding(QUANT_MISMATCH.name, severity, step.index, nodes_of(faults), message)


def _traced_back(index: NodeIndex, blamed: Blame) -> Blame:
    """Scales appear when observers are converted, but who shares an observer is decided earlier."""
    earlier = annotator(index, blamed.step, blamed.fault.nodes)
    if earlier is None:
        return blamed
    step, nodes = earlier
    return replace(blamed, step=step, fault=replace(blamed.fault, nodes=nodes))


def _mismatches(graph: Graph) -> Iterator[Fault]:
    """Compares each quantize with the dequantize above it, and the other way round."""
    for last in graph.nodes:
        # The first test is only a quick way past most nodes.
        if not (last.operator and "quantize_" in last.operator.name and quant_op(last)):
            continue
        first, between = _upstream(graph, last)
        if first is None or quant_op(first) in (None, quant_op(last)):
            continue
        if fault := _compare(graph, first, between, last):
            yield fault


def _upstream(graph: Graph, node: Node) -> tuple[Node | None, list[Node]]:
    """The nearest node above `node` that computes something, and the nodes on the way from it."""
    between: list[Node] = []
    current = source(graph, node)
    while current and current not in between and _keeps_values(graph, current):
        between.insert(0, current)
        current = source(graph, current)
    return current, between


def _keeps_values(graph: Graph, node: Node) -> bool:
    if family(node) == "getitem":
        several = source(graph, node)
        return several is not None and family(several) in MOVERS
    return family(node) in MOVERS or family(node) in IDENTITIES


def _compare(graph: Graph, first: Node, between: list[Node], last: Node) -> Fault | None:
    written, read = _args(graph, first), _args(graph, last)
    if not written or not read:
        return None
    if between and not written["granularity"] == read["granularity"] == "tensor":
        return None
    known = [name for name in written if written[name] is not None and read[name] is not None]
    differing = [name for name in known if written[name] != read[name]]
    essential = PER_TENSOR if between else MEANING
    fields = [name for name in differing if name in essential]
    key = tuple((written[name], read[name]) for name in PER_TENSOR)

    if quant_op(first) == "quantize":
        severity: Severity = "error"
        if not fields:
            fields = [name for name in differing if name in RANGE]
            severity = "warning"
        if not fields:
            return None
        text = (
            f"{first.name} quantizes with {_shown(graph, first, fields)}, "
            f"but {last.name} dequantizes with {_shown(graph, last, fields)}"
        )
        return Fault(key, (first.name, last.name), text, severity)

    # The tensor is dequantized and then quantized anew.
    if not fields:
        return None
    movers = [node.name for node in between if family(node) in MOVERS]
    if not movers or any(family(node) in IDENTITIES for node in between):
        return Fault(key, tuple(node.name for node in (*between, last)), severity=None)
    if _chosen_at_run_time(written) or _chosen_at_run_time(read):
        return None
    args_in, args_out = _shown(graph, first, fields), _shown(graph, last, fields)
    if len(movers) == 1:
        text = f"{movers[0]} only moves data, but reads {args_in} and writes {args_out}"
    else:
        text = f"{listed(movers)} only move data, but read {args_in} and write {args_out}"
    return Fault(key, tuple(movers), text, "warning")


def _chosen_at_run_time(args: dict[str, Hashable]) -> bool:
    """Such a scale is chosen anew for each tensor. `_comparable` gives a tuple for it."""
    return any(isinstance(args[name], tuple) for name in PER_TENSOR)


def _args(graph: Graph, node: Node) -> dict[str, Hashable]:
    """A quantize or dequantize node's own args, in a form that can be compared; None if unknown."""
    all_args = quant_args(node, graph)
    if not all_args or all_args[0].origin != quant_op(node):
        return {}
    own = all_args[0]
    return {name: _comparable(graph, getattr(own, name)) for name in (*MEANING, *RANGE)}


def _comparable(graph: Graph, value: Plain) -> Hashable:
    if isinstance(value, float):
        # Some backends keep a scale in single precision.
        return float(f"{value:.6g}")
    if not isinstance(value, Ref):
        return value
    node = graph.by_name.get(value)
    if node is None:
        return None
    if node.constant:
        return node.constant.digest
    chooser = source(graph, node) if family(node) == "getitem" else None
    if chooser and "qparams" in chooser.target:
        return chooser.target, chooser.args, node.args[1:]
    return None


def _shown(graph: Graph, node: Node, fields: list[str]) -> str:
    args = quant_args(node, graph)[0]
    return ", ".join(f"{name.replace('_', ' ')} {_number(getattr(args, name))}" for name in fields)


def _number(value: Plain) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else printed(value)


QUANT_MISMATCH = Rule(
    name="quant-mismatch",
    test=quant_mismatch,
    manual="findings.md#quant-mismatch",
    advice="Give both sides the same quant args, for example with `SharedQuantizationSpec`.",
)
