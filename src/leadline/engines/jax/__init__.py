"""The `jax` engine: agent and environment in one compiled loop."""
