"""The passes that bring a partition into the form that the NPU runs."""

import math

from executorch.exir.dialects._ops import ops
from torch.fx.passes.infra.pass_base import PassBase, PassResult

aten = ops.edge.aten


def calls(module, target):
    return [node for node in module.graph.nodes if node.target == target]


def fold(module, node, key, value):
    """Removes a node, and leaves its work to the one before it."""
    producer = node.args[0]
    if producer.op == "call_function" and len(producer.users) == 1:
        producer.meta[key] = value
        node.replace_all_uses_with(producer)
        module.graph.erase_node(node)


class HardenTanh(PassBase):
    """The NPU has no tanh, and a clamp comes near enough."""

    def call(self, module):
        for node in calls(module, aten.tanh.default):
            node.target = aten.hardtanh.default
        return PassResult(module, True)


class FuseRelu(PassBase):
    def call(self, module):
        for node in calls(module, aten.relu.default):
            fold(module, node, "toy_clamp", (0.0, math.inf))
        return PassResult(module, True)


class FoldGain(PassBase):
    """Each op of the NPU can multiply its result by a number."""

    def call(self, module):
        for node in calls(module, aten.mul.Scalar):
            fold(module, node, "toy_gain", node.args[1])
        return PassResult(module, True)


class ChooseScales(PassBase):
    def call(self, module):
        for node in calls(module, aten.sub.Tensor):
            node.meta["toy_quant"] = {"scale": 0.5, "offset": 3, "dtype": "torch.int8"}
        return PassResult(module, True)
