"""The meta keys that Backend records declare to change what a node computes."""

from collections.abc import Collection, Iterable

from torch import fx

from graphscope.execute import operators
from graphscope.model import Graph, Node
from graphscope.plugins.registry import backends


def quant_keys() -> frozenset[str]:
    """The keys into which backends fold quant args."""
    return frozenset(meta.key for backend in backends() for meta in backend.quant_meta)


def not_emulated() -> frozenset[str]:
    """The keys of folded quant args that a run does not apply. It would compute on raw integers."""
    records = (meta for backend in backends() for meta in backend.quant_meta)
    return frozenset(meta.key for meta in records if not meta.emulated)


def meaningful_keys() -> frozenset[str]:
    """The keys that change what their own node computes, and that a run does not apply."""
    return frozenset(key for backend in backends() for key in backend.meaningful_meta)


def layout_keys() -> frozenset[str]:
    """The keys that mark a graph in which a copy to another memory format moves the elements."""
    return frozenset(key for backend in backends() for key in backend.layout_meta)


def activation_keys() -> tuple[str, ...]:
    """The keys under which backends note an activation that they have fused into a node."""
    return tuple(key for backend in backends() for key in backend.activation_meta)


def fused_activation(node: fx.Node, keys: Iterable[str]) -> tuple[float, float] | None:
    """The range that a backend will clamp this node's result to. `keys` are `activation_keys`."""
    for key in keys:
        limits = node.meta.get(key)
        if limits is not None and _is_arithmetic(node):
            is_pair = isinstance(limits, tuple | list)
            low, high = limits if is_pair else (limits.output_min, limits.output_max)
            return float(low), float(high)
    return None


def _is_arithmetic(node: fx.Node) -> bool:
    """ExportPass copies a node's meta to the quantizes and copies that it puts around the node."""
    target = operators.unwrapped(node.target)
    return not operators.quantizes(target) and "copy" not in operators.name_of(target)


def carried_by(node: Node, keys: Iterable[str]) -> dict[str, object]:
    return {key: node.meta[key] for key in keys if _says_something(node.meta.get(key))}


def carried_key(graph: Graph, keys: Collection[str]) -> str | None:
    """The first of `keys` that one of the graph's PyTorch operators carries."""
    for _, node in graph.walk():
        # A backend's own operator takes its meaning from its arguments, whatever meta it inherited.
        if node.operator and node.operator.name.startswith("aten."):
            for key in keys:
                if _says_something(node.meta.get(key)):
                    return key
    return None


def _says_something(value: object) -> bool:
    return value is not None and value != {} and value != ()
