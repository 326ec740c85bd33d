"""Measures what quantization costs each layer, against the float model."""
