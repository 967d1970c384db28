"""How much performance depends on hyperparameters."""
