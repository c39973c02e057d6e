"""A NumPyro model function, in its unconstrained coordinates."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import init_to_uniform, util

from ogive.arrays import Floats
from ogive.comparisons.programs.base import Foreign

_START_RADIUS = 1e-6  # About zero, where no slope can overflow the density.


@contextmanager
def opened(model: Callable[..., Any], data: Any) -> Iterator[Foreign]:
    """`data` are the function's keywords, or its arguments."""
    given: Any = ((), dict(data)) if isinstance(data, Mapping) else (tuple(data or ()), {})
    with jax.enable_x64(True):
        first = util.initialize_model(
            jax.random.key(0),
            model,
            init_strategy=init_to_uniform(radius=_START_RADIUS),
            model_args=given[0],
            model_kwargs=given[1],
            validate_grad=False,
        )
        start, unravel = ravel_pytree(first.param_info.z)
        energy = jax.jit(lambda u: first.potential_fn(unravel(u)))
        sites = jax.jit(lambda u: first.postprocess_fn(unravel(u)))

        def variables(points: Floats) -> dict[str, Floats]:
            return jax.tree.map(lambda *each: np.array(each), *map(sites, points))

        yield Foreign(np.asarray(start), lambda u: -np.array(list(map(energy, u))), variables)
