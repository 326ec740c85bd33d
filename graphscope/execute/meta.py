"""Meta that changes what a node computes: what is emulated, and how the rest is noticed."""

from collections.abc import Collection, Iterable

from torch import fx

from graphscope.model import Graph, Node
from graphscope.plugins.backends.arm import INPUT_QPARAMS, OUTPUT_QPARAMS
from graphscope.plugins.registry import backends

_ACTIVATIONS = [key for backend in backends() for key in backend.activation_meta]
# Keys that have no say in a node's value, or whose say is emulated.
_UNDERSTOOD = {
    "custom", "debug_handle", "delegation_tag", "desc", "eager_input_vals", "example_value",
    "from_node", "mutation_region_id", "nn_module_stack", "observed_max_val", "observed_min_val",
    "observer", "original_aten", "quantization_annotation", "seq_nr", "source_fn_stack", "spec",
    "stack_trace", "tensor_meta", "torch_fn", "type", "unbacked_bindings", "val", *_ACTIVATIONS,
    INPUT_QPARAMS, OUTPUT_QPARAMS,
    *(key for backend in backends() for key in backend.descriptive_meta),
}  # fmt: skip

FOLDED_QUANTIZATION = frozenset(meta.key for backend in backends() for meta in backend.quant_meta)
"""Known to change a node's meaning, even where the values happen to agree."""
NOT_EMULATED = FOLDED_QUANTIZATION - _UNDERSTOOD


def fused_activation(node: fx.Node) -> tuple[float, float] | None:
    """The range that a backend will clamp this node's result to."""
    limits = next(filter(None, map(node.meta.get, _ACTIVATIONS)), None)
    # ExportPass copies a node's meta to the nodes that it makes from it; a backend reads this
    # key on arithmetic only.
    if limits is None or "quantize" in str(node.target) or "copy" in str(node.target):
        return None
    return float(limits.output_min), float(limits.output_max)


def newly_written(node: Node, earlier: Iterable[Node]) -> set[str]:
    """The keys of `node`, of unknown meaning, whose value none of the `earlier` nodes had."""
    keys = {key for key, value in node.meta.items() if _says_something(value)} - _UNDERSTOOD
    for old in earlier:
        keys = {key for key in keys if old.meta.get(key) != node.meta[key]}
    return keys


def carrier(graph: Graph, keys: Collection[str]) -> tuple[str, str] | None:
    """The path of the first PyTorch operator that carries one of `keys`, and that key."""
    for path, node in graph.walk():
        # A backend's own operator takes its meaning from its arguments, whatever meta it inherited.
        if node.operator and node.operator.name.startswith("aten."):
            for key in keys:
                if _says_something(node.meta.get(key)):
                    return path, key
    return None


def _says_something(value: object) -> bool:
    return value is not None and value != {} and value != ()
