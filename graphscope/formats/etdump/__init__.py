"""Reads a device's ETDump, and puts its times on the nodes of the program that was run."""
