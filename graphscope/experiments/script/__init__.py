"""Writes a cut and the user's lowering as a script that shows their fault in a fresh process."""
