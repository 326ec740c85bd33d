"""Finds the step that brought a fault in."""
