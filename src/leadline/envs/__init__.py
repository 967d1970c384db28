"""Environments, and adapters for those of other libraries."""
