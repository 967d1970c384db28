"""Telling whether code and data are what a stored run used. When in doubt, they are not."""
