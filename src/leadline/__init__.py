"""Deep exploration in reinforcement learning."""
