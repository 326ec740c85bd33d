"""Matching, diffs, node histories, rules and tables: functions over the frozen data."""
