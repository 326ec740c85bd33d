"""Chooses the calls that a method is checked on."""
