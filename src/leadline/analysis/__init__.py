"""Tables in, estimates out. `laws` and `sensitivity` build on `runs`, and all on `stats`."""
