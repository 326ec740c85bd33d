"""Turns two graphs into a Diff."""
