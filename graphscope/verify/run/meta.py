"""Meta that changes what a node computes: what is emulated, and how the rest is noticed."""

from collections.abc import Collection, Iterable

from torch import fx

from graphscope.model import Graph, Node

# Keys that describe a node and have no say in its value.
_DESCRIPTIVE = frozenset(
    {
        "IS_IMPLICIT_Q_DQ_TAG", "XNN_NHWC_NODE", "_arm_disallow_tfa", "custom", "debug_handle",
        "delegation_tag", "desc", "eager_input_vals", "etvk_node_repsets", "etvk_tensorref",
        "example_value", "from_node", "mutation_region_id", "nn_module_stack", "observed_max_val",
        "observed_min_val", "observer", "original_aten", "quantization_annotation",
        "quantizer_matched", "seq_nr", "source_fn_stack", "spec", "stack_trace", "tensor_meta",
        "torch_fn", "type", "unbacked_bindings", "val", "xnn_partitioner_config",
    }
)  # fmt: skip
_FUSED_ACTIVATION = "XNN_FUSED_ACTIVATION"

FOLDED_QUANTIZATION = frozenset({"input_qparams", "output_qparams"})
"""Known to change a node's meaning, even where the values happen to agree."""


def fused_activation(node: fx.Node) -> tuple[float, float] | None:
    """The range that XNNPACK will clamp this node's result to."""
    limits = node.meta.get(_FUSED_ACTIVATION)
    # ExportPass copies a node's meta to the nodes that it makes from it; XNNPACK reads this key
    # on arithmetic only.
    if limits is None or "quantize" in str(node.target) or "copy" in str(node.target):
        return None
    return float(limits.output_min), float(limits.output_max)


def newly_written(node: Node, earlier: Iterable[Node]) -> set[str]:
    """The keys of `node`, of unknown meaning, whose value none of the `earlier` nodes had."""
    keys = {key for key, value in node.meta.items() if _says_something(value)}
    keys -= {*_DESCRIPTIVE, _FUSED_ACTIVATION}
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
