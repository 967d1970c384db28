"""A second implementation of DQN, its ensembles and Bayesian DQN, for finite environments on a CPU.

It works on plain arrays, and is given its random numbers or their `pcg`. Read it from `loop` down:
`acting` chooses actions, `learning` is one gradient step, `network` its passes, `adam` its
optimiser, and `linalg`, `activations`, `matrix` and `vector` the arithmetic. `thompson` is Bayesian
DQN's part, around its `posterior`, and `images` is a first layer for MNIST. `chunks` sums up
what happened.
"""
