"""Checks what `torch.compile` does beyond its passes: tracing, the split and the kernels."""
