"""Runs the user's lowering again, on a copy, with one change."""
