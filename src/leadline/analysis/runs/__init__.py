"""Sorting a table of runs into tasks, groups and cells, and comparing agents on it."""
