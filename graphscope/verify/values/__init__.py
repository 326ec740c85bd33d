"""Compares a graph's results before and after each step."""
