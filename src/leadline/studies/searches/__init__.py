"""Strategies for choosing which configurations to run."""
