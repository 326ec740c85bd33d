"""Hooks, snapshots of live graphs, lineage and value checks: the only importer of torch."""
