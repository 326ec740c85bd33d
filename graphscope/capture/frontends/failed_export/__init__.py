"""Follows an export while it traces and, if it raises, says what stood in its way."""
