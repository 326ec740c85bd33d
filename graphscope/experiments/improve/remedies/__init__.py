"""Edits that keep the values, and the search for those that make a lowering better."""
