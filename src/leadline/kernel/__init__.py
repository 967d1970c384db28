"""A second implementation of the ensemble agents, for finite environments on a CPU.

It works on plain arrays and draws no random numbers of its own. Read it from `training` down:
`learning` is one gradient step, `network` its passes, `adam` its optimiser, and `linalg`,
`activations` and `vector` the arithmetic.
"""
