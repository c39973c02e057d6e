"""The NumPyro backend: a generated model under `MCMC(NUTS)`, in float64 on JAX's own device."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import MCMC, NUTS, init_to_value, util
from numpyro.primitives import Messenger

from ogive import programs
from ogive.arrays import Floats
from ogive.backends import nuts
from ogive.backends.base import Density, Draws, Settings
from ogive.errors import BackendError
from ogive.models.design import Design
from ogive.programs.program import Program

_BLOCK = 25  # Transitions in a call. JAX cannot be interrupted, nor show progress, within one.
_KEPT_COMPILED = 16
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
    "step_size": "adapt_state.step_size",
    "lp": "potential_energy",
}


def build_model(program: Program) -> Callable[..., None]:
    """The program's function, with its data bound."""
    return partial(nuts.defined(program.text, "model"), **program.data)


def prepare(design: Design, settings: Settings) -> None:
    with jax.enable_x64(True):
        _Run(design, settings)


def sample(design: Design, settings: Settings) -> Draws:
    began = time.perf_counter()
    try:
        with jax.enable_x64(True):
            run = _Run(design, settings)
        chains = nuts.run_chains("numpyro", settings, run.tuned, run.chain)
    except (RuntimeError, MemoryError) as error:
        raise BackendError(f"NumPyro failed ({error}); try another backend.") from error
    seconds = time.perf_counter() - began - run.compile_seconds
    return nuts.joined(chains, run.tuned, seconds, run.compile_seconds)


def density(design: Design) -> Density:
    program = programs.program(design, "numpyro")
    model = build_model(program)
    with jax.enable_x64(True):
        unravel = ravel_pytree({one.name: np.zeros(one.free_shape) for one in program.samples})[1]

    @jax.jit
    def evaluate(u: jax.Array) -> tuple[Any, ...]:
        def logp(u: jax.Array) -> jax.Array:
            return -util.potential_energy(model, (), {}, unravel(u))

        sites = util.constrain_fn(model, (), {}, unravel(u), return_deterministic=True)
        return *jax.value_and_grad(logp)(u), sites

    def over(points: Floats, part: int) -> Any:
        with jax.enable_x64(True):
            results = [evaluate(u)[part] for u in np.asarray(points, float)]
            return jax.tree.map(lambda *each: np.array(each), *results)

    return Density(
        partial(over, part=0), partial(over, part=1), lambda u: program.to_canonical(over(u, 2))
    )


class _Run:
    """A compiled sampler, and the arguments of its chains."""

    def __init__(self, design: Design, settings: Settings) -> None:
        self.settings, self.tuned = settings, nuts.tuning(design, settings)
        self.program = program = programs.program(design, "numpyro")
        self.starts = nuts.initial_values(program, settings)
        data, mask = _padded(program)
        sizes = tuple((name, value) for name, value in data.items() if isinstance(value, int))
        arrays = {name: value for name, value in data.items() if not isinstance(value, int)}
        metric = nuts.first_metric(sorted(program.samples, key=lambda sample: sample.name))
        self.inputs = jax.device_put((arrays, mask, self.tuned.target_accept, metric))
        shapes = jax.tree.map(np.asarray, (self.starts[0], self.inputs))
        leaves, tree = jax.tree.flatten(shapes)
        signature = tree, tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
        began = time.perf_counter()
        static = replace(self.tuned, target_accept=0.0, thinning=1)
        self.begin, self.advance = _compiled(program.text, sizes, static, signature)
        self.compile_seconds = time.perf_counter() - began

    def chain(self, number: int, report: Callable[[int], None]) -> nuts.Chain:
        warmup, thinning = self.tuned.warmup, self.tuned.thinning
        total, values, stats = warmup + self.settings.draws * thinning, [], []
        with jax.enable_x64(True):
            key = jax.random.fold_in(jax.random.key(self.settings.seed), number)
            start = jax.tree.map(np.asarray, self.starts[number])
            state = self.begin(key, start, self.inputs)
            if not np.isfinite(state.potential_energy):
                raise RuntimeError("there is no finite density at the start")
            for done in range(0, total, _BLOCK):
                state, draws, fields = self.advance(state, start, self.inputs)
                counted = np.arange(done, done + _BLOCK) - warmup
                kept = (counted >= 0) & (counted % thinning == 0) & (counted < total - warmup)
                draws = {one.name: np.asarray(draws[one.name]) for one in self.program.canonical}
                values.append(self.program.to_canonical(draws)[kept])
                stats.append(np.asarray(fields)[:, kept])
                report(min(_BLOCK, total - done))
        named = dict(zip(_STATS, np.hstack(stats), strict=True))
        named["lp"] = -named["lp"]
        named["tree_depth"] = np.floor(np.log2(named["n_steps"])) + 1
        named["reached_max_treedepth"] = named["n_steps"] >= 2**self.tuned.max_depth - 1
        return np.vstack(values), named


@lru_cache(_KEPT_COMPILED)
def _compiled(text: str, sizes: tuple, tuned: nuts.Tuning, signature: tuple) -> tuple[Any, Any]:
    """Functions that begin a chain, and take it one block further. The data are arguments."""
    function = nuts.defined(text, "model")

    def kernel(start: Any, inputs: Any) -> NUTS:
        arrays, mask, target_accept, metric = inputs
        return NUTS(
            _Masking(partial(function, **dict(sizes), **arrays), mask),
            init_strategy=init_to_value(values=start),
            inverse_mass_matrix=metric,
            dense_mass=tuned.dense,
            regularize_mass_matrix=tuned.dense,
            target_accept_prob=target_accept,
            max_tree_depth=tuned.max_depth,
        )

    def begin(key: Any, start: Any, inputs: Any) -> Any:
        return kernel(start, inputs).init(key, tuned.warmup, None, (), {})

    def advance(state: Any, start: Any, inputs: Any) -> Any:
        # The kernel adapts until its state has counted `num_warmup` transitions.
        mcmc = MCMC(
            kernel(start, inputs), num_warmup=tuned.warmup, num_samples=_BLOCK, progress_bar=False
        )
        mcmc.post_warmup_state = state
        mcmc.run(state.rng_key, extra_fields=tuple(_STATS.values()))
        fields = jax.numpy.stack([mcmc.get_extra_fields()[name] for name in _STATS.values()])
        return mcmc.last_state, mcmc.get_samples(), fields

    arguments = jax.tree.unflatten(*signature)
    first = jax.jit(begin).lower(jax.random.key(0), *arguments)
    return first.compile(), jax.jit(advance).lower(first.out_info, *arguments).compile()


def _padded(program: Program) -> tuple[dict[str, Any], Any]:
    """JAX compiles for each size, so a fold's data are filled up to the whole table's size."""
    design, data = program.design, dict(program.data)
    size, whole = data["n_obs"], round(design.answers_per_row * design.rows)
    if program.form == "counts" or not whole / 3 <= size <= whole:
        return data, True
    for datum in program.inputs:
        if datum.shape[:1] == (program.dimensions["observation"],):
            data[datum.name] = datum.value[np.arange(whole) % size]
    return data | {"n_obs": whole}, np.arange(whole) < size


class _Masking(Messenger):
    """Leaves the observations that only fill the data up out of the likelihood."""

    def __init__(self, model: Callable[[], None], mask: Any) -> None:
        self.mask = mask
        super().__init__(model)

    def process_message(self, message: dict[str, Any]) -> None:
        if message["name"] == "y":
            message["fn"] = message["fn"].mask(self.mask)
