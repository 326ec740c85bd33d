"""Names the node that a step changed, from the first one whose value differs."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.execute.run import node_values
from graphscope.execute.runnable import RunnableGraph, Slot
from graphscope.verify.rounding.closeness import ValueDifference, close, furthest, tolerance
from graphscope.verify.rounding.replay import Replay, writes
from graphscope.verify.values.compared import Compared


@dataclass(frozen=True, slots=True)
class Culprit:
    nodes: tuple[str, ...]
    """What the step changed. If that is a weight, the op that reads it follows."""
    sentence: str


@dataclass(frozen=True, slots=True)
class _Rewiring:
    """An unchanged node reads `new` where it read `old`, and the two have other values."""

    old: str
    new: str
    difference: ValueDifference


def culprit(
    compared: Compared, replayed: Replay, differing: Sequence[str], worst: ValueDifference
) -> Culprit:
    """`differing` are the nodes, in order, through which the difference reaches the results."""
    graph = compared.after.graph
    first = differing[0] if differing else graph.output.name
    op = graph.by_path[first]
    is_unchanged = first in compared.pairs.operands and not compared.is_new_call(first)
    if is_unchanged and op.kind != "weight" and not compared.before.graph.overwritten():
        found = _rewired(compared, first)
        if found is None and first == graph.output.name:
            found = _written_back(graph, worst)
        if found := found or _dropped_write(compared):
            return found
    difference = replayed.differences.get(first)
    # A changed weight is drawn inside the op that reads it, and shows its effect there.
    reader = next((path for path in differing if graph.by_path[path].reads), None)
    if op.kind == "weight" and reader is not None:
        reader = producer(graph, reader)
        return Culprit((first, reader), _differs(f"{first}, read by {reader}", difference))
    first = producer(graph, first)
    return Culprit((first,), _differs(first, difference))


def producer(graph: RunnableGraph, path: str) -> str:
    """The op behind a `getitem` or an `output`, which compute nothing themselves."""
    placed = next(placed for placed in graph.walk() if placed.path == path)
    hands_on = placed.op.kind == "output" or placed.op.target is operator.getitem
    if hands_on and placed.operand_paths:
        return producer(graph, placed.operand_paths[0])
    return path


def _differs(subject: str, difference: ValueDifference | None) -> str:
    sentence = f"The first node that differs is {subject}."
    return sentence if difference is None else f"{sentence} Its own value {difference.predicate}."


def _rewired(compared: Compared, reader: str) -> Culprit | None:
    rewiring = _first_rewiring(compared, reader)
    if rewiring is None:
        return None
    graph = compared.after.graph
    old, new = producer(compared.before.graph, rewiring.old), producer(graph, rewiring.new)
    predicate = rewiring.difference.predicate
    survivor = compared.pairs.survivors.get(old)
    is_read = any(survivor in placed.operand_paths for placed in graph.walk())
    if compared.before.graph.by_path[old].calls and not is_read:
        sentence = f"It dropped {old}. In its place is {new}, whose value {predicate}."
        return Culprit((survivor or _path_to_show(compared, old, new),), sentence)
    if graph.by_path[reader].kind == "output":
        return Culprit((new,), f"It returns {new} in place of {old}, and that {predicate}.")
    reader = producer(graph, reader)
    return Culprit((reader,), f"{reader} reads {new} in place of {old}, and that {predicate}.")


def _first_rewiring(compared: Compared, reader: str) -> _Rewiring | None:
    before, after, pairs = compared.before, compared.after, compared.pairs
    moved = [(old, new) for old, new in pairs.operands[reader] if pairs.kept.get(new) != old]
    if not moved:
        return None
    old_values = node_values(before, dict(moved)).values
    new_values = node_values(after, {new for _, new in moved}).values
    relative = tolerance(before.epsilon)
    for old, new in moved:
        if old in old_values and new in new_values:
            difference = furthest(new, old_values[old][0], new_values[new][0], relative)
            if not difference.close:
                return _Rewiring(old, new, difference)
    return None


def _written_back(graph: RunnableGraph, worst: ValueDifference) -> Culprit | None:
    """No node differs, but an output that stands for a write leaves other contents behind."""
    holders: dict[str | int | None, str] = dict(enumerate(op.name for op in graph.inputs))
    holders.update((op.attribute, op.name) for op in graph.ops if op.kind == "weight")
    for position, target in enumerate(graph.weights.writes):
        what = f"input {target}" if isinstance(target, int) else f"buffer {target}"
        holder = holders.get(target)
        if holder is None or what != worst.what:
            continue
        slot = graph.output.args[0][position]
        if isinstance(slot, Slot):
            value = producer(graph, graph.ops[slot.index].name)
            if value == holder:
                return Culprit((holder,), f"It writes nothing new to {holder}.")
            return Culprit((value, holder), f"It differs once {value} is written to {holder}.")
    return None


def _dropped_write(compared: Compared) -> Culprit | None:
    """A write whose result nothing reads leaves no reader behind that could be named."""
    before = compared.before
    targets = {
        placed.path: placed.operand_paths[0]
        for placed in before.graph.walk()
        if writes(placed.op) and placed.op.reads and placed.path not in compared.pairs.survivors
    }
    if not targets:
        return None
    values = node_values(before, {*targets, *targets.values()}).values
    relative = tolerance(before.epsilon)
    for path, target in targets.items():
        if path not in values:
            continue
        sentence = f"It dropped the write {path}."
        written, unwritten = values[path][0], values[target][0]
        # An op that writes and returns nothing does not show what it wrote.
        if written is not None:
            if close(written, unwritten, relative):
                continue
            difference = furthest(target, written, unwritten, relative)
            sentence += f" Without it, {target} {difference.predicate}."
        shown = _path_to_show(compared, path, compared.pairs.survivors.get(target, path))
        return Culprit((shown,), sentence)
    return None


def _path_to_show(compared: Compared, dropped: str, neighbour: str) -> str:
    """A retrace may have given the dropped node's name to another, which is not to be selected."""
    return neighbour if dropped in compared.after.graph.by_path else dropped
