"""Calling a native function from JAX, with a plain twin for wherever it cannot go."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def native_call(target: str, results: list[Any], twin: Callable[..., Any], *arguments: Any) -> Any:
    """A native function, whose `twin` stands in off the CPU, under `vmap`, and for derivatives."""

    def foreign(*arguments: Any) -> list[Array]:
        return list(jax.ffi.ffi_call(target, results)(*jax.tree.leaves(arguments)))

    @jax.custom_batching.custom_vmap
    def call(*arguments: Any) -> Any:
        if jax.default_backend() == "cpu":  # It spares tracing the twin.
            return foreign(*arguments)
        return jax.lax.platform_dependent(*arguments, cpu=foreign, default=twin)

    @call.def_vmap
    def _(size: int, batched: list[Any], *arguments: Any) -> Any:
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
        return jax.vmap(twin, axes)(*arguments), [True] * len(results)

    differentiable = jax.custom_jvp(lambda *arguments: call(*arguments))
    differentiable.defjvp(functools.partial(jax.jvp, twin))
    return differentiable(*arguments)
