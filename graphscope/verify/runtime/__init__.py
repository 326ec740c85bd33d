"""Compares the finished program, as the runtime computes it, with PyTorch."""
