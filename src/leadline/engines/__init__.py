"""Three ways to run an agent in an environment: `jax`, `host` and `kernel`."""
