"""`neural-linear` for a service: rows in, decisions out, and learning from logs."""
