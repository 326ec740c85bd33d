"""XNNPACK, the CPU backend that ExecuTorch's wheel can run."""

from graphscope.plugins.backend import Backend

XNNPACK = Backend(
    ids=("XnnpackBackend",),
    type_refusals=("invalid dtype",),
    descriptive_meta=("IS_IMPLICIT_Q_DQ_TAG", "XNN_NHWC_NODE", "xnn_partitioner_config"),
    activation_meta=("XNN_FUSED_ACTIVATION",),
    runs_on_host=True,
    weight_key="[0-9a-f]{64}",
)
