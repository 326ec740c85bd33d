"""Patches the functions that a front end names, and undoes that."""
