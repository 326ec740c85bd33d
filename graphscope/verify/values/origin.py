"""Finds the node at which two graphs begin to differ, and whether that may be no fault."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch._ops import OpOverload

from graphscope.analysis.diff.diff import diff
from graphscope.analysis.diff.replacement import same_operands
from graphscope.execute import meta, operators
from graphscope.execute.emulation import approximates
from graphscope.execute.run import RunResult, node_values
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Graph, Lineage, Node
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerance
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized
from graphscope.verify.rounding.replay import Counterparts, Replay, replay, suspects

# An error this large is put down to floating point only where terms cancel: a floor or a
# comparison makes rounding as loud as any fault.
_LEAST_ROUNDING_DB = 40.0
_LEAST_APPROXIMATION_DB = 20.0


@dataclass(frozen=True, eq=False)
class Compared:
    """The two sides of a step, whose results differ."""

    before: RunResult
    after: RunResult
    snapshot_before: Graph
    snapshot_after: Graph
    counterparts: Counterparts


@dataclass(frozen=True, slots=True)
class Origin:
    nodes: tuple[str, ...]
    """The first node that differs. If that is a weight, the op that reads it follows."""
    quantizes: bool
    """The difference begins where a tensor that was not quantized now is."""
    meta_keys: frozenset[str]
    """Keys of unknown meaning that the step wrote where the difference begins."""
    excuse: str | None
    """Why the difference may be no fault."""


def counterparts(before: Graph, after: Graph, lineage: Lineage) -> Counterparts:
    """A match is not enough: a convolution that absorbed its batch norm has the norm's value."""
    found: dict[str, list[str]] = {}
    for old_prefix, new_prefix, level in diff(before, after, lineage).levels():
        # Of a chain that was fused into one node, the last link has that node's value.
        pairs = [*level.matches.items(), *level.replaced_by.items()]
        for old, new in level.matches.items():
            pairs += same_operands(level.before.by_name[old], level.after.by_name[new])
        for old, new in dict.fromkeys(pairs):
            found.setdefault(new_prefix + new, []).append(old_prefix + old)
    return found


def origin_of_difference(compared: Compared) -> Origin | None:
    """None if rounding explains the difference. It runs both graphs, so it needs a job."""
    before, after = compared.before, compared.after
    relative = tolerance(before.epsilon)
    overwritten = before.graph.overwritten()
    if overwritten:
        replayed = _without_replay(compared, overwritten)
    else:
        replayed = replay(before, after.graph, compared.counterparts, relative)
    left = differences(before, replayed.result, relative)
    can_run_again = after if overwritten else before
    if left[0].close or _is_float_noise(can_run_again, left, replayed.cancels):
        return None

    ops = after.graph.by_path
    trail = suspects(after.graph, replayed)
    differing = [path for path in trail if path in replayed.agrees]
    first = differing[0] if differing else after.graph.output.name
    # A changed weight is drawn inside the op that reads it, and shows its effect there.
    reader = next((path for path in differing if ops[path].reads), first)
    nodes = (first, reader) if ops[first].kind == "weight" and reader != first else (first,)
    # Without a replay, any node may be where the difference begins.
    beginning = trail if overwritten else _up_to(trail, reader)

    meta_keys = _meta_written(compared, beginning)
    excuse = _excuse(compared, beginning, replayed, meta_keys)
    excuse = excuse or _approximation(after.graph, beginning, left[0])
    if excuse is None and overwritten and is_quantized(after.graph):
        excuse = f"it overwrote {overwritten[0]}, of which no copy was kept"
    return Origin(nodes, _begins_to_quantize(compared, beginning), meta_keys, excuse)


def _up_to(trail: list[str], path: str) -> list[str]:
    return trail[: trail.index(path) + 1] if path in trail else [path]


def _without_replay(compared: Compared, overwritten: Sequence[str]) -> Replay:
    """The graph before cannot run again, so the difference is sought from its lost weights on."""
    after, lost = compared.after, set(overwritten)
    edited: set[str] = set()
    for placed in after.graph.walk():
        was_lost = not lost.isdisjoint(compared.counterparts.get(placed.path, ()))
        if was_lost or not edited.isdisjoint(placed.operand_paths):
            edited.add(placed.path)
    random = node_values(after, wanted=()).random
    return Replay(after, dict.fromkeys(edited, False), list(after.graph.by_path), random)


def _is_float_noise(ran: RunResult, left: Sequence[ValueDifference], cancels: bool) -> bool:
    """Whether the graph is so ill-conditioned that its own rounding is of this size."""
    if is_quantized(ran.graph):
        return False
    if not cancels and not all(map(_is_small, left)):
        return False
    return beyond_rounding(ran, left, cancels=cancels) is None


def _is_small(difference: ValueDifference) -> bool:
    if difference.close:
        return True
    return difference.sqnr is not None and difference.sqnr >= _LEAST_ROUNDING_DB


def _excuse(
    compared: Compared, beginning: Sequence[str], replayed: Replay, meta_keys: frozenset[str]
) -> str | None:
    if meta_keys:
        return f"meaning may have moved into meta[{min(meta_keys)!r}], which PyTorch does not read"
    old_ops = compared.before.graph.by_path.values()
    old_targets = {op.target for op in old_ops if isinstance(op.target, OpOverload)}
    for path in beginning:
        target = compared.after.graph.by_path[path].target
        if operators.is_stand_in(target) and target not in old_targets:
            return f"{path} calls {target}, whose PyTorch kernel only stands in for the backend's"
    for path in beginning:
        if path in replayed.random:
            return f"the random numbers at {path} are drawn in another way"
    return None


def _approximation(
    graph: RunnableGraph, beginning: Sequence[str], worst: ValueDifference
) -> str | None:
    """An op that is meant to approximate explains a small difference, and not any."""
    if worst.sqnr is None or worst.sqnr < _LEAST_APPROXIMATION_DB:
        return None
    for path in beginning:
        if approximates(graph.by_path[path].target):
            return f"{path} only approximates the op that it replaces"
    return None


def _begins_to_quantize(compared: Compared, beginning: Sequence[str]) -> bool:
    old, new = _quantizing_ops(compared.before.graph), _quantizing_ops(compared.after.graph)
    if not new:
        return False
    if not old or _count_fake(old) != _count_fake(new):
        return True
    if len(new) <= len(old):
        return False
    paired = (path for path in beginning if path in compared.counterparts)
    return any(
        path in new and old.keys().isdisjoint(compared.counterparts[path]) for path in paired
    )


def _quantizing_ops(graph: RunnableGraph) -> dict[str, Op]:
    ops = graph.by_path.items()
    return {path: op for path, op in ops if op.reads and operators.quantizes(op.target)}


def _count_fake(ops: dict[str, Op]) -> int:
    return sum(operators.is_fake_quantize(op.target) for op in ops.values())


def _meta_written(compared: Compared, beginning: Sequence[str]) -> frozenset[str]:
    """The new keys of unknown meaning where the difference begins, or on its inputs."""
    # One pass may describe ops in meta, and a later one remove them. Then any key counts.
    removed_ops = _count_calls(compared.after.graph) < _count_calls(compared.before.graph)
    keys: set[str] = set()
    for path, node in _with_inputs(compared.snapshot_after, beginning).items():
        earlier = [] if removed_ops else _earlier_nodes(compared, path)
        keys |= meta.newly_written(node, earlier)
    return frozenset(keys)


def _with_inputs(graph: Graph, paths: Sequence[str]) -> dict[str, Node]:
    nodes = {}
    for path in paths:
        if (located := graph.locate(path)) is None:
            continue
        level, node = located
        nodes[path] = node
        prefix = path.removesuffix(node.name)
        nodes |= {
            prefix + name: level.by_name[name] for name in node.inputs if name in level.by_name
        }
    return nodes


def _earlier_nodes(compared: Compared, path: str) -> list[Node]:
    """A node with no counterpart may have taken its meta from any other."""
    nodes = []
    for old_path in compared.counterparts.get(path, ()):
        if (located := compared.snapshot_before.locate(old_path)) is not None:
            _, node = located
            nodes.append(node)
    return nodes or [node for _, node in compared.snapshot_before.walk()]


def _count_calls(graph: RunnableGraph) -> int:
    return sum(op.calls for op in graph.by_path.values())
