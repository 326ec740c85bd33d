"""Writes a pytest file for one pass, which needs nothing of graphscope."""
