"""MediaTek's NeuroPilot backend."""

from graphscope.backends.backend import Backend

MEDIATEK = Backend(
    ids=("NeuropilotBackend",), logs_refusals_in=("executorch.backends.mediatek.partitioner",)
)
