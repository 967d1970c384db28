"""The bridge from agents and environments to the CPU kernel."""
