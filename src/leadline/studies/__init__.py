"""From names and settings to stored results: what to run, where, and in which order."""
