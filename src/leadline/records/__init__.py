"""What a run is and what came of it. Nothing here needs JAX."""
