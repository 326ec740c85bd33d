"""The rule `memory-overlap`: two planned tensors share bytes while both are live.

The planner's own lifetimes are not trusted. They are worked out again from who reads what.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step, nodes_of
from graphscope.analysis.facts.specs import has_specs, place_of, specs_of
from graphscope.analysis.operators import op_name
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, who
from graphscope.model import Finding, Graph, Node

_VIEWS = ("view", "et_view")
_FOR_EVER = 2**62


@dataclass(eq=False)
class _Tensor:
    path: str
    arena: int
    start: int
    end: int
    made: int
    last: int
    branches: dict[str, str]
    """For each `cond` around it, the branch that it is in."""
    result_of: str | None = None
    """The outermost `cond` that gives it as a result."""

    def excludes(self, other: "_Tensor") -> bool:
        return any(other.branches.get(cond, own) != own for cond, own in self.branches.items())

    def __str__(self) -> str:
        return f"the result of {self.result_of} ({self.path})" if self.result_of else self.path


def memory_overlap(timeline: Timeline) -> Iterator[Finding]:
    for step, group in by_step(blame(timeline, appearing(timeline, cache(_overlaps)))):
        more = f" In all, {counted(len(group), 'pair')} overlap." if group[1:] else ""
        message = f"{who(timeline, step)} planned two live tensors on the same bytes. "
        nodes = nodes_of(each.fault for each in group)
        yield Finding(
            MEMORY_OVERLAP.name, "error", step.index, nodes, message + group[0].fault.text + more
        )


def _overlaps(graph: Graph) -> list[Fault]:
    if not has_specs(graph):
        return []
    walk, live, faults = _Walk(), list[_Tensor](), []
    walk.results(graph, "", {})
    for new in walk.tensors:
        live = [old for old in live if old.last >= new.made]
        for old in live:
            shared = old.arena == new.arena and max(old.start, new.start) < min(old.end, new.end)
            if shared and not old.excludes(new):
                text = (
                    f"In arena {new.arena}, at offset {max(old.start, new.start)}, {new} "
                    f"overwrites {old}, which is still needed."
                )
                nodes = old.result_of, new.result_of, old.path, new.path
                faults.append(Fault("overlap", tuple(filter(None, nodes)), text))
                break
        live.append(new)
    return faults


class _Walk:
    """Goes through a method in running order, with each branch and loop body in its place."""

    def __init__(self) -> None:
        self.tensors: list[_Tensor] = []
        self._now = 0

    def results(self, graph: Graph, prefix: str, branches: dict[str, str]) -> list[list[_Tensor]]:
        """For each result of the graph, the tensors that it may be."""
        values: dict[str, list[list[_Tensor]]] = {}
        for node in graph.nodes:
            given = [values.get(name, []) for name in node.operands]
            inner = self._subgraphs(graph, node, prefix, branches)
            self._now += 1
            read = [tensor for value in (*given, *inner) for each in value for tensor in each]
            name, position = op_name(node), node.args[-1] if node.args else None
            for tensor in read if name != "getitem" else ():
                tensor.last = max(tensor.last, self._now)
            if node.op == "output":
                return [[tensor for each in value for tensor in each] for value in given]
            if name == "getitem" and given and isinstance(position, int):
                values[node.name] = given[0][position : position + 1]
            elif name == "cond" and inner:
                # The runtime hands on a branch's own tensor, and never uses the cond's place.
                values[node.name] = [
                    [t for each in pair for t in each] for pair in zip(*inner, strict=False)
                ]
                for tensor in (tensor for each in values[node.name] for tensor in each):
                    tensor.result_of = prefix + node.name
            elif given and (name in _VIEWS or _is_in_place(node)):
                values[node.name] = given[0]
            elif name != "alloc":
                values[node.name] = self._made(node, prefix, branches)
        return []

    def _subgraphs(
        self, graph: Graph, node: Node, prefix: str, branches: dict[str, str]
    ) -> list[list[list[_Tensor]]]:
        found = []
        for held in filter(None, map(graph.by_name.get, node.inputs if graph.subgraphs else ())):
            if (inner := graph.subgraph_of(held)) and not inner.lowered:
                own = {prefix + node.name: held.name} if op_name(node) == "cond" else {}
                found.append(self.results(inner, f"{prefix}{held.target}/", branches | own))
        return found

    def _made(self, node: Node, prefix: str, branches: dict[str, str]) -> list[list[_Tensor]]:
        last = _FOR_EVER if node.constant and node.constant.mutated else self._now
        places = map(place_of, specs_of(node))
        made = [
            [_Tensor(prefix + node.name, *place, self._now, last, branches)] if place else []
            for place in places
        ]
        self.tensors += (tensor for each in made for tensor in each)
        return made


def _is_in_place(node: Node) -> bool:
    operator = node.operator
    return bool(operator and operator.parameters and operator.parameters[0] in operator.writes)


MEMORY_OVERLAP = Rule(
    name="memory-overlap",
    test=memory_overlap,
    needs=("to_executorch",),
    manual="findings.md#memory-overlap",
    advice="Use a planner that keeps a tensor's place until its last reader has run.",
)
