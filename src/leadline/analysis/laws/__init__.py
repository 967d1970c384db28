"""Scaling laws: fitting them to discovery counts, and planning with them."""
