"""The CUDA and Metal backends, which compile a delegate with AOTInductor."""

from graphscope.plugins.backend import Backend

AOTI = Backend(
    ids=("CudaBackend", "MetalBackend"),
    weight_key="[0-9a-f]{64}_weights_blob|cuda_fqn_weight:.+",
    code_key="[0-9a-f]{64}_so_blob",
)
