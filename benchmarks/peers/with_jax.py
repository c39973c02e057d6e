"""The NumPyro models' compiled gradients under nutpie, with a diagonal or low-rank mass matrix."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from nutpie.compiled_pyfunc import from_pyfunc

from peers.by_nutpie import sampler
from peers.with_numpyro import initialised

TARGETS = {"varying": 0.95}  # The SDs of two groups need small steps.


def prepare(kind, arrays, variant):
    kind = "orthogonal" if kind == "histograms" else kind
    return sampler(for_nutpie(initialised(kind, arrays)), variant, TARGETS.get(kind, 0.8))


def for_nutpie(found):
    first, unravel = ravel_pytree(found.param_info.z)
    first = np.array(first)
    both = jax.jit(jax.value_and_grad(lambda u: -found.potential_fn(unravel(u))))
    expand = jax.jit(lambda u: found.postprocess_fn(unravel(u))["canonical"])

    def logp(u):
        value, gradient = both(u)
        return float(value), np.asarray(gradient)

    logp(first)
    return from_pyfunc(
        len(first),
        lambda: logp,
        lambda *_: lambda u: {"canonical": np.asarray(expand(u))},
        [np.dtype(float)],
        [expand(first).shape],
        ["canonical"],
        # nutpie refuses a start where part of the gradient is zero.
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(first, 0.001),
    )
