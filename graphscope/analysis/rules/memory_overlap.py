"""The rule `memory-overlap`: two planned tensors share bytes while both are live.

The planner's own lifetimes are not trusted. They are worked out again from who reads what.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from typing import TypeAlias

from graphscope.analysis.blame.search import Fault, appearing, blame, by_step
from graphscope.analysis.facts.specs import has_specs, place_of, specs_of
from graphscope.analysis.operators import op_name
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, who
from graphscope.model import Finding, Graph, Node
from graphscope.plugins.registry import backends_in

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
    """It is live from the node with the number `made` to that with the number `last`."""
    branches: dict[str, str]
    """For each `cond` around it, the branch that it is in."""
    result_of: str | None = None
    """The outermost `cond` that gives it as a result."""
    lies_on: set["_Tensor"] = field(default_factory=set)
    """For the result of an op that copies nothing, the tensors whose bytes it was meant to be."""

    @property
    def contents(self) -> set["_Tensor"]:
        """The tensors that were written to give it its values."""
        return self.lies_on or {self}

    def shares_bytes(self, other: "_Tensor") -> bool:
        return self.arena == other.arena and max(self.start, other.start) < min(self.end, other.end)

    def clashes_with(self, other: "_Tensor") -> bool:
        if not self.shares_bytes(other) or self.excludes(other):
            return False
        return self.contents.isdisjoint(other.contents)

    def excludes(self, other: "_Tensor") -> bool:
        """Whether the two are in different branches of one `cond`."""
        return any(other.branches.get(cond, own) != own for cond, own in self.branches.items())

    def __str__(self) -> str:
        return f"the result of {self.result_of} ({self.path})" if self.result_of else self.path


_Value: TypeAlias = list[list[_Tensor]]
"""For each result of a node, the tensors that it may be: a `cond` has one from each branch."""


def memory_overlap(timeline: Timeline) -> Iterator[Finding]:
    nops = {name for backend in backends_in(timeline.recording) for name in backend.nop_operators}
    scan = cache(partial(_overlaps, nops))
    for group in by_step(blame(timeline, appearing(timeline, scan))):
        message = (
            f"{who(timeline, group.step)} planned two live tensors on the same bytes. "
            f"{group.texts[0]}"
        )
        if len(group.blames) > 1:
            message += f" In all, {counted(len(group.blames), 'pair')} overlap."
        yield Finding(MEMORY_OVERLAP.name, "error", group.step.index, group.nodes, message)


def _overlaps(nops: set[str], graph: Graph) -> list[Fault]:
    if not has_specs(graph):
        return []
    walk = _Walk(nops)
    walk.results(graph, "", {})
    faults = []
    live: list[_Tensor] = []
    for new in walk.tensors:
        live = [old for old in live if old.last >= new.made]
        for old in live:
            if old.clashes_with(new):
                faults.append(_fault(old, new))
                break
        live.append(new)
    return faults


def _fault(old: _Tensor, new: _Tensor) -> Fault:
    text = (
        f"In arena {new.arena}, at offset {max(old.start, new.start)}, {new} "
        f"overwrites {old}, which is still needed."
    )
    conds = [tensor.result_of for tensor in (old, new) if tensor.result_of is not None]
    return Fault("overlap", (*conds, old.path, new.path), text)


class _Walk:
    """Goes through a method in running order, with each branch and loop body in its place."""

    def __init__(self, nops: set[str]) -> None:
        self.tensors: list[_Tensor] = []
        self._now = 0
        self._nops = nops

    def results(self, graph: Graph, prefix: str, branches: dict[str, str]) -> _Value:
        """Walks one graph, and gives what it returns."""
        values: dict[str, _Value] = {}
        for node in graph.nodes:
            name = op_name(node)
            operands = [values.get(operand, []) for operand in node.operands]
            inner_results = self._subgraphs(graph, node, prefix, branches)
            self._now += 1
            if name != "getitem":
                self._read([*operands, *inner_results])
            if node.op == "output":
                return [_tensors_in(value) for value in operands]
            position = node.args[-1] if node.args else None
            if name == "getitem" and operands and isinstance(position, int):
                values[node.name] = operands[0][position : position + 1]
            elif name == "cond" and inner_results:
                values[node.name] = _of_cond(prefix + node.name, inner_results)
            elif operands and (name in _VIEWS or _is_in_place(node)):
                values[node.name] = operands[0]
            elif name != "alloc":
                values[node.name] = self._made(node, prefix, branches)
                if node.operator and node.operator.name in self._nops:
                    _lay_on(values[node.name], operands)
        return []

    def _read(self, values: list[_Value]) -> None:
        for value in values:
            for tensor in _tensors_in(value):
                tensor.last = max(tensor.last, self._now)

    def _subgraphs(
        self, graph: Graph, node: Node, prefix: str, branches: dict[str, str]
    ) -> list[_Value]:
        """Walks the branches or the loop body of a node, and gives what each returns."""
        if not graph.subgraphs:
            return []
        results = []
        for name in node.inputs:
            holder = graph.by_name.get(name)
            subgraph = graph.subgraph_of(holder) if holder else None
            if holder is None or subgraph is None or subgraph.lowered:
                continue
            inner_branches = dict(branches)
            if op_name(node) == "cond":
                inner_branches[prefix + node.name] = holder.name
            results.append(self.results(subgraph, f"{prefix}{holder.target}/", inner_branches))
        return results

    def _made(self, node: Node, prefix: str, branches: dict[str, str]) -> _Value:
        last = _FOR_EVER if node.constant and node.constant.mutated else self._now
        value: _Value = []
        for spec in specs_of(node):
            if place := place_of(spec):
                arena, start, end = place
                tensor = _Tensor(prefix + node.name, arena, start, end, self._now, last, branches)
                self.tensors.append(tensor)
                value.append([tensor])
            else:
                value.append([])
        return value


def _tensors_in(value: Iterable[list[_Tensor]]) -> list[_Tensor]:
    return list(chain.from_iterable(value))


def _lay_on(results: _Value, operands: list[_Value]) -> None:
    for result in _tensors_in(results):
        for operand in _tensors_in(chain.from_iterable(operands)):
            result.lies_on |= operand.contents


def _of_cond(path: str, branch_results: list[_Value]) -> _Value:
    """The runtime hands on a branch's own tensor, and never uses the cond's place."""
    value = [_tensors_in(alternatives) for alternatives in zip(*branch_results, strict=False)]
    for tensor in _tensors_in(value):
        tensor.result_of = path
    return value


def _is_in_place(node: Node) -> bool:
    if node.operator is None or not node.operator.parameters:
        return False
    return node.operator.parameters[0] in node.operator.writes


MEMORY_OVERLAP = Rule(
    name="memory-overlap",
    test=memory_overlap,
    needs=("to_executorch",),
    manual="findings.md#memory-overlap",
    advice="Use a planner that keeps a tensor's place until its last reader has run.",
)
