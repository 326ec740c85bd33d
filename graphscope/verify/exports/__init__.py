"""Looks behind the first blocker of a failed export, and tries fixes."""
