"""Compares an export with the eager model that it was traced from."""
