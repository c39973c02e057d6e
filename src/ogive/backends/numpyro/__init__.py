"""The NumPyro backend: NUTS in float64, on whatever device JAX has."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from ogive.arrays import Floats
from ogive.backends.base import Density, Draws, Settings
from ogive.backends.numpyro import model, nuts
from ogive.backends.numpyro.likelihood import stable_cdf
from ogive.errors import BackendError
from ogive.models.design import Design

__all__ = ["build_model", "density", "sample", "stable_cdf"]


def build_model(design: Design) -> Callable[[], None]:
    """The NumPyro model function with its data bound. Run it after `numpyro.enable_x64()`.

    The sampled sites are "raw(...)", all zero at a good start. Each term, each "sd(term)" and
    "thresholds" is a deterministic site, on the scale of the centred and scaled predictors.
    """
    return partial(model.model, model.bind(design))


def sample(design: Design, settings: Settings) -> Draws:
    try:
        return nuts.run(design, settings)
    except (RuntimeError, MemoryError, np.linalg.LinAlgError) as error:
        raise BackendError(f"NumPyro failed ({error}); try another backend.") from error


def density(design: Design) -> Density:
    bound = model.bind(design)

    def part(which: int, shape: tuple[int, ...]) -> Callable[[Floats], Floats]:
        def over(points: Floats) -> Floats:
            with jax.enable_x64(True):
                found = [_evaluate(u, bound)[which] for u in np.asarray(points, float)]
                return np.array(found).reshape(-1, *shape)

        return over

    return Density(part(0, ()), part(1, (design.size,)), part(2, (design.size,)))


@jax.jit
def _evaluate(u: jax.Array, bound: model.Bound) -> tuple[jax.Array, jax.Array, jax.Array]:
    return *jax.value_and_grad(model.log_density)(u, bound), model.to_canonical(u, bound)
