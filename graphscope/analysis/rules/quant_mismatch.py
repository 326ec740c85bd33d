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
from graphscope.analysis.quant import QuantArgs, quant_args, quant_op
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Finding, Graph, Node, Plain, Ref, printed

IDENTITIES = frozenset(
    {"alias", "clone", "clone_dim_order", "contiguous", "detach", "dropout", "to_dim_order"}
)
"""Healthy quantizers leave a change of scale at these, so they excuse one."""
PER_TENSOR = ("scale", "zero_point", "dtype")
MEANING = (*PER_TENSOR, "granularity", "axis", "group_size")
RANGE = ("quant_min", "quant_max")


def quant_mismatch(timeline: Timeline) -> Iterator[Finding]:
    scan = scanning(_mismatches)
    made = list(blame(timeline, appearing(timeline, scan)))
    converters = {each.step for each in made}
    index = NodeIndex(timeline)
    for step, group in by_step(_traced_back(index, each) for each in made):
        deed = "made quant args disagree."
        if step not in converters:
            deed = "let the two sides of an op have an observer each. Once they are converted,"
        message = f"{who(timeline, step)} {deed} {first_few([each.fault.text for each in group])}"
        nodes = nodes_of(each.fault for each in group)
        yield Finding(
            QUANT_MISMATCH.name, group[0].lasting.severity or "warning", step.index, nodes, message
        )
    for step, faults in inherited(timeline, scan):
        texts = first_few([fault.text for fault in faults])
        message = f"Quant args already disagreed in the graph given to {step.name}. {texts}"
        broken = any(fault.severity == "error" for fault in faults)
        yield Finding(
            QUANT_MISMATCH.name,
            "error" if broken else "warning",
            step.index,
            nodes_of(faults),
            message,
        )


def _traced_back(index: NodeIndex, each: Blame) -> Blame:
    """Scales appear when observers are converted, but who shares an observer is settled earlier."""
    found = annotator(index, each.step, each.fault.nodes)
    if found is None:
        return each
    step, nodes = found
    return replace(each, step=step, fault=replace(each.fault, nodes=nodes))


def _mismatches(graph: Graph) -> Iterator[Fault]:
    for last in graph.nodes:
        if last.operator and "quantize_" in last.operator.name and quant_op(last):
            first, between = _upstream(graph, last)
            paired = first is not None and quant_op(first) not in (None, quant_op(last))
            if first and paired and (fault := _compare(graph, first, between, last)):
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
    fields = [name for name in differing if name in (PER_TENSOR if between else MEANING)]
    requantized = quant_op(first) == "dequantize"
    if not fields and (requantized or not (fields := [f for f in differing if f in RANGE])):
        return None
    key = tuple((written[name], read[name]) for name in PER_TENSOR)
    ins, outs = (_shown(quant_args(node, graph)[0], fields) for node in (first, last))
    if not requantized:
        text = f"{first.name} quantizes with {ins}, but {last.name} dequantizes with {outs}"
        harmless = set(fields) <= set(RANGE)
        return Fault(key, (first.name, last.name), text, "warning" if harmless else "error")
    movers = [node.name for node in between if family(node) in MOVERS]
    if not movers or any(family(node) in IDENTITIES for node in between):
        return Fault(key, tuple(node.name for node in (*between, last)), severity=None)
    if any(isinstance(value, tuple) for pair in key for value in pair):
        # A scale that is chosen while the program runs is chosen anew for each tensor.
        return None
    verb = "moves data, but reads" if len(movers) == 1 else "move data, but read"
    text = f"{listed(movers)} only {verb} {ins} and write{'s' * (len(movers) == 1)} {outs}"
    return Fault(key, tuple(movers), text, "warning")


def _args(graph: Graph, node: Node) -> dict[str, Hashable]:
    """A quantize or dequantize node's own args, in a form that can be compared; None if unknown."""
    found = quant_args(node, graph)
    if not found or found[0].origin != quant_op(node):
        return {}
    return {name: _comparable(graph, getattr(found[0], name)) for name in (*MEANING, *RANGE)}


def _comparable(graph: Graph, value: Plain) -> Hashable:
    if isinstance(value, float):
        # Some backends keep a scale in single precision.
        return float(f"{value:.6g}")
    if not isinstance(value, Ref):
        return value
    node = graph.by_name.get(value)
    if node and node.constant:
        return node.constant.digest
    if node and family(node) == "getitem" and (chooser := source(graph, node)):
        return (
            (chooser.target, chooser.args, node.args[1:]) if "qparams" in chooser.target else None
        )
    return None


def _shown(args: QuantArgs, fields: list[str]) -> str:
    values = {name.replace("_", " "): getattr(args, name) for name in fields}
    return ", ".join(f"{name} {_number(value)}" for name, value in values.items())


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
