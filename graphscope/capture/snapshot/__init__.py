"""Reads a live graph into a Graph of plain data."""
