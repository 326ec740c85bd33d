"""MediaTek's NeuroPilot backend."""

from graphscope.plugins.backend import Backend

MEDIATEK = Backend(
    ids=("NeuropilotBackend",), logs_refusals_in=("executorch.backends.mediatek.partitioner",)
)
