"""Environments written in JAX, and gymnax's."""
