"""The `host` engine: a compiled agent, called from Python at every step."""
