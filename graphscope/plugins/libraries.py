"""Says which of ExecuTorch's libraries has a kernel or a backend, without ExecuTorch.

A library is named by its CMake target. `libraries.json` has the ops of each, under the release
that added them. An op that the portable library has is left out of the others.
"""

import json
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

PORTABLE = "portable_ops_lib"
OPTIMIZED = "optimized_native_cpu_ops_lib"
"""It takes the place of the portable library, whose ops it has too."""
RUNTIME = "executorch"
"""Every app links it. It has the ops on sizes and other scalars."""
OLDEST_RELEASE = "1.4"

BACKEND_LIBRARIES = {
    "CoreMLBackend": "coremldelegate",
    "CudaBackend": "aoti_cuda_backend",
    "EnnBackend": "enn_backend",
    "EthosUBackend": "executorch_delegate_ethos_u",
    "MetalBackend": "metal_backend",
    "MLXBackend": "mlxdelegate",
    "MPSBackend": "mpsdelegate",
    "NeuropilotBackend": "neuron_backend",
    "NeutronBackend": "executorch_delegate_neutron",
    "OpenvinoBackend": "openvino_backend",
    "QnnBackend": "qnn_executorch_backend",
    "VgfBackend": "vgf_backend",
    "VulkanBackend": "vulkan_backend",
    "XnnpackBackend": "xnnpack_backend",
}


class Offer(NamedTuple):
    """A library that has an op, from some release of ExecuTorch on."""

    library: str
    since: str


def offers(operator: str) -> list[Offer]:
    """The portable library comes first, since every target can build it."""
    return _offers().get(operator, [])


def first_offer(operator: str) -> Offer | None:
    """That of the earliest release."""
    return min(offers(operator), key=lambda offer: _release(offer.since), default=None)


def libraries_with(operator: str, version: str) -> list[str]:
    """Those of that version of ExecuTorch. With no version, the first that ever had the op."""
    if not version:
        offer = first_offer(operator)
        return [offer.library] if offer else []
    release = max(_release(version), _release(OLDEST_RELEASE))
    return [offer.library for offer in offers(operator) if _release(offer.since) <= release]


def _release(version: str) -> tuple[int, ...]:
    """(1, 6) for `1.6.0a0+cpu`."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:2]))


@cache
def _offers() -> dict[str, list[Offer]]:
    table = json.loads(files("graphscope.plugins").joinpath("libraries.json").read_text("utf-8"))
    by_operator: dict[str, list[Offer]] = {}
    for library, releases in table.items():
        for since, operators in releases.items():
            for operator in operators:
                by_operator.setdefault(operator, []).append(Offer(library, since))
    return by_operator
