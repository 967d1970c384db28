"""How often random play succeeds at each hardness of the cart-pole swing-up."""

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, PRNGKeyArray

from leadline.envs.jax.cartpole import Cart
from leadline.envs.jax.swingup import STEPS, CartPoleSwingup

EPISODES = 100_000


def succeeds(env: CartPoleSwingup, key: PRNGKeyArray) -> Array:
    def play(state: Cart, action: Array) -> tuple[Cart, tuple]:
        state, step = env.step(None, state, action, key)
        return state, (step.terminated, step.success)

    reset_key, action_key = jr.split(key)
    actions = jr.randint(action_key, (STEPS,), 0, env.task.actions)
    _, (terminated, success) = jax.lax.scan(play, env.reset(None, reset_key)[0], actions)
    return success[jnp.argmax(terminated)]


if __name__ == "__main__":
    keys = jr.split(jr.key(0), EPISODES)
    for hardness in (1, 2, 4, 6, 8, 10, 12, 16):
        count = jax.vmap(succeeds, (None, 0))(CartPoleSwingup(hardness=hardness), keys).sum()
        print(f"hardness {hardness:2}: {count:,} of {EPISODES:,} episodes")
