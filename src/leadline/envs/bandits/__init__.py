"""Contextual bandits over the rows of a data set."""
