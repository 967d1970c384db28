"""Tables in, estimates out: the scaling law, sensitivity and intervals. Nothing here draws."""
