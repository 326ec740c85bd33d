"""The Vulkan backend."""

from graphscope.model.traits import NARROWS_TYPES
from graphscope.plugins.backend import Backend

_PARTITIONER = "executorch.backends.vulkan.partitioner.vulkan_partitioner"

VULKAN = Backend(
    ids=("VulkanBackend",),
    refusal_hooks=((_PARTITIONER, "VulkanSupportedOperators.log_skip"),),
    pass_traits={"executorch.backends.transforms.convert_dtype_pass.I64toI32": (NARROWS_TYPES,)},
    stand_in_kernels=("et_vk::q8ta_", "et_vk::linear_q8ta_", "et_vk::linear_dq8ca_"),
    weight_key="[0-9a-f]{64}",
)
