"""The functions that `leadline` exports."""
