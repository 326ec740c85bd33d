"""Copies a graph, runs it op by op, and compares tensors."""
