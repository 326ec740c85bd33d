"""The two sides of a step, with the nodes of one paired with those of the other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from graphscope.analysis.diff.diff import diff
from graphscope.analysis.diff.replacement import same_operands
from graphscope.execute.run import RunResult
from graphscope.model import Graph, Lineage
from graphscope.verify.rounding.replay import Counterparts

_COMPUTING_FIELDS = ("op", "target", "args", "kwargs")


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each is by a path after the step, and gives paths before it."""

    counterparts: Counterparts
    """A match is not enough: a convolution that absorbed its batch norm has the norm's value."""
    kept: Mapping[str, str]
    """The same node, changed or not."""
    operands: Mapping[str, list[tuple[str, str]]]
    """For a node with the operator and the literals that it had: what it read, and reads now."""

    @cached_property
    def survivors(self) -> dict[str, str]:
        """`kept` the other way round."""
        return {old: new for new, old in self.kept.items()}

    def read_in_place_of(self) -> Iterator[tuple[str, str]]:
        """Each value that an unchanged node reads, with the one that it must therefore equal."""
        for operands in self.operands.values():
            yield from ((new, old) for old, new in operands)


@dataclass(frozen=True, eq=False)
class Compared:
    """The two sides of a step, whose results differ."""

    before: RunResult
    after: RunResult
    snapshot_before: Graph
    snapshot_after: Graph
    pairs: Pairs

    def is_new_call(self, path: str) -> bool:
        """Whether the step made this node, or gave it another operator or folded quant args."""
        old = self.before.graph.by_path.get(self.pairs.kept.get(path, ""))
        if old is None:
            return True
        new = self.after.graph.by_path[path]
        return old.kind != new.kind or (new.kind == "function" and old.target != new.target)


def paired(before: Graph, after: Graph, lineage: Lineage) -> Pairs:
    counterparts: dict[str, list[str]] = {}
    kept = {}
    operands = {}
    for old_prefix, new_prefix, level in diff(before, after, lineage).levels():
        # Of a chain that was fused into one node, the last link has that node's value.
        pairs = [*level.matches.items(), *level.replaced_by.items()]
        for old, new in level.matches.items():
            read = same_operands(level.before.by_name[old], level.after.by_name[new])
            pairs += read
            kept[new_prefix + new] = old_prefix + old
            changes = level.changed.get(new, ())
            is_output = level.after.by_name[new].op == "output"
            if is_output or not any(change.field in _COMPUTING_FIELDS for change in changes):
                operands[new_prefix + new] = [(old_prefix + a, new_prefix + b) for a, b in read]
        for old, new in dict.fromkeys(pairs):
            counterparts.setdefault(new_prefix + new, []).append(old_prefix + old)
    return Pairs(counterparts, kept, operands)
