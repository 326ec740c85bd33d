"""Builds the tree of steps, and follows each program and each node through it."""
