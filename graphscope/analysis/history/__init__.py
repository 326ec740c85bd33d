"""One node's life across a recording."""
