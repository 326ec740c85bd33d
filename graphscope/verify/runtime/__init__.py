"""Runs delegates and finished programs in a child process."""
