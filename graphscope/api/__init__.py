"""The public Trace, Step, Snapshot and Diff: thin handles over the frozen data."""
