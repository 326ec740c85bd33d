"""Gives the NPU the ops that it has."""

import logging

from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import OperatorSupportBase

from toy_npu.backend import ToyBackend
from toy_npu.passes import aten

log = logging.getLogger(__name__)

OPS = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Scalar, aten.relu.default, aten.tanh.default)


class ToySupport(OperatorSupportBase):
    def __init__(self):
        self.refused = {}

    def is_node_supported(self, submodules, node):
        if node.op != "call_function":
            return False
        if node.target not in OPS:
            return self.refuse(node, "the NPU has no such unit")
        return True

    def refuse(self, node, reason):
        self.refused[node] = reason
        log.debug("left out: %s", reason)
        return False


class ToyPartitioner(Partitioner):
    def partition(self, exported_program):
        chooser = CapabilityBasedPartitioner(
            exported_program.graph_module, ToySupport(), allows_single_node_partition=True
        )
        tags = {}
        for partition in chooser.propose_partitions():
            tag = f"toy{partition.id}"
            tags[tag] = DelegationSpec(ToyBackend.__name__, [])
            for node in partition.nodes:
                node.meta["delegation_tag"] = tag
        return PartitionResult(exported_program, tags)
