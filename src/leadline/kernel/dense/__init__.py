"""The dense kernel: DQN and its relatives on any flat observation, compiled once for all widths.

Read it from `loop` down. `acting` chooses actions, `replay` records and samples, and `learning` is
one gradient step over the passes of `network`. `novelty` is what `scout-dqn` adds, and `thompson`
what Bayesian DQN adds. `worlds` holds the environments that it can step by itself.
"""
