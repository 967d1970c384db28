"""Functions from estimates to Matplotlib figures."""
