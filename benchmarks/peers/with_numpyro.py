"""NumPyro in float64, one jitted chain a thread. The variants are diagonal and dense mass."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import ndtr
from numpyro.infer import init_to_value
from numpyro.infer.hmc import hmc
from numpyro.infer.util import initialize_model

from ogive.backends.base import cores
from peers import CHAINS, WARMUP, joined, start_groups, start_thresholds

numpyro.enable_x64()


def histograms(counts):
    mu = numpyro.sample("mu", dist.Normal(3, 5).expand([len(counts)]))
    log_sigma = numpyro.sample("log_sigma", dist.Normal(np.log(1.5), 1).expand([len(counts)]))
    gaps = numpyro.sample("gaps", dist.Dirichlet(jnp.ones(3)))
    cuts = 1.5 + 3 * jnp.append(0, jnp.cumsum(gaps))
    cdf = ndtr((cuts - mu[:, None]) * jnp.exp(-log_sigma)[:, None])
    numpyro.factor("counts", (counts * jnp.log(jnp.diff(cdf, prepend=0.0, append=1.0))).sum())


def regression(kind, arrays):
    y = arrays["y"]
    cuts = numpyro.sample(
        "cuts", dist.ImproperUniform(dist.constraints.ordered_vector, (), (y.max(),))
    )
    numpyro.factor("cuts_prior", dist.Normal(0, 5).log_prob(cuts).sum())
    mu = arrays["x"] @ numpyro.sample("b", dist.Normal(0, 2.5).expand([arrays["x"].shape[1]]))
    for name in ("s", "d") if kind == "crossed" else ():
        sd = numpyro.sample(f"sd_{name}", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)))
        mu += numpyro.sample(name, dist.Normal(0, sd).expand([arrays[name].max() + 1]))[
            arrays[name]
        ]
    cdf, cuts = (
        ndtr if kind == "crossed" else jax.nn.sigmoid,
        jnp.pad(cuts, 1, constant_values=(-40, 40)),
    )
    numpyro.factor("y", (arrays["n"] * jnp.log(cdf(cuts[y + 1] - mu) - cdf(cuts[y] - mu))).sum())


def prepare(kind, arrays, variant):
    if kind == "histograms":
        model = partial(histograms, **arrays)
        start = dict(zip(("mu", "log_sigma"), start_groups(arrays["counts"]), strict=True))
        start["gaps"] = np.ones(3) / 3
    else:
        model = partial(regression, kind, arrays)
        start = {"cuts": start_thresholds(kind, arrays), "b": np.zeros(arrays["x"].shape[1])}
        for name in ("s", "d") if kind == "crossed" else ():
            effects = np.random.default_rng(0).normal(0, 0.3, arrays[name].max() + 1)
            start |= {f"sd_{name}": 0.4, name: effects}
    found = initialize_model(jax.random.key(0), model, init_strategy=init_to_value(values=start))
    begin, step = hmc(found.potential_fn, algo="NUTS")
    state = begin(
        found.param_info, WARMUP, dense_mass=variant == "dense", rng_key=jax.random.key(0)
    )

    @jax.jit
    def block(state):
        def one(state, _):
            state = step(state)
            return state, (found.postprocess_fn(state.z), state.diverging)

        return jax.lax.scan(one, state, length=WARMUP)

    block = block.lower(state).compile()

    def sample(draws, seed):
        def chain(key):
            own, kept = state._replace(rng_key=key), []
            for _ in range(1 + draws // WARMUP):
                own, (values, diverging) = block(own)
                kept.append(
                    (joined([np.asarray(v)[None] for v in values.values()]), diverging.sum())
                )
            return np.concatenate([v for v, _ in kept[1:]], axis=1), sum(
                int(d) for _, d in kept[1:]
            )

        with ThreadPoolExecutor(cores()) as pool:
            chains = list(pool.map(chain, jax.random.split(jax.random.key(seed), CHAINS)))
        return np.concatenate([values for values, _ in chains]), sum(d for _, d in chains)

    return sample
