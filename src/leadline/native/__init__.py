"""Native functions that compiled JAX programs call. They know no agent and no environment."""
