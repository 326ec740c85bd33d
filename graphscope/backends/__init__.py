"""What is known of each backend, as plain data: one record a file."""

from graphscope.backends.arm import ARM
from graphscope.backends.backend import Backend
from graphscope.backends.coreml import COREML
from graphscope.backends.mediatek import MEDIATEK
from graphscope.backends.mlx import MLX
from graphscope.backends.nxp import NXP
from graphscope.backends.openvino import OPENVINO
from graphscope.backends.qualcomm import QUALCOMM
from graphscope.backends.samsung import SAMSUNG
from graphscope.backends.vulkan import VULKAN
from graphscope.backends.xnnpack import XNNPACK

BACKENDS = (XNNPACK, ARM, VULKAN, COREML, QUALCOMM, SAMSUNG, NXP, MEDIATEK, OPENVINO, MLX)


def backend_of(backend_id: str) -> Backend:
    """An unknown backend has a record that says nothing."""
    return next((each for each in BACKENDS if backend_id in each.ids), Backend())
