"""A fit's draws as an ArviZ tree."""

from typing import TYPE_CHECKING

from ogive.models.outputs import named, outputs

if TYPE_CHECKING:
    from xarray import DataTree

    from ogive.results.fit import Fit


def posterior_tree(fit: "Fit") -> "DataTree":
    """The draws in the user's units, with the facts of the run as attributes."""
    import xarray

    design, user = fit.design, fit.values
    attrs = {
        "backend": fit.backend,
        "seed": fit.seed,
        "converged": int(fit.converged),
        "divergences": fit.draws.divergences,
    }
    values, labelled = named(design, user), [o for o in outputs(design) if o.dimension]
    dimensions = {output.name: (output.dimension,) for output in labelled}
    posterior = xarray.Dataset(
        {name: (("chain", "draw", *dimensions.get(name, ())), v) for name, v in values.items()},
        {"chain": range(user.shape[0]), "draw": range(user.shape[1])}
        | {output.dimension: output.labels for output in labelled},
        attrs,
    )
    return xarray.DataTree.from_dict({"posterior": posterior})
