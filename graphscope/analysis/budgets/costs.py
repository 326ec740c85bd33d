"""Shares a figure out among modules, as a cost: bytes, ops outside the delegates, or noise.

Each function gives the costs of one method, as far as they can be set against those of another.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from typing import NamedTuple, TypeAlias

from graphscope.analysis.differences.weights import bytes_by_module
from graphscope.analysis.facts.delegation import is_op
from graphscope.analysis.facts.memory import peak_with_scratch
from graphscope.analysis.facts.modules import called_delegate, innermost_module, module_of
from graphscope.analysis.facts.reasons import outside_delegates
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.programs import part
from graphscope.analysis.quant import quant_op
from graphscope.model import Graph, Node

_SAME_DB = 0.5


class Place(NamedTuple):
    module: str
    what: str = ""
    """It stands for the module where there is none: an operator, or a part of the file."""


Costs: TypeAlias = Mapping[Place, float]


def stored_bytes(facts: MethodFacts, other: MethodFacts) -> Costs:
    costs: dict[Place, float] = {}
    for module, size in bytes_by_module(facts.shared, other.shared).items():
        costs[Place(module, "" if module else "code and unnamed weights")] = size
    return costs


def live_bytes(facts: MethodFacts, other: MethodFacts) -> Costs:
    """At the peak, as on the memory card.

    What a delegate hands over counts for the op that ends it, if that op is newly left out.
    """
    assert facts.owner.plan is not None
    peak = peak_with_scratch(facts.owner.plan)
    has_modules = _have_modules(facts, other)
    newly_outside = ops_left_out(facts, other) - ops_left_out(other, facts)
    costs: Counter[Place] = Counter()
    for tensor in peak.live:
        if located := facts.owner.result.graph.locate(tensor.path):
            graph, node = located
            delegate = called_delegate(graph, node)
            if delegate is None or not has_modules:
                costs[_place_of(node, has_modules)] += tensor.bytes
                continue
            if ender := _next_among(newly_outside, graph, node):
                costs[ender] += tensor.bytes
                continue
            # The file does not say which of a delegate's results this is.
            results = delegate.nodes[-1].inputs if delegate.nodes else ()
            for name in results:
                costs[_place_of(delegate.by_name[name])] += tensor.bytes // len(results)
    if located := facts.owner.result.graph.locate(peak.path):
        module = module_of(*located) if has_modules else None
        costs[Place(module or "", "" if module else "a delegate's scratch")] += peak.scratch_bytes
    return costs


def _next_among(places: Container[Place], graph: Graph, call: Node) -> Place | None:
    """The first of these between a delegate's call and the next one."""
    for node in graph.nodes[graph.nodes.index(call) + 1 :]:
        if is_delegate_call(node):
            break
        if is_op(node) and _place_of(node) in places:
            return _place_of(node)
    return None


def ops_left_out(facts: MethodFacts, other: MethodFacts) -> Counter[Place]:
    has_modules = _have_modules(facts, other)
    return Counter(_place_of(node, has_modules) for node in _ops_outside(facts))


def _ops_outside(facts: MethodFacts) -> list[Node]:
    """Where no partitioner ran, those that `to_executorch` was given."""
    if facts.left_out is not None:
        return [op.node for op in facts.left_out]
    owner = facts.owner
    _, given = part(owner.result.step.before, owner.method)
    levels = outside_delegates(given if owner.result.pte and given else owner.graph)
    return [node for _, level in levels for node in level.nodes if is_op(node)]


def splits(facts: MethodFacts, other: MethodFacts) -> Costs:
    """The ops outside the delegates. If those tell nothing, the op that begins each delegate."""
    outside = ops_left_out(facts, other)
    if outside != ({} if facts is other else ops_left_out(other, facts)):
        return outside
    firsts = []
    for _, level in facts.owner.graph.graphs():
        ops = [node for node in level.nodes if is_op(node) and not quant_op(node)]
        if level.lowered and ops and _have_modules(facts, other):
            firsts.append(_place_of(ops[0]))
    return Counter(firsts)


def noise(facts: MethodFacts, other: MethodFacts) -> Costs:
    """As a share of the signal's power: at the output, or else at the layer itself.

    No layer has any if the loss came after quantization.
    """
    if facts is not other and _are_quantized_alike(facts, other):
        return {}
    costs: dict[Place, float] = defaultdict(float)
    tried = [row for row in facts.layers if row.layer.alone is not None]
    for row in tried or facts.layers:
        sqnr = row.layer.own_sqnr if row.layer.alone is None else row.layer.alone
        costs[Place(row.module or "", "" if row.module else row.name)] += 10 ** (-sqnr / 10)
    return costs


def _are_quantized_alike(first: MethodFacts, second: MethodFacts) -> bool:
    a, b = (facts.accuracy.sqnr if facts.accuracy else None for facts in (first, second))
    return a is not None and b is not None and abs(a - b) < _SAME_DB


def _have_modules(*methods: MethodFacts) -> bool:
    return not any(facts.owner.result.is_bare_file for facts in methods)


def _place_of(node: Node, has_modules: bool = True) -> Place:
    module = innermost_module(node) if has_modules else None
    if module:
        return Place(module)
    if node.op == "placeholder":
        return Place("", "inputs and buffers")
    return Place("", "a delegate's results" if is_delegate_call(node) else _operator_of(node))


def _operator_of(node: Node) -> str:
    return node.operator.name if node.operator else node.target
