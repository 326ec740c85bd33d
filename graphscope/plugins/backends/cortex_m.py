"""Arm's Cortex-M backend, which has kernels and no delegates."""

from graphscope.plugins.backend import Backend

CORTEX_M = Backend(operators=("cortex_m::",), counts_ticks=True)
