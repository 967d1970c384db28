"""Python simulators behind Gymnasium's interface, bsuite's among them."""
