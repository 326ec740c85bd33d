"""The offline page: every answer of the explorer, worked out ahead and stored once."""
