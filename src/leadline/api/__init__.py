"""The functions that `leadline` exports."""

DEFAULT_STORE = "leadline-results"
