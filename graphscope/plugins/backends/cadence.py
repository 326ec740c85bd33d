"""Cadence's backend for its DSPs, which has kernels and a memory planner, and no delegates."""

from graphscope.plugins.backend import Backend

CADENCE = Backend(
    operators=("cadence::", "aten::_cat_nop", "aten::_slice_copy_nop", "aten::_select_copy_nop"),
    # Its `quantized_linear`, for one, negates the multiplier that its passes give it.
    stand_in_kernels=("cadence::quantized_",),
    counts_ticks=True,
    nop_operators=(
        "aten._cat_nop",
        "aten._slice_copy_nop",
        "aten._select_copy_nop",
        "cadence.idma_wait",
    ),
)
