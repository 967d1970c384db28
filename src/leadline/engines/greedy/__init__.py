"""Playing an agent's greedy policy without learning, during its training or afterwards."""
