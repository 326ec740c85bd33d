"""Places the boxes of one tile at a time, and routes the edges between them."""
