"""What is known of each backend, as plain data: one record a file."""

from graphscope.plugins.backends.arm import ARM
from graphscope.plugins.backend import Backend
from graphscope.plugins.backends.coreml import COREML
from graphscope.plugins.backends.mediatek import MEDIATEK
from graphscope.plugins.backends.mlx import MLX
from graphscope.plugins.backends.nxp import NXP
from graphscope.plugins.backends.openvino import OPENVINO
from graphscope.plugins.backends.qualcomm import QUALCOMM
from graphscope.plugins.backends.samsung import SAMSUNG
from graphscope.plugins.backends.vulkan import VULKAN
from graphscope.plugins.backends.xnnpack import XNNPACK

BACKENDS = (XNNPACK, ARM, VULKAN, COREML, QUALCOMM, SAMSUNG, NXP, MEDIATEK, OPENVINO, MLX)


def backend_of(backend_id: str) -> Backend:
    """An unknown backend has a record that says nothing."""
    return next((each for each in BACKENDS if backend_id in each.ids), Backend())
