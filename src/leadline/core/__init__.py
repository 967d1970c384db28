"""The vocabulary that agents, environments and engines share."""

from leadline.core import forks as forks  # It has to be watching before any fork.
