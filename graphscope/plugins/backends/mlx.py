"""Apple's MLX backend."""

from typing import Any

from graphscope.plugins.backend import Backend, ReasonTable


def _reason_in_builder(builder: Any, node: Any) -> str | None:
    info = builder.node_info.get(node)
    return None if info is None else info.unsupported_reason


MLX = Backend(
    ids=("MLXBackend",),
    keeps_refusals_at={
        "executorch.backends.mlx.partitioner": (
            ReasonTable("_builder", _reason_in_builder),  # ExecuTorch 1.4
            ReasonTable("_unsupported_reason"),  # ExecuTorch 1.6
        )
    },
)
