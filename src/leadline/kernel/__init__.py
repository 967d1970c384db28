"""A second implementation of DQN, its ensembles and Bayesian DQN, for finite environments on a CPU.

It works on plain arrays and draws no random numbers of its own. Read it from `loop` down:
`acting` chooses actions, `learning` is one gradient step, `network` its passes, `adam` its
optimiser, and `linalg`, `activations`, `matrix` and `vector` the arithmetic. `thompson` is the loop
for Bayesian DQN, around its `posterior`, and `images` is a first layer for MNIST.
"""
