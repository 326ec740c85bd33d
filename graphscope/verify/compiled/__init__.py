"""Compares each compiled function with the eager one."""
