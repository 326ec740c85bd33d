"""The forms in which a test builds its graph: as a model, node by node, or with a builder."""
