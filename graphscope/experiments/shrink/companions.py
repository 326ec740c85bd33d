"""The ops that a cut keeps together, since even a correct pass may fail on one of them alone."""

from collections.abc import Collection, Iterator

from torch import fx

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.quant import quant_op
from graphscope.experiments.shrink.ops import Ops, op_of
from graphscope.experiments.shrink.source import attribute


class Companions:
    def __init__(self, ops: Ops, rerun: Analysis) -> None:
        """`rerun` is that of the whole graph."""
        self._ops = ops
        step = rerun.steps[0]
        nodes = step.before.nodes if step.before else ()
        # Of a pass that raised, it is not known which ones it would have taken.
        spared = {} if step.error else rerun.diff(0).matches
        self._taken = {node.name: quant_op(node) for node in nodes if node.name not in spared}

    def added_to(self, ops: Collection[fx.Node]) -> list[fx.Node]:
        kept = set(ops)
        while True:
            needed = set(kept)
            for op in kept:
                needed.update(_makers_of_written(op))
                quantization = self._quantization_of(op)
                if not kept.isdisjoint(quantization):
                    needed.update(quantization)
            if needed == kept:
                return [op for op in self._ops.all if op in kept]
            kept = needed

    def _quantization_of(self, op: fx.Node) -> list[fx.Node]:
        """Its dequantizes and quantizes that the pass takes away. It keeps all of them, or none."""
        if self._taken.get(op.name) is not None:
            return []
        results = [op, *(user for user in op.users if op_of(user) is op)]
        readers = [user for result in results for user in result.users]
        before = [node for node in op.all_input_nodes if self._taken.get(node.name) == "dequantize"]
        return [*before, *(node for node in readers if self._taken.get(node.name) == "quantize")]


def _makers_of_written(op: fx.Node) -> Iterator[fx.Node]:
    """Without them the op would write to an input, which a pass has to treat otherwise."""
    if not _writes(op):
        return
    while op.all_input_nodes and op.all_input_nodes[0].op.startswith("call_"):
        op = op_of(op.all_input_nodes[0])
        yield op
        if not _gives_a_view(op):
            return


def _writes(op: fx.Node) -> bool:
    """Whether it writes to its first operand."""
    if schema := getattr(op.target, "_schema", None):
        return bool(schema.is_mutable)
    if op.op == "call_module":
        return getattr(attribute(op), "inplace", False) is True
    name = getattr(op.target, "__name__", str(op.target))
    return op.kwargs.get("inplace") is True or (name.endswith("_") and not name.endswith("__"))


def _gives_a_view(op: fx.Node) -> bool:
    schema = getattr(op.target, "_schema", None)
    return schema is not None and any(result.alias_info is not None for result in schema.returns)
