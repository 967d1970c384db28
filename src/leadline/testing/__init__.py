"""Checks of the contracts that agents and environments must keep, for use in your own tests."""

from leadline.testing.agents import check_agent
from leadline.testing.environments import check_environment

__all__ = ["check_agent", "check_environment"]
