"""Finds the nodes at which a difference need be no fault of the step.

But for other random numbers, each reason is one that a Backend record declares.
"""

from collections.abc import Container, Mapping

from graphscope.execute import meta, operators
from graphscope.execute.emulation import approximates
from graphscope.model import Graph
from graphscope.verify.rounding.closeness import ValueDifference
from graphscope.verify.values.compared import Compared

_LEAST_APPROXIMATION_DB = 20.0


def excuses(compared: Compared, redrawn: Container[str], worst: ValueDifference) -> dict[str, str]:
    """The reasons, by path. `redrawn` are the nodes that get other random numbers than before."""
    # An op that is meant to approximate explains a small difference, and not any.
    is_small = worst.sqnr is not None and worst.sqnr >= _LEAST_APPROXIMATION_DB
    keys = meta.meaningful_keys()
    found = {}
    for path, op in compared.after.graph.by_path.items():
        if key := _moved_key(compared, path, keys):
            found[path] = f"the meaning of {path} is in meta[{key!r}], which PyTorch does not read"
        elif stand_in := _swapped_stand_in(compared, path):
            kernel = "whose PyTorch kernel only stands in for the backend's"
            found[path] = f"{path} {stand_in}, {kernel}"
        elif path in redrawn:
            found[path] = f"the random numbers at {path} are drawn in another way"
        elif is_small and approximates(op.target) and compared.is_new_call(path):
            found[path] = f"{path} only approximates the op that it replaces"
    return found


def restorable(compared: Compared, excused: Container[str]) -> dict[str, str]:
    """Where what the excused nodes gave can be put right, so that another fault still shows.

    That is at the first value after each which an unchanged node reads. It gives the path before.
    """
    expected = dict(compared.pairs.read_in_place_of())
    spoilt: set[str] = set()
    restored = {}
    for placed in compared.after.graph.walk():
        if placed.path not in excused and spoilt.isdisjoint(placed.operand_paths):
            continue
        if placed.path in expected:
            restored[placed.path] = expected[placed.path]
        else:
            spoilt.add(placed.path)
    return restored


def _moved_key(compared: Compared, path: str, keys: frozenset[str]) -> str | None:
    """A declared key that the step wrote on this node, or under which it replaces another."""
    now = _declared_meta(compared.snapshot_after, path, keys)
    olds = compared.pairs.counterparts.get(path, ())
    if compared.is_new_call(path):
        earlier_keys = (_declared_meta(compared.snapshot_before, old, keys) for old in olds)
        return min(set(now).union(*earlier_keys), default=None)
    # One pass may describe an op in meta, and a later one remove it.
    if any(old not in compared.pairs.survivors for old in olds):
        return min(now, default=None)
    earlier = _declared_meta(compared.snapshot_before, compared.pairs.kept[path], keys)
    return min((key for key in keys if now.get(key) != earlier.get(key)), default=None)


def _declared_meta(graph: Graph, path: str, keys: frozenset[str]) -> Mapping[str, object]:
    located = graph.locate(path)
    return {} if located is None else meta.carried_by(located[1], keys)


def _swapped_stand_in(compared: Compared, path: str) -> str | None:
    """A kernel that runs on both sides is equally wrong on both, and explains nothing."""
    if not compared.is_new_call(path):
        return None
    target = compared.after.graph.by_path[path].target
    if operators.is_stand_in(target):
        return f"calls {target}"
    for old_path in compared.pairs.counterparts.get(path, ()):
        old = compared.before.graph.by_path.get(old_path)
        if old is not None and operators.is_stand_in(old.target):
            return f"replaces {old.target}"
    return None
