"""The numbers that only a report's figures and tables need."""
