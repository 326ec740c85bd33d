"""Meta that changes what a node computes: what is emulated, and how the rest is noticed."""

from collections.abc import Collection, Iterable

from torch import fx

from graphscope.execute import operators
from graphscope.model import Graph, Node
from graphscope.plugins.registry import backends

_DESCRIPTIVE = frozenset({
    "custom", "debug_handle", "delegation_tag", "desc", "eager_input_vals", "example_value",
    "from_node", "mutation_region_id", "nn_module_stack", "observed_max_val", "observed_min_val",
    "observer", "original_aten", "quantization_annotation", "requested_name", "seq_nr",
    "source_fn_stack", "spec", "stack_trace", "tensor_meta", "torch_fn", "type",
    "unbacked_bindings", "val",
})  # fmt: skip
"""The keys of torch and ExecuTorch that have no say in a node's value."""


def quant_keys() -> frozenset[str]:
    """The keys into which backends fold quant args."""
    return frozenset(meta.key for backend in backends() for meta in backend.quant_meta)


def not_emulated() -> frozenset[str]:
    """The keys that are known to change what a node computes, and that a run does not apply."""
    return quant_keys() - _understood()


def _understood() -> set[str]:
    """The keys that have no say in a node's value, or whose say is emulated."""
    keys = set(_DESCRIPTIVE)
    for backend in backends():
        keys.update(backend.descriptive_meta, backend.activation_meta)
        keys.update(meta.key for meta in backend.quant_meta if meta.emulated)
    return keys


def activation_keys() -> tuple[str, ...]:
    """The keys under which backends note an activation that they have fused into a node."""
    return tuple(key for backend in backends() for key in backend.activation_meta)


def fused_activation(node: fx.Node, keys: Iterable[str]) -> tuple[float, float] | None:
    """The range that a backend will clamp this node's result to. `keys` are `activation_keys`."""
    for key in keys:
        limits = node.meta.get(key)
        if limits is not None and _is_arithmetic(node):
            return float(limits.output_min), float(limits.output_max)
    return None


def _is_arithmetic(node: fx.Node) -> bool:
    """ExportPass copies a node's meta to the quantizes and copies that it puts around the node."""
    target = operators.unwrapped(node.target)
    return not operators.quantizes(target) and "copy" not in operators.name_of(target)


def newly_written(node: Node, earlier: Iterable[Node]) -> set[str]:
    """The keys of `node`, of unknown meaning, whose value none of the `earlier` nodes had."""
    keys = {key for key, value in node.meta.items() if _says_something(value)} - _understood()
    for old in earlier:
        keys = {key for key in keys if old.meta.get(key) != node.meta[key]}
    return keys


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
