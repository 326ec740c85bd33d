"""Runs finished programs and delegates, in a worker process."""
