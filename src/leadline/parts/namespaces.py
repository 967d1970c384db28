"""Letting one function compute with JAX when it is compiled, and with NumPy when it is not.

A service that makes one decision at a time then waits for no compiler and no dispatch.
"""

from typing import Any, TypeAlias

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

AnyArray: TypeAlias = Any  # JAX's or NumPy's.


def namespaces(array: AnyArray) -> tuple[Any, Any]:
    """The `numpy` and the `scipy.special` of the library that an array belongs to."""
    return (np, scipy.special) if isinstance(array, np.ndarray) else (jnp, jax.scipy.special)
