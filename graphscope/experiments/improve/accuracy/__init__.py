"""Finds what to leave in float, so that a quantized model reaches the user's target."""
