"""XNNPACK, the CPU backend that ExecuTorch's wheel can run."""

from graphscope.plugins.backend import Backend

XNNPACK = Backend(
    ids=("XnnpackBackend",),
    type_refusals=("invalid dtype",),
    layout_meta=("XNN_NHWC_NODE",),
    activation_meta=("XNN_FUSED_ACTIVATION",),
    runs_on_host=True,
    weight_key="[0-9a-f]{64}",
)
