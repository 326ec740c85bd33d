"""Apple's MLX backend."""

from graphscope.plugins.backend import Backend

MLX = Backend(
    ids=("MLXBackend",),
    keeps_refusals_at=(
        ("executorch.backends.mlx.partitioner", "_builder.node_info[node].unsupported_reason"),
    ),
)
