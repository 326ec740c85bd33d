"""Finds fixes for the user's lowering, and keeps those that a real lowering confirms."""
