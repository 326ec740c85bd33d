"""The `.gscope` format, which docs/format.md describes."""
