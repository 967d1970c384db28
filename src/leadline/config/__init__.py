"""Turning words into runs: names, presets, study files and identity."""
