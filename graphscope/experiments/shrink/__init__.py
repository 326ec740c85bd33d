"""Cuts a program down while a fault remains, and writes the cut as a script."""
