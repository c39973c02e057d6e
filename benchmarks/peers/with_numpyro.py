"""NumPyro in float64, one jitted chain a thread, with a diagonal or a dense mass matrix."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro.infer import init_to_value
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

from ogive._runtime.machine import cores
from peers import CHAINS, WARMUP, start, variances
from peers.numpyro_models import MODELS, STARTS
from peers.research_models import MODELS as RESEARCH_MODELS
from peers.research_models import research_start, research_variances

numpyro.enable_x64()


def initialised(kind, arrays):
    def model():
        parts = (MODELS | RESEARCH_MODELS)[kind](**arrays)
        numpyro.deterministic("canonical", jnp.concatenate([part.ravel() for part in parts]))

    if kind in RESEARCH_MODELS:
        first = research_start(kind, **arrays)
    else:
        first = STARTS[kind](**arrays) if kind in STARTS else start(kind, arrays)
    strategy = init_to_value(values=jax.tree.map(jnp.asarray, first))
    return initialize_model(jax.random.key(0), model, init_strategy=strategy)


def prepare(kind, arrays, variant):
    found = initialised(kind, arrays)
    is_research = kind in RESEARCH_MODELS
    metric = (
        research_variances(found.param_info.z, arrays) if is_research else variances(kind, arrays)
    )
    begin, step = hmc(found.potential_fn, algo="NUTS")
    state = begin(
        found.param_info,
        WARMUP,
        dense_mass=variant == "dense",
        inverse_mass_matrix=ravel_pytree(metric)[0],
        max_tree_depth=(8, 10),  # Until the metric is right, long trajectories teach little.
        rng_key=jax.random.key(0),
    )

    @jax.jit
    def block(state):
        def one(state, _):
            state = step(state)
            return state, (found.postprocess_fn(state.z)["canonical"], state.diverging)

        return jax.lax.scan(one, state, length=WARMUP)

    block = block.lower(state).compile()

    def chain(draws, key):
        own, kept = block(state._replace(rng_key=key))[0], []
        for _ in range(draws // WARMUP):
            own, trace = block(own)
            kept.append(jax.device_get(trace))
        return [np.concatenate(part) for part in zip(*kept, strict=True)]

    def sample(draws, seed):
        keys = jax.random.split(jax.random.key(seed), CHAINS)
        with ThreadPoolExecutor(cores()) as pool:
            values, diverging = zip(*pool.map(partial(chain, draws), keys), strict=True)
        return np.stack(values), int(np.sum(diverging))

    return sample
