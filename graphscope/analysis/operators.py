"""What the rules need to know about operators, the same in every dialect."""

from collections.abc import Iterator

from graphscope.model import Graph, Lowered, Node, Plain, Ref, Signature

VIEWS = frozenset(
    {
        "as_strided", "broadcast_to", "chunk", "diagonal", "expand", "expand_as", "flatten",
        "moveaxis", "movedim", "mT", "narrow", "numpy_T", "permute", "ravel", "reshape",
        "reshape_as", "select", "slice", "split", "split_with_sizes", "squeeze", "swapaxes",
        "swapdims", "t", "tensor_split", "transpose", "unbind", "unflatten", "unfold",
        "unsafe_view", "unsqueeze", "view", "view_as",
    }
)  # fmt: skip
"""Operators whose result may share its input's memory, unless their name ends in `_copy`."""
MOVERS = VIEWS | {
    "channel_shuffle", "flip", "gather", "index", "index_select", "pixel_shuffle",
    "pixel_unshuffle", "repeat", "repeat_interleave", "roll", "rot90", "tile",
}  # fmt: skip


def op_name(node: Node) -> str:
    """`slice_copy` for `aten.slice_copy.Tensor`; empty for a node that calls nothing."""
    return node.operator.name.rpartition(".")[2] if node.operator else ""


def family(node: Node) -> str:
    """One name for an operator, its copying and its in-place form: `slice`."""
    return op_name(node).strip("_").removesuffix("_copy")


def is_delegate_call(node: Node) -> bool:
    return op_name(node) == "executorch_call_delegate"


def is_operator(node: Node) -> bool:
    """Whether a node computes something, unlike a delegate's call or a pick from a tuple."""
    plumbing = node.target.endswith(("getitem", "executorch_call_delegate", "memory.view"))
    return node.op == "call_function" and not plumbing


def delegates_in(graph: Graph | None) -> list[Lowered]:
    if graph is None:
        return []
    return [level.lowered for _, level in graph.graphs() if level.lowered]


def source(graph: Graph, node: Node) -> Node | None:
    """The node that gives the first argument."""
    first = node.args[0] if node.args else next(iter(node.kwargs.values()), None)
    return graph.by_name.get(first) if isinstance(first, Ref) else None


def users_of(graph: Graph, node: Node) -> list[Node]:
    return [graph.by_name[name] for name in graph.users[node.name]]


def placeholders(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "placeholder"]


def output_node(graph: Graph) -> Node | None:
    return next((node for node in reversed(graph.nodes) if node.op == "output"), None)


def results(graph: Graph) -> list[Plain]:
    """What a graph returns, flattened: references to nodes, and literals."""
    output = output_node(graph)
    return list(_leaves(output.args)) if output else []


def is_planned(graph: Graph) -> bool:
    """Whether it is a finished program, with its memory plan."""
    return graph.signature is not None and any("spec" in node.meta for node in graph.nodes)


def signature_of(graph: Graph) -> Signature | None:
    """The emitter stops returning written buffers, and leaves the signature as it was."""
    signature = graph.signature
    if signature and len(results(graph)) < len(signature.outputs) and is_planned(graph):
        outputs = tuple(spec for spec in signature.outputs if spec.kind != "buffer_mutation")
        return Signature(signature.inputs, outputs)
    return signature


def _leaves(value: Plain) -> Iterator[Plain]:
    if isinstance(value, dict):
        yield from _leaves(tuple(value.values()))
    elif isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
