"""Run nutpie on a compiled model that has the output "canonical"."""

import nutpie
from threadpoolctl import threadpool_limits

from ogive._runtime.machine import cores
from peers import CHAINS


def sampler(compiled, variant, target=0.8):
    def sample(draws, seed):
        with threadpool_limits(1, "blas"):  # The chains already fill the cores.
            trace = nutpie.sample(
                compiled,
                draws=draws,
                tune=400,  # nutpie's own default.
                chains=CHAINS,
                cores=cores(),
                seed=seed,
                target_accept=target,
                progress_bar=False,
                save_warmup=False,
                adaptation="low_rank" if variant == "low-rank" else "diag",
            )
        return trace.posterior["canonical"].values, int(trace.sample_stats["diverging"].sum())

    return sample
