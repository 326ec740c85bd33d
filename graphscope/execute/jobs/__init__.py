"""Runs a piece of work on graphs so that it cannot hurt the user's process."""
