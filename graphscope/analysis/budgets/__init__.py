"""Holds the figures of a file to budgets and to a baseline, for a pull request."""
