"""Finds stale types in `meta`, in every recording."""
