"""Apple's Core ML backend."""

from graphscope.plugins.backend import Backend

_PARTITIONER = "executorch.backends.apple.coreml.partition.coreml_partitioner"

COREML = Backend(
    ids=("CoreMLBackend",),
    refusal_hooks=((_PARTITIONER, "_OperatorsSupportedForCoreMLBackend.log_once"),),
)
