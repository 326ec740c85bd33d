"""The one registry of front ends and backends. Ask it when needed, not at a module's import."""

from graphscope.model import Recording
from graphscope.model.backend import BackendFacts
from graphscope.plugins.backend import Backend
from graphscope.plugins.backends.aoti import AOTI
from graphscope.plugins.backends.arm import ARM
from graphscope.plugins.backends.cadence import CADENCE
from graphscope.plugins.backends.coreml import COREML
from graphscope.plugins.backends.cortex_m import CORTEX_M
from graphscope.plugins.backends.ethos_u import ETHOS_U
from graphscope.plugins.backends.mediatek import MEDIATEK
from graphscope.plugins.backends.mkl import MKL
from graphscope.plugins.backends.mlx import MLX
from graphscope.plugins.backends.nxp import NXP
from graphscope.plugins.backends.openvino import OPENVINO
from graphscope.plugins.backends.qualcomm import QUALCOMM
from graphscope.plugins.backends.samsung import SAMSUNG
from graphscope.plugins.backends.vulkan import VULKAN
from graphscope.plugins.backends.xnnpack import XNNPACK
from graphscope.plugins.frontend import Frontend
from graphscope.plugins.frontends import BUILT_IN_FRONTENDS
from graphscope.plugins.installed import installed_backends

_FRONTENDS = list(BUILT_IN_FRONTENDS)
_BACKENDS = [
    XNNPACK, ARM, ETHOS_U, CORTEX_M, CADENCE, VULKAN, COREML, QUALCOMM, SAMSUNG, NXP, MEDIATEK,
    OPENVINO, MLX, AOTI, MKL,
]  # fmt: skip
_UNKNOWN = Backend()


def frontends() -> tuple[Frontend, ...]:
    return tuple(_FRONTENDS)


def built_in_backends() -> tuple[Backend, ...]:
    return tuple(_BACKENDS)


def backends() -> tuple[Backend, ...]:
    """With those of installed packages. Once a recording has ended, ask `backends_in`."""
    return (*_BACKENDS, *installed_backends().records)


def backend_of(backend_id: str) -> Backend:
    """An unknown backend has a record that says nothing."""
    for backend in backends():
        if backend_id in backend.ids:
            return backend
    return _UNKNOWN


def backends_in(recording: Recording) -> tuple[BackendFacts, ...]:
    """The built-in ones, and those that the recording carries. It imports no package."""
    return (*(backend.facts() for backend in _BACKENDS), *recording.backends)
