"""The bridge from agents and environments to the dense kernel."""
