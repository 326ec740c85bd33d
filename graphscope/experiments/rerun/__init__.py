"""Keeps what a step was given, and runs its pass on that again."""
