"""The JSON in which torch and ExecuTorch save programs: `.pt2` and ETRecord files."""
