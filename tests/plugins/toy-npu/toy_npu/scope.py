"""What graphscope should know of the backend. Only graphscope imports this module."""

import graphscope as gs

BACKEND = gs.Backend(
    ids=["ToyBackend"],
    refusal_hooks=["toy_npu.partitioner:ToySupport.refuse"],
    pass_traits={"toy_npu.passes.HardenTanh": ["changes_values"]},
    meaningful_meta=["toy_gain"],
    activation_meta=["toy_clamp"],
    quant_meta=[gs.QuantMeta("toy_quant", names={"zero_point": ["offset"]})],
    read_blob=lambda blob: gs.BlobContents(scratch=int.from_bytes(blob[:4], "little")),
    counts_ticks=True,
)


def no_float64(graph):
    ops = [node for node in graph.nodes if node.target.startswith("aten.")]
    return [node for node in ops if "f64" in (node.type or "")]


@gs.rule(
    severity="warning",
    message="The NPU saturates at a gain of 8.",
    advice="Scale the weights instead.",
)
def small_gain(graph):
    return [node for node in graph.nodes if node.meta.get("toy_gain", 1) > 8]


RULES = [no_float64, small_gain]
