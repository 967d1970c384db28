"""The vocabulary that agents, environments and engines share."""
