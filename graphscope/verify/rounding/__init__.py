"""Compares values, and tells rounding from a real difference."""
